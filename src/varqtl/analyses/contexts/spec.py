"""The step `contexts`, which `map` and `run` take when they are given --context."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from varqtl.analyses.cis.spec import ANSWERS, MAP, NOMINAL, QTLS
from varqtl.errors import InputError
from varqtl.folder.analysis import Analysis
from varqtl.folder.columns import FLOAT, GROUP, TEXT, Column, Shown, Table
from varqtl.options import (
    DEFAULT_FDR,
    Names,
    Options,
    categorical_option,
    names_of,
    numeric_option,
    option,
    paths_of,
)


@dataclass
class ContextOptions(Options):
    late = ("fdr",)

    context: Names = option(
        (), "A,B", "Also test genotype × each of these columns; X_pca:1 is an embedding's."
    )
    reference: Any = option(
        None,
        "LEVEL",
        "The level of a context to compare with: one for each context in turn, or CONTEXT=LEVEL.",
        "the first of two, or all others",
        repeated=True,
    )
    fdr: float = DEFAULT_FDR
    categorical: Names = categorical_option()
    numeric: Names = numeric_option()

    def __post_init__(self) -> None:
        self.context = names_of(self.context)
        self.categorical, self.numeric = names_of(self.categorical), names_of(self.numeric)
        if isinstance(self.reference, Mapping):
            self.reference = {name: str(level) for name, level in self.reference.items()} or None
        elif self.reference is not None:
            self.reference = [str(level) for level in paths_of(self.reference)]
        if self.reference and not self.context:
            raise InputError("--reference is a level of a context. Give --context too.")

    def columns(self) -> tuple[str, ...]:
        return names_of(self.context)


KEY = ["context", "level", "group", "gene_id", "trait"]
CELL_NUMBER, CELL_CATEGORY, DONOR_NUMBER, DONOR_CATEGORY, GROUPS = KINDS = (
    "cell_number",
    "cell_category",
    "donor_number",
    "donor_category",
    "groups",
)
OF_DONORS, NUMBERS = (DONOR_NUMBER, DONOR_CATEGORY), (CELL_NUMBER, DONOR_NUMBER)
DESCRIPTIONS = {
    CELL_NUMBER: "a number that varies within donors",
    CELL_CATEGORY: "a category within donors",
    DONOR_NUMBER: "a number that describes donors",
    DONOR_CATEGORY: "a category of donors",
    GROUPS: "the column that makes the groups",
}
CONTEXT = (
    Column("context", TEXT, "The name given to `--context`."),
    Column("level", TEXT, "The level that is set against the reference; null for a number."),
)
_OWN = {
    "group": Column(
        "group", TEXT, f"{GROUP.meaning} For a context that makes groups, the level's."
    ),
    "beta": Column(
        "beta",
        FLOAT,
        "The change in the effect per copy of ALT, per SD of a number or from the reference to "
        "`level`: in ln mean, or in dispersion over its average there.",
    ),
    "qvalue": Column(
        "qvalue", FLOAT, "Benjamini-Hochberg on `p_beta`, within group, trait, context and level."
    ),
}
INTERACTIONS = Table(
    "interactions.tsv",
    "context, level, group, gene and trait (`--context`), with the interaction's lead variant",
    (
        *CONTEXT,
        Column(
            "reference", TEXT, "The reference level; null if it is all the others, or a number."
        ),
        *(_OWN.get(each.name, each) for each in QTLS.columns if each not in ANSWERS),
        Column(
            "p_in_level",
            FLOAT,
            "Where the reference is all others, the lead's p-value in the level alone. `p_beta` "
            "then needs that effect too. Null for rows that are far from a hit.",
        ),
        *(Column(each.name, each.type, "Null: it belongs to main effects.") for each in ANSWERS),
    ),
    shown=Shown(
        "Interactions",
        "group level status qvalue variant beta beta_low beta_high pvalue",
        by="trait context",
        brief="group level status qvalue",
    ),
)
INTERACTION_NOMINAL = Table(
    "interaction_nominal.parquet",
    "context, level, group, gene, trait and variant",
    (*CONTEXT, *(_OWN.get(each.name, each) for each in NOMINAL.columns)),
)


CONTEXTS = Analysis(
    "contexts",
    __package__,
    ContextOptions,
    "contexts",
    (INTERACTIONS, INTERACTION_NOMINAL),
    command="map",
    asked_by="context",
    needs=(MAP,),
    follows=MAP,
    edition=2,
)
