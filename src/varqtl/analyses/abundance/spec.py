"""The step `abundance`, which `map` and `run` take when they are given --abundance."""

from dataclasses import dataclass, replace

from varqtl.analyses.cis.spec import MAP
from varqtl.folder.analysis import Analysis
from varqtl.folder.columns import ASSOCIATION, FLOAT, GROUP, TEXT, VARIANT, Column, Shown, Table
from varqtl.options import DEFAULT_FDR, Options, switch
from varqtl.stats.traits.kinds import Trait

CELLS = Trait("abundance", "ln cells, relative to the other groups")


@dataclass
class AbundanceOptions(Options):
    late = ("fdr",)

    abundance: bool = switch("Also test all variants against each group's abundance.")
    fdr: float = DEFAULT_FDR


_BETA = "The effect per copy of ALT on ln cells, relative to the groups that it leaves alone."
LOCI = Table(
    "abundance.tsv",
    "group and locus whose `pvalue` is under the summary's threshold (`--abundance`)",
    (
        GROUP,
        Column("locus", TEXT, "Its `gene_id` in the credible sets and colocalisations."),
        *VARIANT,
        *(replace(each, meaning=_BETA) if each.name == "beta" else each for each in ASSOCIATION),
        Column("qvalue", FLOAT, "From `pvalue` and all tests, in all groups together."),
        Column("marker_gene", TEXT, "A gene whose eQTL here could have moved cells' labels."),
        Column("rival", TEXT, "A group whose opposite change would explain this row too."),
    ),
    shown=Shown(
        "Abundance QTLs", "group variant beta se pvalue qvalue rival", genes="locus marker_gene"
    ),
)

ABUNDANCE = Analysis(
    "abundance",
    __package__,
    AbundanceOptions,
    "abundance",
    (LOCI,),
    command="map",
    asked_by="abundance",
    needs=(MAP,),
    follows=MAP,
)
