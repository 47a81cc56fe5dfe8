"""The step of `varqtl meta`. It takes the place of `map`, so that all else reads it as a scan."""

from dataclasses import dataclass, replace

from varqtl.analyses.cis.spec import MAP, NOMINAL, QTLS
from varqtl.folder.analysis import Analysis
from varqtl.folder.columns import FLOAT, GENE, GROUP, INT, SYMBOL, TEXT, TRAIT, Column, Shown, Table
from varqtl.options import Options, TableSource, fdr_option, option, within

SUFFIX = ".meta.zip"
# The effect of a variant that one or two donors carry would tell their expression.
FEWEST_CARRIERS = 3


@dataclass
class MetaOptions(Options):
    fdr: float = fdr_option()

    def __post_init__(self) -> None:
        within("fdr", self.fdr, 0, 1)


@dataclass
class CohortFiles(Options):
    groups: "TableSource | None" = option(
        None, "FILE", "A table that gives each cohort_group its group.", "by name"
    )


POOLED_COLUMNS = (
    Column("plain_se", FLOAT, "The inverse-variance standard error, which is never widened."),
    Column("n_cohorts", INT, "The cohorts that tested the variant."),
    Column("p_heterogeneity", FLOAT, "Cochran's Q test that their effects differ."),
)
POOLED_QTLS = replace(
    QTLS,
    columns=(*QTLS.columns, *POOLED_COLUMNS),
    shown=replace(QTLS.shown, columns=f"{QTLS.shown.columns} n_cohorts p_heterogeneity"),
)
POOLED_NOMINAL = replace(NOMINAL, columns=(*NOMINAL.columns, *POOLED_COLUMNS))
COHORT_EFFECTS = Table(
    "cohort_effects.tsv",
    "hit and cohort (`varqtl meta`)",
    (
        GROUP,
        GENE,
        SYMBOL,
        TRAIT,
        Column("variant", TEXT, "The hit's lead variant."),
        Column("cohort", TEXT, "The cohort, by the name of its folder or file."),
        Column("n", INT, "Its donors."),
        Column("beta", FLOAT, "Its effect per copy of the combined ALT."),
        Column("se", FLOAT, "Its standard error, never widened."),
    ),
    lacking="Only `varqtl meta` writes it.",
    shown=Shown(
        "Each cohort", "cohort n beta se", by="trait group variant", best="-n", effect="beta se"
    ),
)
# In the scan's directory, by part: the cohorts' effects at every lead, and the groups' noise.
AT_LEADS, NOISE = "cohorts", "noise"


META = Analysis(
    MAP.name,
    __package__,
    MetaOptions,
    MAP.directory,
    (POOLED_QTLS, POOLED_NOMINAL, COHORT_EFFECTS),
    command="meta",
    edition=MAP.edition,
)
