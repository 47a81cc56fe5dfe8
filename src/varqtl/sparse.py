"""Sparse counts, held gene by gene."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from varqtl.arrays import BoolArray, IntArray
from varqtl.jit import kernel


class GeneCounts(NamedTuple):
    """Gene g has `counts[indptr[g]:indptr[g + 1]]` molecules in the same slice of `cells`."""

    indptr: IntArray
    cells: IntArray
    counts: IntArray

    @classmethod
    def from_matrix(cls, matrix: IntArray | scipy.sparse.sparray) -> "GeneCounts":
        """Take a cells × genes matrix."""
        columns = scipy.sparse.csc_array(matrix)
        return cls(
            columns.indptr.astype(np.int64),
            columns.indices.astype(np.int32, copy=False),
            columns.data.astype(np.int32, copy=False),
        )

    @property
    def n_genes(self) -> int:
        return len(self.indptr) - 1

    def gene(self, index: int) -> "GeneCounts":
        """Return one gene alone."""
        start, stop = self.indptr[index : index + 2]
        indptr = np.array([0, stop - start], dtype=np.int64)
        return GeneCounts(indptr, self.cells[start:stop], self.counts[start:stop])

    def between(self, start: int, stop: int) -> "GeneCounts":
        """Return the cells from `start` up to `stop`, numbered from 0."""
        edges = np.empty((self.n_genes, 2), np.int64)
        _find_edges(self.indptr, self.cells, np.array([start, stop]), edges)
        found = self._runs(edges)
        found.cells[:] -= start
        return found

    def take(self, genes: IntArray) -> "GeneCounts":
        return self._runs(np.column_stack([self.indptr[genes], self.indptr[genes + 1]]))

    def _runs(self, edges: IntArray) -> "GeneCounts":
        indptr = np.append(0, np.cumsum(edges[:, 1] - edges[:, 0]))
        cells, counts = (np.empty(indptr[-1], np.int32) for _ in range(2))
        _copy_runs(self.cells, edges, cells)
        _copy_runs(self.counts, edges, counts)
        return GeneCounts(indptr, cells, counts)

    def among(self, inside: BoolArray) -> "GeneCounts":
        """Return the cells that are `inside`, numbered from 0."""
        numbers = np.where(inside, np.cumsum(inside, dtype=np.int32) - 1, -1)
        indptr, entries = np.zeros_like(self.indptr), np.empty((2, len(self.cells)), np.int32)
        _renumber(*self, numbers, indptr, entries)
        return GeneCounts(indptr, *entries[:, : indptr[-1]])

    def with_counts(self, counts: IntArray) -> "GeneCounts":
        """Return the same entries with other counts, less those that are now zero."""
        kept = np.flatnonzero(counts)
        indptr = np.searchsorted(kept, self.indptr).astype(np.int64)
        return GeneCounts(indptr, self.cells[kept], counts[kept].astype(np.int32))


def merge(blocks: list[GeneCounts], rank: IntArray, n_cells: int) -> GeneCounts:
    """Join blocks that hold the same genes, moving cell j to `rank[j]`, or out if that is −1."""
    offsets = np.cumsum([0] + [len(block.cells) for block in blocks[:-1]])
    bounds = np.stack([block.indptr for block in blocks]) + offsets[:, None]
    cells = np.concatenate([block.cells for block in blocks])
    counts = np.concatenate([block.counts for block in blocks])
    indptr = np.zeros(bounds.shape[1], np.int64)
    new_cells, new_counts = (np.empty(len(cells) + 1, np.int32) for _ in range(2))
    dense = np.zeros(n_cells + 1, np.int32)
    _merge(bounds, cells, counts, rank, dense, indptr, new_cells, new_counts)
    return GeneCounts(indptr, new_cells[: indptr[-1]], new_counts[: indptr[-1]])


@kernel
def _find_edges(indptr: IntArray, cells: IntArray, limits: IntArray, edges: IntArray) -> None:
    """Fill `edges` (genes, limits) with the first entry whose cell is not below the limit."""
    for gene in range(len(edges)):
        for k in range(len(limits)):
            low, high = indptr[gene], indptr[gene + 1]
            while low < high:
                middle = (low + high) >> 1
                if cells[middle] < limits[k]:
                    low = middle + 1
                else:
                    high = middle
            edges[gene, k] = low


@kernel
def _copy_runs(source: IntArray, edges: IntArray, out: IntArray) -> None:
    end = 0
    for gene in range(len(edges)):
        for entry in range(edges[gene, 0], edges[gene, 1]):
            out[np.uint64(end)] = source[np.uint64(entry)]
            end += 1


@kernel
def _renumber(
    bounds: IntArray,
    cells: IntArray,
    counts: IntArray,
    numbers: IntArray,
    indptr: IntArray,
    out: IntArray,
) -> None:
    """Fill `out` with the cells' new numbers and their counts, less those whose number is −1."""
    end = np.uint64(0)
    for gene in range(len(indptr) - 1):
        for entry in range(np.uint64(bounds[gene]), np.uint64(bounds[gene + 1])):
            out[0, end] = number = numbers[np.uint64(cells[entry])]
            out[1, end] = counts[entry]
            end += np.uint64(number >= 0)
        indptr[gene + 1] = end


@kernel
def _merge(
    bounds: IntArray,
    cells: IntArray,
    counts: IntArray,
    rank: IntArray,
    dense: IntArray,
    indptr: IntArray,
    new_cells: IntArray,
    new_counts: IntArray,
) -> None:
    # Going through one dense gene sorts its cells and adds up repeated entries. The spare last
    # slot takes the cells of rank −1.
    end = 0
    for gene in range(len(indptr) - 1):
        for block in range(len(bounds)):
            for entry in range(bounds[block, gene], bounds[block, gene + 1]):
                dense[rank[cells[entry]]] += counts[entry]
        for cell in range(len(dense) - 1):
            new_cells[end] = cell
            new_counts[end] = dense[cell]
            end += dense[cell] != 0
            dense[cell] = 0
        indptr[gene + 1] = end
