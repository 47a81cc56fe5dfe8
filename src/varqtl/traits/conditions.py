"""The traits of two conditions, free of bias from their depths and numbers of cells."""

from functools import cache

import numpy as np
from numpy.lib.recfunctions import repack_fields
from scipy import special

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.traits.expression import Expression
from varqtl.traits.records import Records
from varqtl.traits.weighted import weighted_traits


def compared_means(cells: Expression, units: IntArray) -> Records:
    """Return the ln means of the units that are compared."""
    records = _traits(cells, units, np.ones(cells.offsets[-1], bool))
    exposures = cells.exposures()[:, units]
    records["mean"] = log_means(records["molecules"], exposures, records["mean_noise"])
    return repack_fields(records[["molecules", "mean", "mean_noise"]])


def compared_spreads(cells: Expression, units: IntArray, treated: BoolArray) -> Records:
    """Return their variances and dispersions, from like numbers of cells in both conditions.

    Few cells tend to miss the rare extreme ones. So the estimates of a condition with fewer cells
    are lower and more skewed, by amounts that depend on the unknown tail of each gene.
    """
    numbers = matched_numbers(np.diff(cells.offsets)[units], treated)
    return _traits(cells, units, spaced_cells(cells.offsets, units, numbers))


def _traits(cells: Expression, units: IntArray, kept: BoolArray) -> Records:
    # μ̄ and p come from these two conditions, so that a third cannot upset the weights.
    compared = np.isin(np.arange(len(cells.usable)), units)
    counts = cells.counts.with_counts(cells.counts.counts * kept[cells.counts.cells])
    sizes = (each * kept for each in cells.size_factors())
    return weighted_traits(counts, cells.offsets, compared, sizes)[:, units]


def matched_numbers(n_cells: IntArray, treated: BoolArray) -> IntArray:
    """Return how many cells each unit keeps: no more than its like in rank on the other side."""
    kept = n_cells.copy()
    for side in (treated, ~treated):
        order = np.flatnonzero(side)[np.argsort(n_cells[side], kind="stable")]
        ranks = (np.arange(len(order)) + 0.5) / len(order)
        likes = np.rint(np.quantile(n_cells[~side], ranks, method="hazen"))
        kept[order] = np.minimum(n_cells[order], likes)
    return kept


def spaced_cells(offsets: IntArray, units: IntArray, numbers: IntArray) -> BoolArray:
    """Mark `numbers` cells of each of `units`, evenly spaced, and so of every depth."""
    marked = np.zeros(offsets[-1], bool)
    for first, last, number in zip(offsets[units], offsets[units + 1], numbers, strict=True):
        marked[first + (2 * np.arange(number) + 1) * (last - first) // (2 * number)] = True
    return marked


def log_means(molecules: FloatArray, exposures: FloatArray, noise: FloatArray) -> FloatArray:
    """Return each unit's ln mean over the gene's, from its sums of counts and of size factors.

    Conditions often differ in cells and in depth, so neither may bias this. Cells are not weighted,
    since weights that depend on depth favour other cells in a shallower condition. With λ = 1 /
    noise molecules expected and T seen, the value is ln(T + ½), less its expectation for a Poisson
    T, over the slope of that expectation in ln λ.
    """
    average = np.maximum(molecules.sum(axis=1), 1) / exposures.sum(axis=1)
    ratios = molecules / exposures / average[:, None]
    grid, biases, slopes = _poisson_logs()
    expected = -np.log(noise)
    centred = np.log(ratios + noise / 2) - np.interp(expected, grid, biases)
    return centred / np.interp(expected, grid, slopes)


@cache
def _poisson_logs() -> tuple[FloatArray, FloatArray, FloatArray]:
    grid, counts = np.linspace(-12, 5, 1700), np.arange(300)
    rates = np.exp(grid)
    chances = np.exp(np.outer(grid, counts) - rates[:, None] - special.gammaln(counts + 1))
    logs = np.log(counts + 0.5)
    return grid, chances @ logs - grid, rates * (chances @ (np.log(counts + 1.5) - logs))
