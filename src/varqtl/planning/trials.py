"""Predict a study's power: by formula, or by putting simulated cohorts through `map`'s test."""

from typing import NamedTuple

import numpy as np

from varqtl.association.least_squares import covariate_basis
from varqtl.association.prepared import Adjustment, prepare_trait
from varqtl.association.scan import variant_pvalue
from varqtl.planning.formula import formula_power
from varqtl.planning.solving import solve, varied
from varqtl.planning.study import Study, draw_study
from varqtl.seeds import generator
from varqtl.sparse import GeneCounts
from varqtl.traits.foreign import Foreign
from varqtl.traits.kinds import KINDS
from varqtl.traits.weighted import weighted_traits

_MOST_CELLS = 100_000  # in a simulated cohort
_FEWEST_STAND_INS = 400  # donors that may stand in for more
_TRIALS = (100, 1000)
_CELLS_SPENT_FREELY = 10_000_000
_STANDARD_ERROR = 0.022


class Prediction(NamedTuple):
    power: float
    se: float | None = None  # of a simulation


def by_formula(study: Study) -> float:
    gene = np.array([study.molecules]), np.array([study.dispersion])
    return float(formula_power(study, *gene)[0])


def predict(study: Study, seed: int) -> Prediction:
    """Simulate where the formula may stray and a cohort is small enough to draw many times."""
    expected, carriers = by_formula(study), 2 * study.maf * study.donors
    regular = carriers >= 30 and study.cells * study.molecules >= 20 and abs(study.effect) <= 0.5
    if study.trait == "mean" and regular:
        return Prediction(expected)
    if study.donors * study.cells <= _MOST_CELLS:
        return _simulate(study, seed)
    # The formula strays with the cells of a donor, not with the number of donors. So fewer of the
    # same donors stand in, with the larger effect that the formula takes for an equal task.
    fewer = varied(study, "donors", _MOST_CELLS // study.cells)
    if fewer.donors >= _FEWEST_STAND_INS and study.effect and 0.01 < expected < 0.99:
        sign = np.sign(study.effect)
        size = solve(
            fewer, "effect", expected, lambda s: by_formula(varied(s, "effect", sign * s.effect))
        ).effect
        stand_in = varied(fewer, "effect", sign * size)
        if abs(by_formula(stand_in) - expected) < 0.005:
            return _simulate(stand_in, seed)
    return Prediction(expected)


def _simulate(study: Study, seed: int) -> Prediction:
    adjustment = Adjustment(covariate_basis(np.empty((study.donors, 0))))
    fewest = max(_TRIALS[0], _CELLS_SPENT_FREELY // (study.donors * study.cells))
    found = 0
    for trials in range(1, _TRIALS[1] + 1):
        found += _pvalue(study, adjustment, generator(seed, "power", trials)) <= study.alpha
        rate = (found + 1) / (trials + 2)
        se = float(np.sqrt(rate * (1 - rate) / trials))
        if trials >= fewest and se <= _STANDARD_ERROR:
            break
    return Prediction(found / trials, se)


def _pvalue(study: Study, adjustment: Adjustment, rng: np.random.Generator) -> float:
    """Return the variant's nominal p-value in one cohort, or 1 where `map` would give none."""
    counts, sizes, dosages = draw_study(study, rng)
    cells = np.flatnonzero(counts).astype(np.int32)
    gene = GeneCounts(np.array([0, len(cells)]), cells, counts[cells].astype(np.int32))
    offsets, usable = np.arange(study.donors + 1) * study.cells, np.ones(study.donors, bool)
    allowed = study.contamination and study.trait == "dispersion"
    foreign = Foreign.of(study.contamination, gene, sizes) if allowed else None
    records = weighted_traits(gene, offsets, usable, [sizes], foreign)[0]
    return variant_pvalue(prepare_trait(records, KINDS[study.trait], adjustment), dosages)
