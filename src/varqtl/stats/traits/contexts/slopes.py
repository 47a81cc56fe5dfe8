"""Each donor's slope of ln mean on a number that varies between its cells.

The number c is put in SDs, and rounded to 64 steps. A broken line that all donors share is fitted
into the size factors, or else donors at different places on a bent curve would seem to differ in
slope. With v and m of the weighted moments, and c centred in the donor by weights v m:

    I = Σ v m c²          slope = Σ v c (y − m) / I

A large response flattens this value, so `beta` is divided by its average derivative. A strong
response also raises the donor's rate, and that part of the rate is kept out of the weights.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.jit import kernel
from varqtl.sparse import GeneCounts
from varqtl.stats.traits.contexts.responses import (
    Fields,
    inverse_rates,
    response_noise,
    standardised,
)
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.foreign import Foreign

STEPS = 64
_KNOTS = (0, 0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 1)
_MAX_ROUNDS = 30
_ENTRIES_PER_BLOCK = 500_000
_T, _RATE, _SLOPE, _NOISE, _RESPONSE, _WEIGHT, _PER_DROPLET, _PER_TOTAL = range(8)


@dataclass(frozen=True)
class Axis:
    """A group's values of a numeric context, in SDs from their mean and rounded to fine steps."""

    steps: IntArray  # each cell's; STEPS if it has no value
    values: FloatArray  # (STEPS,)
    curves: FloatArray  # (STEPS, knots): the broken lines that the shared curve is made of
    usual: IntArray  # the steps of the knots that are not in the far tails

    @classmethod
    def of(cls, context: FloatArray, sd: float | None) -> "Axis":
        """Take the cells' values, which are not all equal; NaN where one is missing."""
        known = ~np.isnan(context)
        standard = standardised(context[known], sd)
        steps = np.full(len(context), STEPS, np.intp)
        steps[known] = np.rint((standard - standard.min()) / np.ptp(standard) * (STEPS - 1))
        tally = np.bincount(steps[known], minlength=STEPS)
        values = np.bincount(steps[known], standard, STEPS) / np.maximum(tally, 1)
        places = np.quantile(steps[known], _KNOTS, method="nearest").astype(int)
        knots = values[np.unique(places)]
        curves = np.column_stack([np.interp(values, knots, hat) for hat in np.eye(len(knots))])
        return cls(steps, values, curves, places[2:-2])


def slope_traits(cells: Expression, axis: Axis, foreign: Foreign | None) -> Fields:
    """Return each unit's slope, less the one that all share, as the trait `mean` (genes, units)."""
    offsets, usable, context = cells.offsets, cells.usable, np.append(axis.values, 0)[axis.steps]
    parts, floors = [], []
    for block, sizes in _blocks(cells):
        tables = np.zeros((block.n_genes, len(usable), STEPS + 1))
        by_unit, by_step = np.zeros(tables.shape[:2]), np.zeros((block.n_genes, STEPS + 1))
        _tabulate(*block, sizes, offsets, usable, axis.steps, tables, by_unit, by_step)
        curves = np.zeros_like(by_step)
        curves[:, :-1] = shared_curves(tables[:, :, :-1], by_unit, by_step[:, :-1], axis.curves)
        out, totals = np.full((block.n_genes, 8, len(usable)), np.nan), cells.design.size_factors
        for gene, means in enumerate(sizes):
            means *= curves[gene].take(axis.steps)
            _, own, counts = block.gene(gene)
            entries = own, counts, np.searchsorted(own, offsets), means, offsets, usable
            _slopes(*entries, _dispersion(*entries), context, totals, out[gene])
        parts.append(out)
        floors.append(curves[:, axis.usual].min(axis=1))
    molecules, rates, slopes, noise, response, weights, *soups = np.vstack(parts).swapaxes(0, 1)
    share = np.minimum(np.nansum(weights, axis=1) / molecules.sum(axis=1), 1)[:, None]
    fields = {
        "molecules": molecules,
        "mean": slopes,
        "mean_noise": response_noise(slopes, noise, rates, share),
        "mean_slope": response,
    }
    if foreign is None:
        return fields
    # There cannot be more soup than there is expression, anywhere along the context.
    soup = np.minimum(foreign.share * foreign.moments[0], np.concatenate(floors))[:, None]
    soup = soup * inverse_rates(rates, 1 / weights)
    return fields | {
        "mean_gate": np.log(rates),
        "mean_soup": soup * soups[0] * foreign.depth,
        "mean_doublets": soup * soups[1],
    }


