"""A phenotype's scores in all groups, for the analyses that look at the groups together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from varqtl.arrays import FloatArray, IntArray
from varqtl.scan.genotypes import Stretch
from varqtl.scan.opened import Key, Phenotype, Scan
from varqtl.scan.walk import Traits, walk
from varqtl.stats.regression.null_model import estimate_effects
from varqtl.stats.regression.prepared import PreparedTrait
from varqtl.stats.regression.variants import Panel, centre


@dataclass(frozen=True)
class Scores:
    """One trait of one phenotype. Arrays are (groups of the scan, variants), NaN if not tested."""

    phenotype: Phenotype
    key: Key
    stretch: Stretch
    rows: IntArray  # each variant's, in the stretch
    z: FloatArray  # the normal quantile of the p-value, with the sign of the effect
    beta: FloatArray
    se: FloatArray
    tested: dict[int, tuple[PreparedTrait, Panel]]  # by group: its null model and its window


def scores_of(scan: Scan, traits: Traits, phenotypes: Sequence[Phenotype]) -> Iterator[Scores]:
    """Yield the scores of each phenotype and trait that some group can test."""
    stretch, numbers = scan.stretch(phenotypes), {g.name: n for n, g in enumerate(scan.groups)}
    found: dict[tuple, dict[int, tuple[PreparedTrait, Panel]]] = {}
    for some in walk(scan, traits, phenotypes, stretch=stretch):
        for key in traits.keys(some.group.name):
            nulls = traits.prepare(some, key)
            for own, null, window in zip(some.phenotypes, nulls, some.windows, strict=True):
                if len(window.rows) and not isinstance(null, str):
                    groups = found.setdefault((own, tuple(key.items())), {})
                    groups[numbers[some.group.name]] = null, window
    for (own, items), tested in found.items():
        rows = np.unique(np.concatenate([window.rows for _, window in tested.values()]))
        arrays = np.full((3, len(scan.groups), len(rows)), np.nan)
        for number, (null, window) in tested.items():
            arrays[:, number, rows.searchsorted(window.rows)] = _statistics(null, window)
        z, beta, se = arrays
        yield Scores(own, dict(items), stretch, rows, z, beta, se, tested)


def _statistics(trait: PreparedTrait, window: Panel) -> FloatArray:
    null = trait.null
    regressors = null.regressors(centre(window.dosages, trait.used))
    columns = estimate_effects(null, regressors).columns()
    logs, beta = columns["neg_log_pvalue"], columns["beta"]
    z = np.copysign(special.ndtri_exp(-logs * np.log(10) - np.log(2)), beta)
    return np.where(regressors.testable, [z, beta, columns["se"]], np.nan)[:, window.patterns]
