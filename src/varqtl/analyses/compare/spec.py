"""The step `compare`."""

from dataclasses import dataclass
from typing import Any

from varqtl.analyses.fit.spec import FIT
from varqtl.folder.analysis import Analysis
from varqtl.folder.columns import FLOAT, GENE, GROUP, INT, SYMBOL, TEXT, TRAIT, Column, Shown, Table
from varqtl.options import (
    REQUIRED,
    Names,
    Options,
    categorical_option,
    contamination_option,
    donor_covariates_option,
    fdr_option,
    names_of,
    numeric_option,
    option,
    share_of,
    traits_of,
    traits_option,
    within,
)


@dataclass
class CompareOptions(Options):
    late = ("fdr",)

    condition: str = option(REQUIRED, "COL", "The column of the cells that names their condition.")
    reference: Any = option(REQUIRED, "LEVEL", "The condition that the others are compared with.")
    donor_covariates: Names = donor_covariates_option()
    traits: Names = traits_option()
    fdr: float = fdr_option()
    contamination: float | None = contamination_option()
    no_scaling: bool = option(
        False, "", "Take the size factors as they are, and allow for no shift in composition."
    )
    categorical: Names = categorical_option()
    numeric: Names = numeric_option()

    def __post_init__(self) -> None:
        self.donor_covariates, self.traits = names_of(self.donor_covariates), traits_of(self.traits)
        self.categorical, self.numeric = names_of(self.categorical), names_of(self.numeric)
        self.contamination = share_of(self.contamination)
        within("fdr", self.fdr, 0, 1)


COMPARISON = Table(
    "comparison.tsv",
    "group, gene, trait and condition other than the reference",
    (
        GROUP,
        GENE,
        SYMBOL,
        TRAIT,
        Column("level", TEXT, "The condition that is compared with the reference."),
        Column("status", TEXT, "`tested`, or the reason why not."),
        Column("n", INT, "The donors used."),
        Column("beta", FLOAT, "The level minus the reference, in the units of a QTL's `beta`."),
        Column(
            "se",
            FLOAT,
            "Its standard error, widened so that `beta` / `se` claims no more than `pvalue`.",
        ),
        Column(
            "beta_low",
            FLOAT,
            "The lower end of a 95% interval, widened to allow for RNA of other cells.",
        ),
        Column("beta_high", FLOAT, "The upper end of that interval."),
        Column("pvalue", FLOAT, "The two-sided p-value."),
        Column("qvalue", FLOAT, "Benjamini-Hochberg, within the group, trait and level."),
    ),
    shown=Shown(
        "Differences between conditions",
        "group level status n beta se pvalue qvalue",
        by="trait",
        effect="beta se",
        brief="group level status qvalue",
    ),
)

# Beside the table's twin: each compared unit's `scale`, and its row of the `design`.
UNITS = "units.parquet"


COMPARE = Analysis(
    "compare",
    __package__,
    CompareOptions,
    "comparison",
    (COMPARISON,),
    command="compare",
    needs=(FIT,),
    edition=3,
    oldest=3,
)
