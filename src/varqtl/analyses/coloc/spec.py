"""The step `coloc`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from varqtl.analyses.finemap.spec import EFFECT, FINEMAP, HIT, SET
from varqtl.folder.analysis import Analysis
from varqtl.folder.columns import FLOAT, INT, TEXT, VARIANT, Column, Shown, Table
from varqtl.options import REQUIRED, Options, option, within


@dataclass
class GwasFiles(Options):
    gwas: Any = option(
        REQUIRED,
        "FILE",
        "Summary statistics, as they were downloaded or written; repeat it for several.",
        repeated=True,
    )
    chain: str | Path | None = option(
        None, "FILE", "A liftOver chain from the GWAS's genome build to the scan's."
    )
    prior_sd: float | None = option(
        None, "X", "Of a GWAS effect.", "0.2 in log odds, or 0.15 SD of the trait"
    )

    def __post_init__(self) -> None:
        if self.prior_sd is not None:
            within("prior-sd", self.prior_sd, 1e-9, 1e9)


@dataclass
class ColocOptions(Options):
    p12: float = option(5e-6, "P", "The prior chance that a variant is causal for both.")
    gwas: Any = None  # by label, each file: its path and digest, and what was given with it

    def __post_init__(self) -> None:
        within("p12", self.p12, 1e-12, 1e-4)


_HYPOTHESES = (
    "neither has a causal variant among the shared ones",
    "only the QTL has one",
    "only the GWAS has one",
    "each has its own causal variant",
    "they have one causal variant",
)
COLOC = Table(
    "coloc.tsv",
    "credible set and GWAS (`varqtl coloc`), with the variant of both that they most likely share",
    (
        *HIT,
        SET,
        Column("gwas", TEXT, "The GWAS file's name, without its suffixes."),
        Column(
            "status",
            TEXT,
            "`tested`, or why there is no verdict: `low_overlap` if `tagged` is under a half, "
            "`gwas_signal_not_tested` or `ld_mismatch`.",
        ),
        Column("n_variants", INT, "The window's variants that the GWAS has too."),
        Column("overlap", FLOAT, "The share of the signal's probability that lies in them."),
        Column("tagged", FLOAT, "The share that lies in them, or in variants that they tag."),
        *(
            Column(f"pp_h{number}", FLOAT, f"The posterior probability that {meaning}.")
            for number, meaning in enumerate(_HYPOTHESES)
        ),
        *VARIANT,
        *EFFECT,
        Column("gwas_beta", FLOAT, "The GWAS's effect per copy of ALT; ln of an odds ratio."),
        Column("gwas_se", FLOAT, "Its standard error."),
        Column("gwas_signals", INT, "The signals that the GWAS was found to have in the window."),
        Column("gwas_signal", INT, "The one that the set most likely shares; 1 is the strongest."),
        Column("gwas_lead", TEXT, "That signal's lead variant."),
        Column("gwas_conditional_beta", FLOAT, "`gwas_beta`, given the GWAS's other signals."),
    ),
    shown=Shown(
        "Colocalisation",
        "trait context level group credible_set status variant beta gwas_beta pp_h3 pp_h4",
        by="gwas",
        best="-pp_h4",
        found="pp_h4 > 0.8",
    ),
)


COLOCALISE = Analysis(
    "coloc",
    __package__,
    ColocOptions,
    "coloc",
    (COLOC,),
    command="coloc",
    needs=(FINEMAP,),
    edition=2,
)
