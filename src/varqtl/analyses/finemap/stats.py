"""One hit's credible sets, from the dosages and residuals that its scan saw."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.stats.colocalisation import hypotheses
from varqtl.stats.permutation.scan import variant_pvalue
from varqtl.stats.regression.null_model import estimate_effects
from varqtl.stats.regression.prepared import PreparedTrait
from varqtl.stats.regression.variants import Panel, centre
from varqtl.stats.susie import CredibleSet, credible_sets, fit_single_effects

# SuSiE sees plain scores. A set stands if its lead also reaches this in the scan's own test.
SET_LEVEL = 0.01

# Prepares the hit's trait with the variants in some rows as covariates.
Given = Callable[[list[int]], PreparedTrait | str]


@dataclass(frozen=True)
class Whitened:
    """A window's testable variants, where variant j has the regressor `units[patterns[j]]`."""

    rows: IntArray
    patterns: IntArray
    units: FloatArray
    residuals: FloatArray
    n: int  # the donors less the covariates, with the intercept not counted
    statistics: dict[str, FloatArray]  # af, beta, se and neg_log_pvalue, as the scan has them

    @classmethod
    def of(cls, trait: PreparedTrait | str, window: Panel) -> "Whitened":
        assert not isinstance(trait, str), "a hit has been tested"
        regressors = trait.null.regressors(centre(window.dosages, trait.used))
        testable = regressors.testable[window.patterns]
        patterns, effects = window.patterns[testable], estimate_effects(trait.null, regressors)
        lead = int(np.argmax(effects.r2))
        dosage = window.pool[window.held[lead]]
        effects = effects.resized(
            *trait.factors(dosage, effects.beta[lead], effects.plain_se[lead])
        )
        reported = effects.columns()
        columns = {"af": window.dosages.mean(axis=1, dtype=float, where=trait.used) / 2}
        columns |= {name: reported[name] for name in ("beta", "se", "neg_log_pvalue")}
        return cls(
            window.rows[testable],
            patterns,
            regressors.units,
            trait.null.residuals,
            trait.null.dof + 2,
            {name: values[patterns] for name, values in columns.items()},
        )

    def correlations(self) -> FloatArray:
        units = self.units[self.patterns]
        return np.clip(units @ units.T, -1, 1)

    def scores(self) -> FloatArray:
        """Return the t statistics that go with `correlations`: with no guard and no interval."""
        r = (self.units @ self.residuals)[self.patterns] / np.linalg.norm(self.residuals)
        return r * np.sqrt((self.n - 2) / np.maximum(1 - r * r, 1e-15))


@dataclass(frozen=True)
class FineMap:
    rows: IntArray
    statistics: dict[str, FloatArray]  # those of `Whitened`, and pip
    sets: list[CredibleSet]
    log_bfs: FloatArray  # (sets, variants)
    n_dropped: int
    converged: bool

    def shares_with(self, other: "FineMap") -> float:
        """Return the highest probability that a set here and one there have one causal variant."""
        _, own, theirs = np.intersect1d(self.rows, other.rows, return_indices=True)
        pairs = [(a[own], b[theirs]) for a in self.log_bfs for b in other.log_bfs if len(own)]
        return max((float(hypotheses(*pair)[4]) for pair in pairs), default=np.nan)


def fine_map(given: Given, window: Panel) -> FineMap:
    seen = Whitened.of(trait := given([]), window)
    fit = fit_single_effects(seen.units, seen.patterns, seen.residuals, seen.n)
    found = credible_sets(fit, seen.units, seen.patterns)
    leads = [int(seen.rows[each.members[0]]) for each in found]

    def stands(lead: int) -> bool:
        others = [row for row in leads if row != lead]
        tested = given(others) if others else trait
        return variant_pvalue(tested, window.dosages_of([lead])[0]) <= SET_LEVEL

    sets = [each for each, lead in zip(found, leads, strict=True) if stands(lead)]
    kept = [each.effect for each in sets]
    dropped = [each.effect for each in found if each.effect not in kept]
    statistics = seen.statistics | {"pip": fit.pips(without=dropped)}
    return FineMap(seen.rows, statistics, sets, fit.log_bfs[kept], len(dropped), fit.converged)
