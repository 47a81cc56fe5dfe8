"""Nearly unbiased moment estimates of the latent mean, variance and dispersion.

The formulas are the equations "Weighted moments" and "Weighted traits" in docs/model.md.
"""

from collections.abc import Iterable

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.jit import kernel
from varqtl.sparse import GeneCounts
from varqtl.traits.expression import Expression
from varqtl.traits.foreign import Foreign, foreign_curves
from varqtl.traits.records import Records, pack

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


def from_moments(cells: Expression) -> Records:
    sizes = cells.size_factors()
    return weighted_traits(cells.counts, cells.offsets, cells.usable, sizes, cells.foreign)


def weighted_traits(
    counts: GeneCounts,
    offsets: IntArray,
    usable: BoolArray,
    size_factors: Iterable[FloatArray],
    foreign: Foreign | None = None,
) -> Records:
    """Return the traits of each gene, given each gene's effective size factors s.

    Unit i holds cells `offsets[i]` up to `offsets[i + 1]`, and is left out unless `usable[i]`.
    """
    fields = weighted_moments(counts, offsets, usable, size_factors)
    if foreign is not None:
        fields |= foreign_curves(foreign, fields, offsets, usable)
    if usable.any():
        fields |= _log_means(fields, usable, np.diff(offsets))
    return pack(fields)


def weighted_moments(
    counts: GeneCounts, offsets: IntArray, usable: BoolArray, size_factors: Iterable[FloatArray]
) -> dict[str, FloatArray]:
    """Return the fields (genes, units) of the traits, with the ratio r as `mean`."""
    rows = np.full((counts.n_genes, len(_FIELDS), len(usable)), np.nan)
    for gene, sizes in enumerate(size_factors):
        _, cells, molecules = counts.gene(gene)
        bounds = np.searchsorted(cells, offsets)
        _estimate(cells, molecules, bounds, sizes, offsets, usable, rows[gene])
    return {name: rows[:, index] for index, name in enumerate(_FIELDS)}


def _log_means(
    fields: dict[str, FloatArray], usable: BoolArray, n_cells: IntArray
) -> dict[str, FloatArray]:
    """Turn the ratios r into ln(r + c); find how much c flattens it, and noise lowers it."""
    ratios, totals, noise = fields["mean"], fields["molecules"], fields["mean_noise"]
    offset = 2 * np.median(noise[:, usable], axis=1, keepdims=True)
    values = np.log(ratios + offset)
    slopes = totals * (values - np.log(ratios * (1 - 1 / np.maximum(totals, 1)) + offset))
    per_cell = np.median((noise * n_cells)[:, usable], axis=1, keepdims=True)
    biases = np.log1p(per_cell / n_cells / (1 + offset) ** 2) / 2
    return {"mean": values, "mean_slope": slopes, "mean_bias": biases}


@kernel
def _estimate(
    cells: IntArray,
    counts: IntArray,
    bounds: IntArray,
    sizes: FloatArray,
    offsets: IntArray,
    usable: BoolArray,
    out: FloatArray,
) -> None:
    """Fill `out` (fields, units) for one gene, iterating its common dispersion p."""
    molecules, exposure = 0.0, 0.0
    for unit in range(len(usable)):
        total = 0.0
        for entry in range(bounds[unit], bounds[unit + 1]):
            total += counts[entry]
        out[_T, unit] = total
        if usable[unit]:
            molecules += total
            for size in sizes[offsets[unit] : offsets[unit + 1]]:
                exposure += size
    if molecules == 0:
        return
    common = 0.0
    for _ in range(_MAX_ROUNDS):
        weighted_sum, precision = 0.0, 0.0
        for unit in range(len(usable)):
            if not usable[unit]:
                continue
            own, entries = (
                sizes[offsets[unit] : offsets[unit + 1]],
                slice(bounds[unit], bounds[unit + 1]),
            )
            _estimate_unit(
                cells[entries], counts[entries], sizes, own, molecules / exposure, common, out, unit
            )
            if not np.isnan(out[_Z, unit]):
                weighted_sum += out[_Z, unit] / out[_Z_NOISE, unit]
                precision += 1 / out[_Z_NOISE, unit]
        updated = max(0.0, weighted_sum / precision) if precision > 0 else 0.0
        if abs(updated - common) <= 0.01 * updated:
            break
        common = updated


@kernel
def _estimate_unit(
    cells: IntArray,
    counts: IntArray,
    sizes: FloatArray,
    own_sizes: FloatArray,
    average: float,
    p: float,
    out: FloatArray,
    unit: int,
) -> None:
    """Fill one unit's column. Size factors are scaled so that μ̄ = 1, which makes μ̂ the ratio r."""
    a1, a2, a3, b2, b3, b4 = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for cell in range(len(own_sizes)):
        s = own_sizes[cell] * average
        v = 1 / (1 + p * s)
        sv = s * v
        a1 += sv
        a2 += sv * sv
        a3 += sv * sv * sv
        b2 += (sv * v) ** 2
        b3 += sv * sv * sv * v
        b4 += (sv * sv) ** 2
    vy, v2y, pairs, v2sy, v3sy = 0.0, 0.0, 0.0, 0.0, 0.0
    for entry in range(len(cells)):
        s, y = sizes[cells[entry]] * average, float(counts[entry])
        v = 1 / (1 + p * s)
        vy += v * y
        v2y += v * v * y
        pairs += v * v * y * (y - 1)
        v2sy += v * v * s * y
        v3sy += v * v * v * s * y
    mu = vy / a1
    out[_MEAN, unit] = mu
    out[_MEAN_NOISE, unit] = 1 / a1
    if len(own_sizes) < 2:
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
        out[_Z_BIAS, unit] = (1 + p) ** 2 / (len(own_sizes) + p)
