"""The step `control`."""

import dataclasses
from dataclasses import dataclass

from varqtl.analyses.cis.spec import MAP
from varqtl.analyses.fit.spec import FIT
from varqtl.analyses.joint.spec import JOINT
from varqtl.folder.analysis import Analysis
from varqtl.folder.columns import FLOAT, GENE, GENE_LEVEL, GROUP, INT, METHOD, Column, Table
from varqtl.options import ScanFiles, ScanOptions, option, within


@dataclass
class ControlOptions(ScanOptions):
    shuffles: int = option(1, "N", "Repeats per gene; more give a finer rate.")

    def __post_init__(self) -> None:
        super().__post_init__()
        within("shuffles", self.shuffles, 1, 10_000)


CONTROL_RATES = Table(
    "control.tsv",
    "group and method",
    (
        GROUP,
        METHOD,
        Column("n_genes", INT, "The genes whose dispersion was tested."),
        Column("n_tests", INT, "The tests, over all shuffles."),
        Column("false_positive_rate", FLOAT, "The share of tests with `p_beta` ≤ 0.05."),
        Column("false_positive_rate_01", FLOAT, "The share with `p_beta` ≤ 0.01."),
    ),
)
CONTROL_TESTS = Table(
    "control_tests.parquet",
    "test of the negative control",
    (GROUP, GENE, METHOD, Column("shuffle", INT, "The shuffle, from 0."), GENE_LEVEL[1]),
)


_OF_THE_SCAN = (*dataclasses.fields(ScanOptions), *dataclasses.fields(ScanFiles))
CONTROL = Analysis(
    "control",
    __package__,
    ControlOptions,
    "control",
    (CONTROL_RATES, CONTROL_TESTS),
    command="control",
    needs=(FIT,),
    uses=(JOINT,),
    follows=MAP,
    followed=("fits", *(each.name for each in _OF_THE_SCAN)),
    edition=2,
)
