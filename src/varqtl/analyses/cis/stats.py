"""What is asked of each hit: what drives it, whether a mean effect could, and its other signals."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from varqtl.analyses.cis.spec import DRIVER_LEVEL, DRIVERS
from varqtl.arrays import FloatArray, IntArray
from varqtl.stats.permutation.scan import (
    Lead,
    WindowTest,
    independent_signals,
    lead_variant,
    variant_t,
)
from varqtl.stats.regression.prepared import (
    Adjustment,
    PreparedTrait,
    prepare_trait,
    regress_traits,
)
from varqtl.stats.regression.pvalues import SMALLEST
from varqtl.stats.regression.single_variant import effect_of
from varqtl.stats.regression.variants import Panel
from varqtl.stats.traits.contexts.states import StateEffects, States, is_explained
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.kinds import DISPERSION, MEAN, VARIANCE, Trait
from varqtl.stats.traits.methods import Method
from varqtl.stats.traits.records import Records
from varqtl.stats.traits.thinning import mean_matching

# The noise of thinning goes with the share of molecules that it takes, and so do its repeats.
MOST_THINNINGS, _THINNINGS_FOR_ALL = 10, 40
# A further signal must pass the gene-level cut-off that its trait's hits passed, and this too.
SIGNAL_LEVEL = 0.01


@dataclass(frozen=True)
class Hit:
    """A gene in one group, and the row of its lead variant."""

    records: Records
    plain: Callable[[Trait], PreparedTrait | str]  # as the scan prepared it
    adjustments: Mapping[str, Adjustment]
    window: Panel
    lead: int
    method: Method
    # The gene's cells, and the scanned donors among their units. Most hits never need them.
    cells: Callable[[], tuple[Expression, IntArray]]
    seed: Callable[[str], int]  # by purpose
    # The group's cell states, and the gene's row of their loadings; None if the method has none.
    states: Callable[[], tuple[States, int | None]] | None = None

    @property
    def dosage(self) -> FloatArray:
        return self.window.dosages_of([self.lead])[0]

    def given(self, trait: Trait, rows: list[int]) -> PreparedTrait | str:
        """Prepare a trait with the variants in some rows as covariates."""
        adjustment = self.adjustments[trait.name].given(self.window.dosages_of(rows))
        return prepare_trait(self.records, trait, adjustment)

    def pvalue(self, *repeats: PreparedTrait | str) -> float:
        """Return the lead variant's nominal p-value, from its average t over some repeats."""
        tested = [each for each in repeats if not isinstance(each, str)]
        if not tested:
            return np.nan
        t = np.mean([variant_t(each.null, self.dosage, each.used) for each in tested])
        dof = min(each.null.dof for each in tested)
        return float(np.maximum(2 * special.stdtr(dof, -abs(t)), SMALLEST))

    def signals(self, trait: Trait, test: WindowTest, cutoff: float) -> list[Lead]:
        return independent_signals(
            lambda rows: test.scan(self.given(trait, rows), self.window, self.seed(trait.name)),
            min(cutoff, SIGNAL_LEVEL),
        )


def driver(hit: Hit) -> dict[str, Any]:
    mean, spread = (hit.pvalue(hit.plain(each)) <= DRIVER_LEVEL for each in (MEAN, DISPERSION))
    return {"driver": DRIVERS.get((mean, spread), "unclear")}


def mean_matched(hit: Hit) -> dict[str, Any]:
    (cells, units), rng = hit.cells(), np.random.default_rng(hit.seed("mean-matched"))
    keep = mean_matching(hit.records["molecules"], cells.exposures()[0, units], hit.dosage)
    cells = dataclasses.replace(cells, foreign=None)
    taken = np.average(1 - keep, weights=hit.records["molecules"])
    n = int(np.clip(np.ceil(_THINNINGS_FOR_ALL * taken), 1, MOST_THINNINGS))
    thinned = (hit.method(cells.thinned(units, keep, rng))[0, units] for _ in range(n))
    # Thinning leaves foreign RNA and leaks their share, and so their curves.
    records = np.array([_replaced(hit.records, each, DISPERSION.name) for each in thinned])
    # With equal means, few molecules cost power but cannot make a false hit.
    repeats = regress_traits(records, DISPERSION, hit.adjustments[DISPERSION.name])
    return {"p_mean_matched": hit.pvalue(*repeats)}


def _replaced(records: Records, source: Records, prefix: str = "") -> Records:
    """Take those fields from the `source` whose names begin with `prefix`."""
    records = records.copy()
    for name in source.dtype.names or ():
        if name.startswith(prefix):
            records[name] = source[name]
    return records


def of_the_mean(hit: Hit) -> dict[str, Any]:
    return {"p_mean": hit.pvalue(hit.plain(MEAN))}


def given_states(hit: Hit) -> dict[str, Any]:
    """Test the lead again, with the cell states and their products with it as confounders."""
    if hit.states is None:
        return {}
    (states, row), plain = hit.states(), hit.plain(DISPERSION)
    if isinstance(plain, str) or not states.loadings.size:
        return {"p_given_state": hit.pvalue(plain), "driver": "dispersion"}
    cells, units = hit.cells()
    dosages = np.zeros(len(cells.usable))
    dosages[units] = hit.dosage - hit.dosage.mean()
    dosages = np.repeat(dosages, np.diff(cells.offsets))
    scores = states.without(row, cells.counts, cells.design.size_factors)
    common = max(float(np.average(plain.values, weights=plain.null.whitening.roots**2)), 0)
    sizes = next(cells.size_factors())
    effects = StateEffects.of(cells.counts, sizes, cells.offsets, scores, dosages, common)
    adjusted = hit.method(dataclasses.replace(cells, factors=effects.factors(scores, dosages)))
    records = _replaced(hit.records, adjusted[0, units])
    (given,) = regress_traits(records[None], DISPERSION, hit.adjustments[DISPERSION.name])
    before, after = effect_of(plain, hit.dosage), effect_of(given, hit.dosage)
    if before is None or after is None or before.unexplained == 0:
        return {"driver": "dispersion"}
    if not is_explained(before.unexplained, after.unexplained, after.pvalue):
        return {"p_given_state": after.pvalue, "driver": "dispersion"}
    column = states.column_along(effects.direction)
    return {"p_given_state": after.pvalue, "driver": "state", "state_follows": column}


def given_mean_variant(hit: Hit) -> dict[str, Any]:
    """Test the lead given the mean's own lead. `mean_variant` is a row of the window."""
    if isinstance(mean := hit.plain(MEAN), str):
        return {}
    row = lead_variant(mean.null, hit.window, mean.used)
    return {"mean_variant": row, "p_given_mean_variant": hit.pvalue(hit.given(DISPERSION, [row]))}


Questions = dict[Trait, list[Callable[[Hit], dict[str, Any]]]]
# Each answers with columns of the QTL table.
QUESTIONS: Questions = {VARIANCE: [driver], DISPERSION: [mean_matched, of_the_mean, given_states]}
CONDITIONAL_QUESTIONS: Questions = {DISPERSION: [given_mean_variant]}