def _blocks(cells: Expression) -> Iterator[tuple[GeneCounts, FloatArray]]:
    """Yield a few genes at a time, with their size factors (genes, cells)."""
    step = max(1, _ENTRIES_PER_BLOCK // (cells.offsets[-1] + STEPS * len(cells.usable)))
    counts, sizes = cells.counts, cells.size_factors()
    for first in range(0, counts.n_genes, step):
        indptr = counts.indptr[first : first + step + 1]
        own = slice(indptr[0], indptr[-1])
        block = GeneCounts(indptr - indptr[0], counts.cells[own], counts.counts[own])
        yield block, np.array(list(itertools.islice(sizes, step)))


def shared_curves(
    exposures: FloatArray, by_unit: FloatArray, by_step: FloatArray, basis: FloatArray
) -> FloatArray:
    """Return each gene's molecules per size factor at each step, in a donor of average rate.

    This is a Poisson fit of unit × curve, by Newton's method with the units profiled out. It takes
    sums of size factors (genes, units, steps), and of molecules by unit and by step.
    """
    # A slight penalty on changes between knots keeps a stretch without molecules finite.
    changes = np.diff(np.eye(basis.shape[1]), axis=0)
    penalty = 0.1 * changes.T @ changes + 1e-6 * np.eye(basis.shape[1])
    seen, offered = by_step @ basis, exposures.sum(axis=1) @ basis
    offered *= seen.sum(axis=1, keepdims=True) / offered.sum(axis=1, keepdims=True)
    heights = np.log((seen + 1) / (np.nan_to_num(offered) + 1))
    moving = np.ones(len(exposures), bool)
    for _ in range(_MAX_ROUNDS):
        curves = np.exp(heights @ basis.T)
        parts = exposures @ (curves[:, :, None] * basis)
        expected = np.maximum(parts.sum(axis=2), 1e-300)
        rates = by_unit / expected
        fitted = (rates[:, None, :] @ exposures)[:, 0] * curves
        shares = parts / expected[:, :, None]
        information = (basis.T * fitted[:, None, :]) @ basis
        information -= (shares.mT * by_unit[:, None, :]) @ shares
        gradient = (by_step - fitted) @ basis - heights @ penalty
        step = np.linalg.solve(information + penalty, gradient[:, :, None])[:, :, 0]
        longest = np.abs(step).max(axis=1)
        heights += step * (moving / np.maximum(longest, 1))[:, None]
        moving &= longest > 0.1
        if not moving.any():
            break
    curves = np.exp(heights @ basis.T)
    total = np.maximum((exposures.sum(axis=1) * curves).sum(axis=1), 1e-300)
    return curves * (by_unit.sum(axis=1) / total)[:, None]


@kernel
def _tabulate(
    indptr: IntArray,
    cells: IntArray,
    counts: IntArray,
    sizes: FloatArray,
    offsets: IntArray,
    usable: BoolArray,
    steps: IntArray,
    tables: FloatArray,
    by_unit: FloatArray,
    by_step: FloatArray,
) -> None:
    for gene in range(len(sizes)):
        entry = indptr[gene]
        for unit in range(len(usable)):
            first, last = offsets[unit], offsets[unit + 1]
            if usable[unit]:
                for cell in range(np.uint64(first), np.uint64(last)):
                    tables[gene, unit, np.uint64(steps[cell])] += sizes[gene, cell]
            while entry < indptr[gene + 1] and cells[entry] < last:
                if usable[unit] and steps[cells[entry]] < STEPS:
                    by_unit[gene, unit] += counts[entry]
                    by_step[gene, steps[cells[entry]]] += counts[entry]
                entry += 1


@kernel
def _slopes(
    cells: IntArray,
    counts: IntArray,
    bounds: IntArray,
    means: FloatArray,
    offsets: IntArray,
    usable: BoolArray,
    p: float,
    context: FloatArray,
    totals: FloatArray,
    out: FloatArray,
) -> None:
    """Fill one gene's `out` (fields, units). Its expected counts are 0 in cells with no context."""
    for unit in range(len(usable)):
        total, vy, vyc, vyc2, v2y = 0.0, 0.0, 0.0, 0.0, 0.0
        for entry in range(np.uint64(bounds[unit]), np.uint64(bounds[unit + 1])):
            m, c = means[cells[entry]], context[cells[entry]]
            y, v = counts[entry] * (m > 0) * usable[unit], 1 / (1 + p * m)
            total += y
            vy += v * y
            vyc += v * y * c
            vyc2 += v * y * c * c
            v2y += v * v * y
        out[_T, unit] = total
        if total == 0:
            continue
        a, ac, ac2, flat, flat_c, deep, deep_c = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for cell in range(np.uint64(offsets[unit]), np.uint64(offsets[unit + 1])):
            m, c = means[cell], context[cell]
            v = (m > 0) / (1 + p * m)
            a += v * m
            ac += v * m * c
            ac2 += v * m * c * c
            flat += v
            flat_c += v * c
            deep += v * totals[cell]
            deep_c += v * totals[cell] * c
        centre = ac / a
        spread = ac2 / a - centre * centre
        if spread < 1e-6:
            continue
        out[_RATE, unit] = vy / a
        out[_WEIGHT, unit] = a
        out[_SLOPE, unit] = (vyc / vy - centre) / spread
        out[_NOISE, unit] = 1 / (a * spread)
        among_molecules = (vyc2 * vy - vyc * vyc) / (vy * vy - v2y) if total > 1 else spread
        out[_RESPONSE, unit] = among_molecules / spread
        # What one foreign molecule adds to the slope, in each droplet or per molecule there.
        out[_PER_DROPLET, unit] = (flat_c - centre * flat) / (a * spread)
        out[_PER_TOTAL, unit] = (deep_c - centre * deep) / (a * spread)


@kernel
def _dispersion(
    cells: IntArray,
    counts: IntArray,
    bounds: IntArray,
    means: FloatArray,
    offsets: IntArray,
    usable: BoolArray,
) -> float:
    """Return the common dispersion around the curve, from pairs of molecules in the same cell."""
    pairs, by_chance = 0.0, 0.0
    for unit in range(len(usable)):
        if not usable[unit] or bounds[unit] == bounds[unit + 1]:
            continue
        a1, a2, vy, v2y = 0.0, 0.0, 0.0, 0.0
        for cell in range(np.uint64(offsets[unit]), np.uint64(offsets[unit + 1])):
            weighted = means[cell] / (1 + means[cell])
            a1 += weighted
            a2 += weighted * weighted
        for entry in range(np.uint64(bounds[unit]), np.uint64(bounds[unit + 1])):
            m = means[cells[entry]]
            y, v = counts[entry] * (m > 0), 1 / (1 + m)
            vy += v * y
            v2y += v * v * y
            pairs += v * v * y * (y - 1)
        if a1 > 0:
            by_chance += a2 * (vy * vy - v2y) / (a1 * a1)
    return pairs / by_chance - 1 if pairs > by_chance > 0 else 0.0
