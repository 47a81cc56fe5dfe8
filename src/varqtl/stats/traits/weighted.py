"""Nearly unbiased moment estimates of the latent mean, variance and dispersion.

The estimates are those of docs/methods/traits.md. The gene's common dispersion p is the
precision-weighted mean of z = S / Q, iterated until it moves by under 1%. In a donor with T
molecules and m = μ̂ s, the sampling variances are

    mean         1 / (μ̄ A₁)
    variance     2 / (μ̄² A₂) + 4 p² / (μ̄ A₁)
    dispersion   2 Σ (v² m (1 + p m))² / ((1 − 1/T) (μ̂² A₂)²),  for T ≥ 2

The offset c of ln(r + c) is twice the mean's median sampling variance.
"""

import math
from collections.abc import Iterable

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.jit import borrowed, kernel, larger, subroutine
from varqtl.sparse import GeneCounts
from varqtl.stats.model.counts import read_only
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.flattening import levels, log_ratios
from varqtl.stats.traits.foreign import Foreign, foreign_curves
from varqtl.stats.traits.records import Records, pack

_FIELDS = (
    "molecules",
    "mean",
    "mean_noise",
    "mean_slope",
    "mean_bias",
    "variance",
    "variance_noise",
    "dispersion",
    "dispersion_noise",
    "dispersion_bias",
)
_T, _MEAN, _MEAN_NOISE, _SLOPE, _MEAN_BIAS, _VARIANCE, _VARIANCE_NOISE, _Z, _Z_NOISE, _Z_BIAS = (
    range(len(_FIELDS))
)
_MAX_ROUNDS = 8
# Rows of the scratch matrix: the size factors of all cells, and of those with molecules; counts.
_SIZE, _ENTRY_SIZE, _COUNT = range(3)
_LANES = 8


def from_moments(cells: Expression) -> Records:
    own = cells.counts, cells.offsets, cells.usable, cells.size_factors()
    return weighted_traits(*own, cells.foreign, cells.every_donor)


def weighted_traits(
    counts: GeneCounts,
    offsets: IntArray,
    usable: BoolArray,
    size_factors: Iterable[FloatArray],
    foreign: Foreign | None = None,
    every_donor: bool = False,
) -> Records:
    """Return the traits of each gene, given each gene's effective size factors s.

    Unit i holds cells `offsets[i]` up to `offsets[i + 1]`. Unless `usable[i]`, it has no variance
    and no dispersion, and a mean only with `every_donor`.
    """
    counted = usable | every_donor
    fields = weighted_moments(counts, offsets, counted, size_factors)
    for name in _FIELDS[_VARIANCE:]:
        fields[name][:, ~usable] = np.nan
    if foreign is not None:
        fields |= foreign_curves(foreign, fields, offsets, usable)
    fields |= _log_means(fields, counted, np.diff(offsets))
    return pack(fields)


def weighted_moments(
    counts: GeneCounts, offsets: IntArray, usable: BoolArray, size_factors: Iterable[FloatArray]
) -> dict[str, FloatArray]:
    """Return the fields (genes, units) of the traits, with the ratio r as `mean`."""
    rows = np.full((counts.n_genes, len(_FIELDS), len(usable)), np.nan)
    indptr = counts.indptr.tolist()
    cells, molecules = (read_only(each, np.int32) for each in counts[1:])
    units = read_only(offsets, np.int64), read_only(usable, np.bool_)
    scratch = np.empty((3, offsets[-1] + _LANES * len(offsets)))
    starts = np.zeros((2, len(offsets)), np.uint64)
    for gene, sizes in enumerate(size_factors):
        own, sizes = slice(indptr[gene], indptr[gene + 1]), read_only(sizes, np.float64)
        _estimate(cells[own], molecules[own], sizes, *units, scratch, starts, rows[gene])
    return {name: rows[:, index] for index, name in enumerate(_FIELDS)}


def _log_means(
    fields: dict[str, FloatArray], usable: BoolArray, n_cells: IntArray
) -> dict[str, FloatArray]:
    """Turn the ratios r into ln(r + c); find how much c flattens it, and noise lowers it."""
    ratios, totals, noise = fields["mean"], fields["molecules"], fields["mean_noise"]
    tested = np.full((2, *ratios.shape), np.nan)
    found = {"mean_level": tested[0], "mean_level_slope": tested[1]}
    if not usable.any():
        return found
    offset = 2 * np.median(noise[:, usable], axis=1, keepdims=True)
    found["mean"], found["mean_slope"] = log_ratios(ratios, totals, offset)
    per_cell = np.median((noise * n_cells)[:, usable], axis=1, keepdims=True)
    tested[:, :, usable] = levels(ratios[:, usable], noise[:, usable], totals[:, usable], offset)
    return found | {"mean_bias": np.log1p(per_cell / n_cells.clip(1) / (1 + offset) ** 2) / 2}


