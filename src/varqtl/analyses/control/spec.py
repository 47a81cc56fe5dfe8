"""The step `control`."""

from collections.abc import Iterator

from varqtl.folder.analysis import FLOAT, GENE, GENE_LEVEL, GROUP, INT, METHOD, Column, Table
from varqtl.options import ControlOptions
from varqtl.results.steps.contamination import percent
from varqtl.results.steps.kind import Record, StepKind
from varqtl.stats.traits.thinning import CONTROL_EFFECT
from varqtl.wording import aligned, counted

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


def _summary(step: Record) -> Iterator[str]:
    yield "Negative control: the share of dispersion tests with p ≤ 0.05, ideally 5% or less."
    methods = list(dict.fromkeys(each["method"] for each in step["rates"]))
    rows: dict[str, list[str]] = {}
    for each in step["rates"]:
        rate = (
            f"{each['false_positive_rate']:.1%} of {each['n_tests']:,}"
            if each["n_tests"]
            else "no tests"
        )
        rows.setdefault(each["group"], [each["group"]]).append(rate)
    yield from aligned(["group", *methods], list(rows.values()))
    if shares := step.get("contamination"):
        yield f"  Each gene was given a mean effect, and {_planted(shares)}."
        if shares["allowed"] < shares["planted"]:
            yield (
                f"  The test allowed for {percent(shares['allowed'])} of foreign RNA, so "
                "`weighted` may fail. That matters for droplets, and not for plates."
            )


def _planted(shares: Record) -> str:
    most = shares["planted"]
    return f"either {percent(most)} of soup or {percent(most / 2)} of doublets"


def _methods(step: Record) -> Iterator[str]:
    shares = step.get("contamination")
    mixed = f"the cells were mixed with {_planted(shares)}, " if shares else ""
    yield (
        "As a negative control, genotypes were shuffled among donors "
        f"({counted(step['options']['shuffles'], 'shuffle')} per gene), each molecule was kept "
        f"with probability exp(−{-CONTROL_EFFECT:g} × dosage) of one variant, {mixed}and "
        "dispersion was scanned again."
    )


_TABLES = (CONTROL_RATES, CONTROL_TESTS)
CONTROL = StepKind(
    "control",
    ControlOptions,
    _TABLES,
    (),
    _summary,
    _methods,
    ("fit", "map"),
    links=True,
    edition=2,
)
