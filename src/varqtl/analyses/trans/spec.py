"""The step `trans`, which `map` and `run` take when they are given --trans."""

from dataclasses import dataclass

from varqtl.analyses.cis.spec import MAP
from varqtl.folder.analysis import Analysis
from varqtl.folder.columns import (
    ASSOCIATION,
    FLOAT,
    GENE,
    GROUP,
    INT,
    SYMBOL,
    TEXT,
    TRAIT,
    VARIANT,
    Column,
    Shown,
    Table,
)
from varqtl.options import DEFAULT_FDR, Options, switch


@dataclass
class TransOptions(Options):
    late = ("fdr",)

    trans: bool = switch("Also test variants on other chromosomes, or over 5 Mb away.")
    trans_pcs: bool = switch("Adjust the trans tests for principal components of expression.")
    fdr: float = DEFAULT_FDR

    def __post_init__(self) -> None:
        self.trans = self.trans or self.trans_pcs


LOCI = Table(
    "trans.tsv",
    "group, gene, trait and locus whose `pvalue` is under the summary's threshold (`--trans`)",
    (
        GROUP,
        GENE,
        SYMBOL,
        TRAIT,
        Column("gene_chromosome", TEXT, "The gene's chromosome."),
        Column("tss", INT, "The gene's start of transcription."),
        *VARIANT,
        *ASSOCIATION,
        Column(
            "p_robust",
            FLOAT,
            "The largest of `pvalue`, of the same under the residuals' own distribution, and of "
            "the same given the gene's cis QTL.",
        ),
        Column(
            "qvalue", FLOAT, "From `p_robust` and all pairs tested, within the group and trait."
        ),
    ),
    shown=Shown("Trans QTLs", "trait group variant beta se pvalue qvalue"),
)


TRANS = Analysis(
    "trans",
    __package__,
    TransOptions,
    "trans",
    (LOCI,),
    command="map",
    asked_by="trans",
    needs=(MAP,),
    follows=MAP,
)
