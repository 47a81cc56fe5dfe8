"""What traits are made from: some genes' counts in the cells of one group."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from varqtl import interrupts
from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.sparse import GeneCounts
from varqtl.stats.model import Design
from varqtl.stats.traits.foreign import Foreign
from varqtl.stats.traits.library import Library, weights_in_totals
from varqtl.stats.traits.thinning import thin

_LEAST_EFFECT = 0.2


@dataclass(frozen=True)
class Expression:
    counts: GeneCounts
    design: Design
    usable: BoolArray  # which units have enough cells
    betas: FloatArray  # (genes, terms): the fitted effects of the confounders
    model: str
    # The molecules that the size factors count among a cell's total; None if they are no totals.
    in_totals: GeneCounts | None
    foreign: Foreign | None = None
    library: Library | None = None
    factors: FloatArray | None = None  # by cell: what else is known to multiply every gene's mean
    every_donor: bool = False  # whether the units that are not `usable` get a mean too

    @property
    def offsets(self) -> IntArray:
        """Unit i holds cells `offsets[i]` up to `offsets[i + 1]`."""
        return self.design.offsets

    def size_factors(self) -> Iterator[FloatArray]:
        """Yield s = R exp(x'β) of the cells for each gene, with that gene left out of R."""
        doubtful = ~self.usable & self.every_donor & self.design.identified.any()
        few = np.flatnonzero(np.repeat(doubtful, np.diff(self.offsets)))
        for row, beta in enumerate(self.betas):
            interrupts.check()
            sizes = self.design.effective_size_factors(beta).copy()
            if len(few):
                # They had no part in the fit, to which a batch may have seemed to lack the gene.
                least = _LEAST_EFFECT * sizes.sum() / self.design.size_factors.sum()
                sizes[few] = np.maximum(sizes[few], least * self.design.size_factors[few])
            if self.in_totals is not None:
                _, cells, molecules = self.in_totals.gene(row)
                totals, counted = self.design.size_factors[cells], molecules * 1.0
                if self.library is not None:
                    sizes *= self.library.factors
                    weight = weights_in_totals(molecules.sum(), self.design.size_factors.sum())
                    counted *= weight * totals / self.library.totals[cells]
                sizes[cells] *= np.maximum(totals - counted, 1) / totals
            yield sizes if self.factors is None else sizes * self.factors

    def exposures(self) -> FloatArray:
        """Return the sums of the size factors, (genes, units)."""
        return np.array([np.add.reduceat(each, self.offsets[:-1]) for each in self.size_factors()])

    def thinned(self, units: IntArray, keep: FloatArray, rng: np.random.Generator) -> "Expression":
        """Keep each molecule of some units with their probability. Size factors stay the same."""
        everyone = np.ones(len(self.usable))
        everyone[units] = keep
        return dataclasses.replace(self, counts=thin(self.counts, self.offsets, everyone, rng))
