"""The most that ambient RNA and doublets could make of a covariance, if only the means differed.

With q = 1 / r for a donor's relative mean, each course is a sum of terms in the gene's q, the
partner's q, and their product.
"""

from dataclasses import dataclass

import numpy as np

from varqtl.arrays import FloatArray
from varqtl.stats.traits.foreign import Foreign, average, shares_in, steadied

_TINY = 1e-12


@dataclass(frozen=True)
class Sources:
    """What other cells hold of some genes, in units of each one's average in the tested group."""

    inverses: FloatArray  # (genes, donors): q
    # (genes, units of all groups): the rate, times the root of the unit's share of all molecules.
    everywhere: FloatArray
    pooled: FloatArray  # (genes,), as are the rest: the rate over all cells, F
    floors: FloatArray  # the part of the gene that may be ambient RNA
    own: FloatArray  # the average part that is not
    doublets: FloatArray  # the share of second cells, as the weights see it
    of_doublets: float  # the most of the foreign RNA that is in second cells

    @classmethod
    def of(
        cls,
        foreign: Foreign,
        molecules: FloatArray,
        depths: FloatArray,
        weights: FloatArray,
        dispersions: FloatArray,
        everywhere: FloatArray,
    ) -> "Sources":
        """Take each donor's molecules, sum of size factors, and precision of the mean."""
        rate = np.maximum(molecules.sum(axis=1, keepdims=True), 1) / depths.sum()
        f, p = foreign.moments[0, :, None] / rate, dispersions[:, None]
        m = np.maximum(foreign.moments[1, :, None] / rate**2, f * f)
        noise = 1 / (rate * depths)
        # A donor's weight goes by its molecules of each gene, which favours totals high by 1.
        r, step = steadied(molecules * noise, noise, molecules, 1)
        q = (1 - step) / r
        loose, second = shares_in(foreign, rate, foreign.sizes, p)
        floors = np.minimum(loose * f, np.quantile(r, 0.1, axis=1, keepdims=True))
        own = np.maximum(1 - floors * average(q, weights), 0.05)
        # Second cells cannot have brought more dispersion than there is.
        brought = average(m / r**2 * (1 - 2 * step) - 2 * f * q + 1, weights)
        second = np.minimum(second, p / np.maximum(brought, _TINY))
        share = 1.0 if foreign.doublets is None else foreign.doublets / foreign.share
        q, everywhere = q.astype(np.float32), (everywhere / rate).astype(np.float32)
        return cls(q, everywhere, f[:, 0], floors[:, 0], own[:, 0], second[:, 0], share)


def curves_of(gene: Sources, partners: Sources, covariances: FloatArray) -> FloatArray:
    """Return the sizes (3 courses, 3 terms, partners), given the pairs' average covariances."""
    a, b = np.broadcast_arrays(gene.floors, partners.floors)
    soup = np.array([-a, -b, a * b]) * covariances / (gene.own * partners.own)
    moments = partners.everywhere @ gene.everywhere[0] * (1 + np.clip(covariances, -1, 1))
    terms = np.array(np.broadcast_arrays(-gene.pooled, -partners.pooled, moments))
    doublets = terms * np.minimum(gene.doublets, partners.doublets)
    return np.array([soup, doublets, doublets + gene.of_doublets * soup])
