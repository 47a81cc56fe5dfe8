"""The step `finemap`, which `map` and `run` take when they are given --finemap."""

from collections.abc import Iterator

import pyarrow as pa

from varqtl.analyses.cis.spec import SHARED_WITH_MEAN
from varqtl.folder.analysis import (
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
    Table,
)
from varqtl.options import FinemapOptions
from varqtl.results.steps.kind import Record, StepKind, tally
from varqtl.stats.permutation.scan import MAX_SIGNALS
from varqtl.wording import aligned, counted

FOLDER = "finemap"
HIT = (
    GROUP,
    GENE,
    SYMBOL,
    TRAIT,
    Column("context", TEXT, "The context of an interaction; null for a main effect."),
    Column("level", TEXT, "The level of an interaction; null for a main effect or a number."),
)
HIT_KEY = [column.name for column in HIT if column != SYMBOL]
SET = Column("credible_set", INT, "The set's number within its hit, from 1 for the strongest.")
EFFECT = tuple(
    column for column in ASSOCIATION if column.name in ("af", "beta", "se", "neg_log_pvalue")
)
_PIP = Column("pip", FLOAT, "The posterior probability that the variant is causal.")
FINEMAPPED = Table(
    "finemapped.tsv",
    "hit (`--finemap`)",
    (
        *HIT,
        Column(
            "status",
            TEXT,
            "`mapped`; `diffuse` if no signal lies in variants that are linked to each other; or "
            "`dropped` if all sets were.",
        ),
        Column("n_sets", INT, "Its credible sets."),
        Column("n_dropped", INT, "Sets that foreign RNA or a few extreme donors could have made."),
        Column("converged", pa.bool_(), "Whether SuSiE settled within 100 rounds."),
        SHARED_WITH_MEAN,
    ),
)
CREDIBLE_SETS = Table(
    "credible_sets.tsv",
    "variant of a 95% credible set (`--finemap`), the likeliest first",
    (
        *HIT,
        SET,
        *VARIANT,
        _PIP,
        *EFFECT,
        Column("set_size", INT, "The variants in the set."),
        Column("purity", FLOAT, "The smallest absolute correlation between two of them."),
    ),
)
PIPS = Table(
    "pips.parquet",
    "hit and variant of its window (`--finemap`)",
    (
        *HIT,
        *VARIANT,
        *EFFECT,
        _PIP,
        Column(
            "log_bfs",
            pa.list_(FLOAT),
            "The ln Bayes factor that the variant makes the signal of set 1, of set 2, and so on.",
        ),
    ),
)


def _summary(step: Record) -> Iterator[str]:
    hits = step["hits"]
    yield (
        f"Fine-mapped {counted(sum(each['hits'] for each in hits), 'hit')} at a false discovery "
        f"rate of {step['options']['fdr']:g}, by SuSiE."
    )
    names = {"hits": "hits", "mapped": "with a set", "sets": "95% sets"}
    names |= {"median_size": "median size", "single": "of one variant"}
    if hits:
        rows = [
            [each["trait"] + (f" × {each['context']}" if each["context"] else "")]
            + ["-" if each[name] is None else f"{each[name]:,g}" for name in names]
            for each in hits
        ]
        yield from aligned(["trait", *names.values()], rows)
    if step["dropped_sets"]:
        yield (
            f"  Dropped {counted(step['dropped_sets'], 'set')} that foreign RNA or a few extreme "
            "donors could have made."
        )
    if step["unconverged"]:
        yield f"  The fit did not settle for {counted(step['unconverged'], 'hit')}."
    if shared := tally(step["with_mean"]):
        yield f"  Dispersion hits whose mean has a set too: {shared}"


def _methods(step: Record) -> Iterator[str]:
    yield (
        "QTLs were fine-mapped by SuSiE (Wang et al. 2020, J R Stat Soc B 82:1273) with up to "
        f"{MAX_SIGNALS} signals, on the whitened and adjusted dosages and traits of the scan. A "
        "95% credible set was kept if its variants had |r| ≥ 0.5, and its lead had p ≤ 0.01 in the "
        "scan's test given the other leads."
    )
    if any(step["with_mean"].values()):
        yield (
            "Signals of a gene's mean and dispersion were colocalised from their Bayes factors "
            "(Wallace 2021, PLoS Genet 17:e1009440)."
        )


_TABLES = (FINEMAPPED, CREDIBLE_SETS, PIPS)
FINEMAP = StepKind("finemap", FinemapOptions, _TABLES, (FOLDER,), _summary, _methods, ("map",))