@kernel
def _estimate(
    cells: IntArray,
    counts: IntArray,
    sizes: FloatArray,
    offsets: IntArray,
    usable: BoolArray,
    scratch: FloatArray,
    starts: IntArray,
    out: FloatArray,
) -> None:
    """Fill `out` (fields, units) for one gene, iterating its common dispersion p.

    The units are first copied to `scratch`, and padded to whole vectors with cells of size 0.
    """
    scratch, starts, out = borrowed((scratch, starts, out))
    molecules, exposure, entry = 0.0, 0.0, 0
    for unit in range(len(usable)):
        first, last = offsets[unit], offsets[unit + 1]
        start, end = np.int64(starts[_SIZE, unit]), np.int64(starts[_ENTRY_SIZE, unit])
        size, total = 0.0, 0
        for cell in range(last - first):
            scratch[_SIZE, np.uint64(start + cell)] = s = sizes[np.uint64(first + cell)]
            size += s
        while entry < len(cells) and cells[np.uint64(entry)] < last:
            scratch[_ENTRY_SIZE, np.uint64(end)] = sizes[np.uint64(cells[np.uint64(entry)])]
            scratch[_COUNT, np.uint64(end)] = count = counts[np.uint64(entry)]
            total, entry, end = total + count, entry + 1, end + 1
        start += last - first
        for j in range(_LANES):
            scratch[_SIZE, np.uint64(start + j)] = 0.0
            scratch[_ENTRY_SIZE, np.uint64(end + j)] = scratch[_COUNT, np.uint64(end + j)] = 0.0
        starts[_SIZE, unit + 1] = (start + _LANES - 1) & -_LANES
        starts[_ENTRY_SIZE, unit + 1] = (end + _LANES - 1) & -_LANES
        out[_T, unit] = total
        if usable[unit]:
            molecules, exposure = molecules + total, exposure + size
    if molecules == 0:
        return
    common = 0.0
    for _ in range(_MAX_ROUNDS):
        weighted_sum, precision = 0.0, 0.0
        for unit in range(len(usable)):
            if not usable[unit]:
                continue
            n_cells = offsets[unit + 1] - offsets[unit]
            _estimate_unit(scratch, starts, unit, n_cells, molecules / exposure, common, out)
            if not math.isnan(out[_Z, unit]):
                weighted_sum += out[_Z, unit] / out[_Z_NOISE, unit]
                precision += 1 / out[_Z_NOISE, unit]
        updated = larger(0.0, weighted_sum / precision) if precision > 0 else 0.0
        if abs(updated - common) <= 0.01 * updated:
            break
        common = updated


@subroutine
def _estimate_unit(
    scratch: FloatArray,
    starts: IntArray,
    unit: int,
    n_cells: int,
    average: float,
    p: float,
    out: FloatArray,
) -> None:
    """Fill one unit's column. Size factors are scaled so that μ̄ = 1, which makes μ̂ the ratio r."""
    a1, a2, a3, b2, b3, b4 = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for cell in range(starts[_SIZE, unit], starts[_SIZE, unit + 1]):
        s = scratch[_SIZE, cell] * average
        v = 1 / (1 + p * s)
        sv = s * v
        a1 += sv
        a2 += sv * sv
        a3 += sv * sv * sv
        b2 += sv * sv * v * v
        b3 += sv * sv * sv * v
        b4 += sv * sv * sv * sv
    vy, v2y, pairs, v2sy, v3sy = 0.0, 0.0, 0.0, 0.0, 0.0
    for entry in range(starts[_ENTRY_SIZE, unit], starts[_ENTRY_SIZE, unit + 1]):
        s, y = scratch[_ENTRY_SIZE, entry] * average, scratch[_COUNT, entry]
        v = 1 / (1 + p * s)
        vy += v * y
        v2y += v * v * y
        pairs += v * v * y * (y - 1)
        v2sy += v * v * s * y
        v3sy += v * v * v * s * y
    mu = vy / a1
    out[_MEAN, unit] = mu
    out[_MEAN_NOISE, unit] = 1 / a1
    if n_cells < 2:
        return
    q = (vy * vy - v2y) / (a1 * a1)
    w = pairs - 2 * (mu * v2sy - v3sy / a1) + a2 * q
    variance = w / (a2 - 2 * a3 / a1 + (a2 / a1) ** 2)
    out[_VARIANCE, unit] = variance
    out[_VARIANCE_NOISE, unit] = 2 / a2 + 4 * p * p / a1
    total = out[_T, unit]
    if total >= 2:
        spread = b2 + 2 * p * mu * b3 + (p * mu) ** 2 * b4
        out[_Z, unit] = variance / q
        out[_Z_NOISE, unit] = 2 * spread / ((1 - 1 / total) * (mu * a2) ** 2)
        out[_Z_BIAS, unit] = (1 + p) ** 2 / (n_cells + p)
