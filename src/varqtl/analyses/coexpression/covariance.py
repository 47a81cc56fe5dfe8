"""Two genes' covariance in each donor (see docs/methods/coexpression.md).

A cell's weight is the gene's own times one that all partners share. So a gene's covariance with
any partner is one product of a row over the cells with the partner's sparse counts.
Arrays are (genes, donors) unless they say otherwise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from varqtl.analyses.coexpression.foreign import Sources, curves_of
from varqtl.analyses.coexpression.spec import PAIR
from varqtl.arrays import FloatArray, IntArray
from varqtl.jit import borrowed, kernel
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.library import weights_in_totals
from varqtl.stats.traits.records import Records, pack

# A partner's cells are weighted as if this were its dispersion times its mean count. That costs
# little both in genes that are all counting noise and in those that have none.
_TYPICAL_EXCESS = 0.5
_FEW = 1e-30


def shared_weights(cells: Expression) -> FloatArray:
    depths = cells.design.size_factors / cells.design.size_factors.mean()
    return depths / (1 + _TYPICAL_EXCESS * depths)


@dataclass(frozen=True)
class Profiles:
    """What some genes bring to any pair, in the `units` of a group that are scanned."""

    cells: Expression
    units: IntArray
    rates: FloatArray  # y / s, for each entry of the counts
    inverse_levels: FloatArray  # 1 / μ̂; 0 where the donor has no molecule
    odds: FloatArray  # the gene's molecules over the others in the size factors
    in_sizes: FloatArray  # what a covariance lacks, as the gene is in the other's size factor
    precisions: FloatArray  # of one cell's y / m; 0 where the donor has no molecule
    dispersions: FloatArray  # (genes,)
    sources: Sources | None

    @classmethod
    def of(
        cls, cells: Expression, units: IntArray, dispersions: FloatArray, everywhere: FloatArray
    ) -> "Profiles":
        """`everywhere` is as `Sources` has it, but in molecules."""
        (indptr, places, counts), starts = cells.counts, cells.offsets[:-1]
        rates = counts.astype(np.float32)
        for gene, sizes in enumerate(cells.size_factors()):
            own = slice(indptr[gene], indptr[gene + 1])
            rates[own] /= sizes.take(places[own])
        u = shared_weights(cells)
        rows = np.array([u, u * u, np.ones(len(u))], np.float32)
        first, second = np.add.reduceat(rows[:2], starts, axis=1, dtype=float)[:, units, None].mT
        levels, linear, squares, molecules = (
            cross(cells, values, row[:, None])[0].take(units, axis=1).astype(float)
            for values, row in zip(
                (rates, rates, rates * rates, counts), rows[[0, 1, 1, 2]], strict=True
            )
        )
        seen, n_cells = (molecules > 0) & cells.usable[units], np.diff(cells.offsets)[units]
        inverse = np.where(seen, first / np.maximum(levels, _FEW), 0)
        depths = np.add.reduceat(cells.design.size_factors, starts)[units]
        shares = molecules / depths * (cells.in_totals is not None)
        if cells.library is not None:
            weights = weights_in_totals(molecules.sum(axis=1, keepdims=True), depths.sum())
            shares *= weights * depths / np.add.reduceat(cells.library.totals, starts)[units]
        odds = shares / np.maximum(1 - shares, 1 / depths)
        spread = (squares * inverse - 2 * linear) * inverse / second + 1
        precisions = seen * molecules / (dispersions[:, None] * molecules + n_cells)
        sources = None
        if cells.foreign is not None:
            known = molecules, depths, precisions * n_cells, dispersions, everywhere
            sources = Sources.of(cells.foreign, *known)
        in_sizes = odds * spread / (1 - second / first**2 + _FEW)
        inverse, odds, in_sizes, precisions = (
            np.where(seen, each, 0).astype(np.float32)
            for each in (inverse, odds, in_sizes, precisions)
        )
        return cls(cells, units, rates, inverse, odds, in_sizes, precisions, dispersions, sources)

    def products(self, rows: FloatArray) -> FloatArray:
        """Return the products (anchors, genes, all units) with some anchors' rows (cells, any)."""
        return cross(self.cells, self.rates, rows)


