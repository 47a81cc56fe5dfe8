"""The step `finemap`, which `map` and `run` take when they are given --finemap."""

from dataclasses import dataclass

from varqtl.analyses.abundance.spec import ABUNDANCE
from varqtl.analyses.cis.spec import MAP, SHARED_WITH_MEAN
from varqtl.analyses.contexts.spec import CONTEXTS
from varqtl.analyses.joint.spec import JOINT, JOINT_PIPS, JOINT_SETS
from varqtl.folder.analysis import Analysis
from varqtl.folder.columns import (
    ASSOCIATION,
    BOOL,
    FLOAT,
    FLOATS,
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
class FinemapOptions(Options):
    finemap: bool = switch("Also find each hit's credible sets. A finished scan is not repeated.")
    fdr: float = DEFAULT_FDR  # with the scan, it decides the hits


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
        Column("n_dropped", INT, "Sets that RNA of other cells or a few donors could have made."),
        Column("converged", BOOL, "Whether SuSiE settled within 100 rounds."),
        SHARED_WITH_MEAN,
    ),
    shown=Shown(
        "Hits without a set, and sets shared with the mean",
        "trait context level group status n_sets pp_shared_with_mean",
        only="n_sets == 0 or pp_shared_with_mean >= 0",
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
    shown=Shown(
        "Credible sets",
        "variant pip beta",
        by="trait context level group credible_set set_size",
        best="-pip",
        found="pip >= 0",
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
            FLOATS,
            "The ln Bayes factor that the variant makes the signal of set 1, of set 2, and so on.",
        ),
    ),
)


FINEMAP = Analysis(
    "finemap",
    __package__,
    FinemapOptions,
    "finemap",
    (FINEMAPPED, CREDIBLE_SETS, PIPS, JOINT_SETS, JOINT_PIPS),
    command="map",
    asked_by="finemap",
    needs=(MAP,),
    uses=(JOINT, CONTEXTS, ABUNDANCE),
    follows=MAP,
)
