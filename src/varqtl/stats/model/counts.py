"""Some genes' counts by donor, and the strata: a donor's cells that share their confounders."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.jit import kernel

# Rows of `Strata.moments`, after the sums of the size factors' powers 0 to 3.
LEAST, GREATEST = 4, 5
# A donor's cells are also split by size into about this many strata, for the nodes' accuracy.
_FEWEST = 4


class Strata(NamedTuple):
    """Donor i has the cells offsets[i]:offsets[i + 1], in the strata first[i]:first[i + 1]."""

    offsets: IntArray
    sizes: FloatArray
    first: IntArray
    labels: IntArray  # per cell: its stratum
    moments: FloatArray  # (6, strata)


def read_only(values: Any, dtype: DTypeLike) -> np.ndarray:
    """Return a contiguous read-only view, so that every caller meets one compiled signature."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def label_cells(offsets: IntArray, sizes: FloatArray, codes: list[IntArray]) -> IntArray:
    """Number the sets of cells that have one donor, the same `codes` and like sizes."""
    starts, donors = offsets[:-1], np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    labels: IntArray = donors
    for code in codes:
        labels = _refined(labels, code)
    n_sets = np.maximum.reduceat(labels, starts) - np.minimum.reduceat(labels, starts) + 1
    logs = np.log(sizes)
    logs -= np.minimum.reduceat(logs, starts)[donors]
    widths = (np.maximum.reduceat(logs, starts) + 1e-6) / np.ceil(_FEWEST / n_sets)
    return _refined(labels, (logs / widths[donors]).astype(np.int64))


def _refined(labels: IntArray, codes: IntArray) -> IntArray:
    return np.unique(labels * (int(codes.max(initial=0)) + 1) + codes, return_inverse=True)[1]


def make_strata(offsets: IntArray, sizes: FloatArray, labels: IntArray) -> Strata:
    """Take labels that are numbered donor by donor, without gaps."""
    first = np.append(np.minimum.reduceat(labels, offsets[:-1]), labels.max(initial=-1) + 1)
    moments = np.zeros((6, first[-1]))
    for power in range(4):
        moments[power] = np.bincount(labels, sizes**power)
    moments[LEAST] = np.inf
    np.minimum.at(moments[LEAST], labels, sizes)
    np.maximum.at(moments[GREATEST], labels, sizes)
    return Strata(offsets, sizes, first, labels.astype(np.uint32), moments)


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


@kernel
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