@dataclass(frozen=True)
class Anchor:
    """The gene whose variants are tested, as one side of all its pairs. Arrays are by donor."""

    weights: FloatArray  # times a partner's precision, 1 / sampling variance; 0 without a value
    n_cells: IntArray
    odds: FloatArray
    in_sizes: FloatArray
    dispersion: float
    sources: Sources | None

    @classmethod
    def of(cls, gene: Profiles) -> tuple["Anchor", FloatArray]:
        """Take a single gene. Also return its row over the cells, for `Profiles.products`."""
        cells, p = gene.cells, float(gene.dispersions[0])
        starts, n_cells = cells.offsets[:-1], np.diff(cells.offsets)
        (_, places, counts), sizes = cells.counts, next(cells.size_factors())

        def total(values: np.ndarray) -> FloatArray:
            return np.add.reduceat(values, starts)

        y = np.bincount(places, counts, len(sizes))
        weights = shared_weights(cells) * sizes / (1 + p * sizes * (y.sum() / sizes.sum()))
        weights /= total(weights).repeat(n_cells)
        levels = np.maximum(total(weights * y / sizes), _FEW)
        # A donor's own mean takes this share of any product's expectation.
        weights /= np.maximum(1 - total(weights * weights), 1e-3).repeat(n_cells)
        row = weights * (y / (sizes * levels.repeat(n_cells)) - 1)
        poisson = total(weights * weights / sizes) * total(sizes) / np.maximum(total(y), 1)
        noise = (p * total(weights * weights) + poisson)[gene.units]
        precisions = np.where((gene.precisions[0] > 0) & (n_cells[gene.units] > 1), 1 / noise, 0)
        own = n_cells[gene.units], gene.odds[0], gene.in_sizes[0], p, gene.sources
        return cls(precisions, *own), row.astype(np.float32)

    def covariances(self, partners: Profiles, products: FloatArray) -> FloatArray:
        """Finish its `products` with some partners. Where a weight is 0, a value means nothing."""
        values = products.take(partners.units, axis=1)
        values *= partners.inverse_levels
        values += partners.in_sizes
        values += self.in_sizes
        # Each gene's spread was itself lowered by the other's part in its size factor.
        values *= 1 + 3 * self.odds * partners.odds
        return values

    def averages(self, partners: Profiles, values: FloatArray) -> FloatArray:
        weights = self.weights.astype(np.float32)
        total = np.maximum(partners.precisions @ weights, _FEW)
        return (partners.precisions * values) @ weights / total

    def records(
        self, partners: Profiles, values: FloatArray, rows: IntArray | Sequence[int]
    ) -> Records:
        """Return the trait of its pairs with some `rows` of the partners, given all `values`."""
        weights, name = partners.precisions[rows] * self.weights, PAIR.name
        weights[weights == 0] = np.nan
        average = self.averages(partners, values)
        spreads = (1 + self.dispersion + partners.dispersions[rows]) * average[rows]
        fields = {name: values[rows] + 0 * weights, f"{name}_noise": 1 / weights}
        fields[f"{name}_bias"] = spreads[:, None] / self.n_cells
        if self.sources and partners.sources:
            a, b = self.sources.inverses, partners.sources.inverses[rows]
            sizes = curves_of(self.sources, partners.sources, average)[..., rows, None]
            fields[f"{name}_gate"] = a + b
            for kind, own in zip(("soup", "doublets", "doublets_diluted"), sizes, strict=True):
                fields[f"{name}_{kind}"] = own[0] * a + own[1] * b + own[2] * a * b
        return pack(fields)


def cross(cells: Expression, values: np.ndarray, rows: FloatArray) -> FloatArray:
    """Sum the entries' `values` times their cells' `rows` (cells, k), as (k, genes, units)."""
    indptr, places, _ = cells.counts
    found = np.empty((rows.shape[1], len(indptr) - 1, len(cells.offsets) - 1), np.float32)
    cursors, ends = (np.array(each, np.int64) for each in (indptr[:-1], indptr[1:]))
    values, rows = (np.ascontiguousarray(each, np.float32) for each in (values, rows))
    bounds, sums = np.array(cells.offsets[1:], np.int64), np.empty(len(found), np.float32)
    _cross(cursors, ends, places, values, bounds, rows, sums, found)
    return found


@kernel
def _cross(
    cursors: IntArray,
    ends: IntArray,
    places: IntArray,
    values: FloatArray,
    bounds: IntArray,
    rows: FloatArray,
    sums: FloatArray,
    found: FloatArray,
) -> None:
    """Go through all genes in one unit before the next, so that its rows stay in the cache."""
    rows, sums = borrowed((rows, sums))
    for unit in range(len(bounds)):
        for gene in range(len(cursors)):
            first = last = np.uint64(cursors[gene])
            while last < np.uint64(ends[gene]) and places[last] < bounds[unit]:
                last += np.uint64(1)
            cursors[gene] = last
            if len(sums) == 1:
                total = np.float32(0)
                for entry in range(first, last):
                    total += values[entry] * rows[np.uint64(places[entry]), 0]
                found[0, gene, unit] = total
                continue
            for k in range(len(sums)):
                sums[k] = 0
            for entry in range(first, last):
                value, row = values[entry], rows[np.uint64(places[entry])]
                for k in range(len(sums)):
                    sums[k] += value * row[k]
            for k in range(len(sums)):
                found[k, gene, unit] = sums[k]
