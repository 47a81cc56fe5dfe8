"""The step `coloc`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from varqtl.analyses.finemap.spec import EFFECT, FINEMAP, HIT, SET
from varqtl.analyses.joint.spec import GENE_AND_TRAIT, SIGNAL
from varqtl.folder.analysis import Analysis
from varqtl.folder.columns import FLOAT, INT, TEXT, VARIANT, Column, Shown, Table
from varqtl.options import REQUIRED, Options, option, paths_of, within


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
    prior_sd: "float | Sequence[float] | None" = option(
        None,
        "X",
        "Of a GWAS effect: one for all, or one for each --gwas.",
        "0.2 in log odds, or 0.15 SD of the trait",
        repeated=True,
    )

    def __post_init__(self) -> None:
        for each in paths_of(self.prior_sd):
            if each is not None:
                within("prior-sd", each, 1e-9, 1e9)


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
_VERDICT = (
    Column("gwas", TEXT, "The GWAS file's name, without its suffixes."),
    Column(
        "status",
        TEXT,
        "`tested`, or why there is no verdict: `low_overlap`, `gwas_signal_not_tested` or "
        "`ld_mismatch`.",
    ),
    Column("n_variants", INT, "The window's variants that the GWAS has too."),
    Column("overlap", FLOAT, "The share of the signal's probability that lies in them."),
    Column("tagged", FLOAT, "The share that lies in them, or in variants that they tag."),
    *(
        Column(f"pp_h{number}", FLOAT, f"The probability that {meaning}.")
        for number, meaning in enumerate(_HYPOTHESES)
    ),
    *VARIANT,
    Column("gwas_beta", FLOAT, "The GWAS's effect per copy of ALT; ln of an odds ratio."),
    Column("gwas_se", FLOAT, "Its standard error."),
    Column("gwas_signals", INT, "The GWAS's signals in the window."),
    Column("gwas_signal", INT, "The one that the set most likely shares; 1 is the strongest."),
    Column("gwas_lead", TEXT, "That signal's lead variant."),
    Column("gwas_conditional_beta", FLOAT, "`gwas_beta`, given the GWAS's other signals."),
)
COLOC = Table(
    "coloc.tsv",
    "credible set and GWAS (`varqtl coloc`), with the variant of both that they most likely share",
    (
        *HIT,
        SET,
        *_VERDICT[:-6],
        *EFFECT,
        *_VERDICT[-6:],
        Column("joint_signal", INT, "The signal of `joint_coloc.tsv` whose set overlaps this one."),
    ),
    shown=Shown(
        "Colocalisation",
        "trait context level group credible_set status variant beta gwas_beta pp_h3 pp_h4",
        by="gwas",
        best="-pp_h4",
        found="pp_h4 > 0.8",
    ),
)
JOINT_COLOC = Table(
    "joint_coloc.tsv",
    "joint credible set and GWAS (`varqtl coloc`)",
    (
        *GENE_AND_TRAIT,
        SIGNAL,
        Column("groups", TEXT, "The groups in which the signal is `present`, joined by commas."),
        *_VERDICT,
        Column("group", TEXT, "The group that shows the signal most clearly."),
        Column(
            "beta", FLOAT, "The signal's `posterior_beta` there, signed for this variant's ALT."
        ),
    ),
    lacking="It needs joint credible sets. Run `varqtl coloc` on a scan of two groups or more.",
    shown=Shown(
        "Colocalisation of all groups",
        "trait signal groups status variant beta gwas_beta pp_h3 pp_h4",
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
    (COLOC, JOINT_COLOC),
    command="coloc",
    needs=(FINEMAP,),
    edition=3,
)
