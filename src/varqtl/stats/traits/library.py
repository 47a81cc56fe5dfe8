"""Keep a group's most abundant genes from moving all others through the cells' totals.

An eQTL of 0.5 in a gene that is a tenth of the library lowers every other gene's part by 0.05 an
allele. So no gene counts for more than `LARGEST_SHARE` of the totals.
"""

from typing import NamedTuple

import numpy as np

from varqtl.arrays import FloatArray
from varqtl.stats.model import Design, fit_genes

LARGEST_SHARE = 0.005


def weights_in_totals(molecules: np.ndarray | float, library: float) -> FloatArray:
    """Return what a molecule counts for, if its gene has so many of a group's `library`."""
    return np.minimum(LARGEST_SHARE * library / np.maximum(molecules, 1), 1)


class Library(NamedTuple):
    """By cell: its total with the abundant genes capped, and what that does to its size factor."""

    totals: FloatArray
    factors: FloatArray

    @classmethod
    def of(cls, design: Design, totals: FloatArray) -> "Library":
        """Leave out what the confounders do to the totals, as each gene's β has that already."""
        sizes = expected = design.size_factors
        if design.identified.any():
            counts, n = np.ceil(totals).astype(np.int32), len(totals)
            entries = np.array([0, n]), np.arange(n, dtype=np.int32), counts
            (beta,) = fit_genes(design, *entries, model="nb").beta
            expected = design.effective_size_factors(beta)
        factors = totals / expected
        return cls(totals, factors * sizes.sum() / (factors @ sizes))
