"""Draw cells' true expression, and the molecules that sequencing sees of it."""

import numpy as np
import scipy.sparse

from varqtl.arrays import FloatArray, IntArray

FAMILIES = ("gamma", "point-gamma", "lognormal", "constant", "rare-bursts")
BURST_SHARE, BURST_FOLD = 0.001, 15
_LINKED_VARIANCE = 0.25


def relative_expression(
    family: str, dispersion: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Return λ / E[λ] for each cell, whose variance is the cell's entry of `dispersion`.

    `constant` ignores the dispersion. `rare-bursts` is a gamma in which a few cells express much
    more, which adds to it.
    """
    if family == "constant":
        return np.ones(len(dispersion))
    if family == "lognormal":
        variance = np.log1p(dispersion)
        return rng.lognormal(-variance / 2, np.sqrt(variance))
    if family == "point-gamma":
        # The silent cells and the gamma part each bring the same factor of 1 + dispersion.
        factor = np.sqrt(1 + dispersion)
        return (rng.random(len(factor)) < 1 / factor) * factor * _gamma(factor - 1, rng)
    if family == "rare-bursts":
        folds = np.where(rng.random(len(dispersion)) < BURST_SHARE, BURST_FOLD, 1)
        return _gamma(dispersion, rng) * folds / (1 + BURST_SHARE * (BURST_FOLD - 1))
    if family == "gamma":
        return _gamma(dispersion, rng)
    raise ValueError(f"unknown family {family!r}")


def linked_factors(covariances: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return two genes' factors (2, cells) of mean 1, whose logarithms have these covariances.

    Their variance is the same whatever that is, and the second's do not depend on it.
    """
    own, shared = rng.normal(0, _LINKED_VARIANCE**0.5, (2, len(covariances)))
    r = np.clip(covariances / _LINKED_VARIANCE, -1, 1)
    return np.exp(np.array([r * shared + np.sqrt(1 - r * r) * own, shared]) - _LINKED_VARIANCE / 2)


def _gamma(variance: FloatArray, rng: np.random.Generator) -> FloatArray:
    variance = np.maximum(variance, 1e-12)
    return rng.gamma(1 / variance, variance)


def sparse_column(counts: IntArray) -> scipy.sparse.csc_array:
    """Return one gene's counts as a column. SciPy's own conversion takes longer than the draws."""
    cells = np.flatnonzero(counts != 0)
    entries = (np.asarray(each, np.int32) for each in (counts[cells], cells, [0, len(cells)]))
    return scipy.sparse.csc_array(tuple(entries), shape=(len(counts), 1))


def draw_counts(
    exposures: FloatArray,
    donors: IntArray,
    means: FloatArray,
    dispersions: FloatArray,
    family: str,
    rng: np.random.Generator,
) -> IntArray:
    """Return one gene's counts. Cell j is from `donors[j]`, with size factor `exposures[j]`."""
    return rng.poisson(
        exposures * means[donors] * relative_expression(family, dispersions[donors], rng)
    )
