"""Some genes' counts, split by donor."""

from typing import NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, IntArray
from varqtl.jit import compact_kernel
from varqtl.model.strata import read_only


class Counts(NamedTuple):
    """Donor i has the molecules of gene g at bounds[g, i]:bounds[g, i + 1]."""

    bounds: IntArray
    cells: IntArray
    counts: IntArray
    molecules: IntArray  # (genes, donors)
    active: BoolArray  # (genes, donors): has enough cells, and a molecule

    def select(self, genes: slice | IntArray) -> "Counts":
        return Counts(
            self.bounds[genes], self.cells, self.counts, self.molecules[genes], self.active[genes]
        )


def split_counts(
    offsets: IntArray, fitted: BoolArray, indptr: IntArray, cells: IntArray, counts: IntArray
) -> Counts:
    """Find each donor's entries and molecules. The kernels check no index, so this does."""
    indptr = read_only(indptr, np.int64)
    if indptr[0] < 0 or (np.diff(indptr) < 0).any() or indptr[-1] > min(len(cells), len(counts)):
        raise ValueError("indptr must rise and stay within cells and counts")
    # An unsigned index costs no test for a negative one.
    cells, counts = read_only(cells, np.int32).view(np.uint32), read_only(counts, np.int32)
    bounds = np.empty((len(indptr) - 1, len(offsets)), np.int64)
    molecules = np.empty((len(indptr) - 1, len(offsets) - 1), np.int64)
    if not _split(offsets, indptr, cells, counts, bounds, molecules):
        raise ValueError("a gene's cells must ascend within the group, with counts above 0")
    return Counts(bounds, cells, counts, molecules, fitted & (molecules > 0))


@compact_kernel
def _split(
    offsets: IntArray,
    indptr: IntArray,
    cells: IntArray,
    counts: IntArray,
    bounds: IntArray,
    molecules: IntArray,
) -> bool:
    """Fill `bounds` and `molecules`; return whether the entries are valid."""
    valid = True
    for gene in range(len(bounds)):
        entry, end, previous = indptr[gene], indptr[gene + 1], -1
        bounds[gene, 0] = entry
        for i in range(len(offsets) - 1):
            total, limit = 0, offsets[i + 1]
            while entry < end and cells[np.uint64(entry)] < limit:
                cell, count = cells[np.uint64(entry)], counts[np.uint64(entry)]
                valid &= (cell > previous) & (count > 0)
                previous = cell
                total += count
                entry += 1
            bounds[gene, i + 1], molecules[gene, i] = entry, total
        valid &= entry == end
    return valid
