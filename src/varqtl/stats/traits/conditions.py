"""The traits of two conditions, free of bias from their depths and numbers of cells.

A unit is a donor in one condition. Its variance and dispersion are the weighted traits, with μ̄ and
p shared by the two conditions. Its mean is ln(T + ½) over its size factors, corrected for the bias
that this has at its expected count, so that conditions may differ in cells and in depth.

Large responses. That expected count is common to both conditions, which keeps the test calibrated
but would shrink a large difference. So a `beta` above 0.5 in size is estimated again, with each
condition's units taken around their own average. The p-value stays that of the test. If one
condition has no molecule, `beta` is as if it had under one, and is only a bound.

Variance and dispersion use equal numbers of cells. Few cells tend to miss the rare extreme ones, so
a condition with fewer would seem less variable. Each condition's units are ranked by their cells,
and a unit keeps no more than the one of its rank in the other condition, taken evenly over its
depths. The summary says how many that leaves, and only their molecules count toward the limits
below.

A gene is tested for a trait if it has this much:

- `mean`: 10 molecules, in as many units as the smaller condition has donors (at most 10). It may be
  silent in one condition.
- `variance`: 5 molecules in the median unit.
- `dispersion`: 5 molecules in the median unit of each condition.
"""

from functools import cache

import numpy as np
from scipy import special

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.foreign import Foreign
from varqtl.stats.traits.records import Records, pack
from varqtl.stats.traits.weighted import weighted_traits


def compared_counts(cells: Expression, units: IntArray) -> Records:
    """Return what `scaled_means` needs of the units that are compared."""
    records = _traits(cells, units, np.ones(cells.offsets[-1], bool))
    fields = {name: records[name] for name in ("molecules", "mean_noise")}
    return pack(fields | {"exposure": cells.exposures()[:, units]})


def scaled_means(counts: Records, treated: BoolArray, scales: FloatArray) -> Records:
    """Return the units' ln means: `mean` to test, `size` to measure.

    `scales` multiply the units' size factors.
    """
    molecules, plain = counts["molecules"].astype(float), counts["exposure"].astype(float)
    exposures = plain * scales
    unlike_cells = counts["mean_noise"] - 1 / (_average(molecules, plain) * plain)
    noise = np.maximum(unlike_cells, 0) + 1 / (_average(molecules, exposures) * exposures)
    size, size_noise = own_log_means(molecules, exposures, noise, treated)
    tested = {"mean": log_means(molecules, exposures, noise), "mean_noise": noise}
    return pack({"molecules": molecules, **tested, "size": size, "size_noise": size_noise})


def scaled_spreads(records: Records, scales: FloatArray) -> Records:
    """Return `compared_spreads` with the variance at scaled size factors.

    The dispersion does not depend on them, and foreign RNA goes by the means as they are.
    """
    scaled = records.copy()
    for name in records.dtype.names or ():
        if name.startswith("variance") and name != "variance_noise":
            scaled[name] /= scales**2
    return scaled


def compared_spreads(cells: Expression, units: IntArray, treated: BoolArray) -> Records:
    """Return their variances and dispersions, from like numbers of cells in both conditions.

    Few cells tend to miss the rare extreme ones. So the estimates of a condition with fewer cells
    are lower and more skewed, by amounts that depend on the unknown tail of each gene.
    """
    numbers = matched_numbers(np.diff(cells.offsets)[units], treated)
    kept = spaced_cells(cells.offsets, units, numbers)
    foreign = cells.foreign and cells.foreign._replace(sizes=cells.foreign.sizes * kept)
    return _traits(cells, units, kept, foreign)


def _traits(
    cells: Expression, units: IntArray, kept: BoolArray, foreign: Foreign | None = None
) -> Records:
    # μ̄ and p come from these two conditions, so that a third cannot upset the weights.
    compared = np.isin(np.arange(len(cells.usable)), units)
    counts = cells.counts.with_counts(cells.counts.counts * kept[cells.counts.cells])
    sizes = (each * kept for each in cells.size_factors())
    return weighted_traits(counts, cells.offsets, compared, sizes, foreign)[:, units]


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
    ratios = molecules / exposures / _average(molecules, exposures)
    grid, biases, slopes = _poisson_logs()
    expected = -np.log(noise)
    centred = np.log(ratios + noise / 2) - np.interp(expected, grid, biases)
    return centred / np.interp(expected, grid, slopes)


def own_log_means(
    molecules: FloatArray, exposures: FloatArray, noise: FloatArray, treated: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return `log_means` and their noise, with each condition's taken around its own average.

    These hold for a response of any size. They would make a poor test, as the noise of a rare gene
    then follows its chance difference.
    """
    average = _average(molecules, exposures)
    values, own_noise = np.empty((2, *molecules.shape))
    for side in (treated, ~treated):
        counts, sizes = molecules[:, side], exposures[:, side]
        own = _average(counts, sizes)
        unlike_cells = np.maximum(noise[:, side] - 1 / (average * sizes), 0)
        own_noise[:, side] = unlike_cells + 1 / (own * sizes)
        values[:, side] = np.log(own / average) + log_means(counts, sizes, own_noise[:, side])
    return values, own_noise


def _average(molecules: FloatArray, exposures: FloatArray) -> FloatArray:
    return (np.maximum(molecules.sum(axis=1), 1) / exposures.sum(axis=1))[:, None]


@cache
def _poisson_logs() -> tuple[FloatArray, FloatArray, FloatArray]:
    grid, counts = np.linspace(-12, 5, 1700), np.arange(300)
    rates = np.exp(grid)
    chances = np.exp(np.outer(grid, counts) - rates[:, None] - special.gammaln(counts + 1))
    logs = np.log(counts + 0.5)
    return grid, chances @ logs - grid, rates * (chances @ (np.log(counts + 1.5) - logs))
