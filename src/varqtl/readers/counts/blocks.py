"""Count matrices in any layout, cut into blocks that are checked to hold raw counts."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from varqtl.arrays import IntArray
from varqtl.errors import InputError

MAX_COUNT = 2**31 - 1
_SAMPLE_PLACES = 8
_SAMPLE_VALUES = 4096

Sparse: TypeAlias = sparse.csr_array | sparse.csc_array
# A part of a matrix: its first cell, its first gene, and its counts as cells × genes.
Part = tuple[int, int, Sparse]


class Matrix(Protocol):
    @property
    def shape(self) -> tuple[int, int]:
        """Cells and genes."""

    @property
    def n_entries(self) -> int: ...

    def sample(self) -> np.ndarray:
        """Return some of the stored values, quickly."""

    def parts(self, max_entries: int) -> list[Callable[[], Part]]: ...


@dataclass(frozen=True)
class Embedding:
    """An array (cells, columns) that is not read until it is opened."""

    width: int
    open: Callable[[], AbstractContextManager[Any]]


@dataclass
class Pool:
    """One source of counts. `genes` has gene_id, symbol and feature_type for every column."""

    name: str
    files: list[Path]
    cells: pd.DataFrame
    genes: pd.DataFrame
    matrix: Matrix
    notes: list[str] = field(default_factory=list)
    embeddings: dict[str, Embedding] = field(default_factory=dict)


class NotCountsError(Exception):
    """Values that cannot be raw counts. The caller knows the file, and words the message."""


def fault_of(values: np.ndarray) -> str | None:
    """Say why values are not raw counts, if they are not."""
    if values.dtype.kind not in "biuf":
        return "values that are not numbers"
    if values.size == 0:
        return None
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        return "NaN or infinite values"
    if low < 0:
        return f"negative values, such as {low:g}"
    if high > MAX_COUNT:
        return f"values above the limit of {MAX_COUNT:,}"
    if values.dtype.kind == "f" and (fractional := values != np.rint(values)).any():
        return f"fractions, such as {values[fractional][0]:.7g}, as normalised data do"
    return None


def not_counts(name: str, fault: str, remedy: str = "") -> InputError:
    remedy = remedy or "Give the counts as they were before normalisation."
    return InputError(f"{name}: the values are not raw counts: there are {fault}. {remedy}")


def _as_counts(values: np.ndarray) -> IntArray:
    if fault := fault_of(values):
        raise NotCountsError(fault)
    return values.astype(np.int32, copy=False)


def _cuts(ends: IntArray, max_entries: int) -> Iterable[tuple[int, int]]:
    """Cut lines into runs of at most `max_entries`, given the entries before each line."""
    cuts = [0]
    while cuts[-1] < len(ends) - 1:
        limit = int(ends[cuts[-1]]) + min(max_entries, MAX_COUNT)
        cuts.append(max(int(np.searchsorted(ends, limit, "right")) - 1, cuts[-1] + 1))
    return pairwise(cuts)


@dataclass
class CompressedMatrix:
    """CSR or CSC. `open` gives a mapping with the arrays "data" and "indices", and closes it."""

    open: Callable[[], AbstractContextManager[Any]]
    shape: tuple[int, int]
    indptr: IntArray
    by_cell: bool

    def __post_init__(self) -> None:
        self.indptr = indptr = np.asarray(self.indptr, np.int64)
        with self.open() as arrays:
            stored = min(arrays["data"].shape[0], arrays["indices"].shape[0])
        n_lines = self.shape[0 if self.by_cell else 1]
        if len(indptr) != n_lines + 1 or indptr[0] or indptr[-1] > stored:
            raise ValueError("the sparse matrix does not fit its shape")
        if (np.diff(indptr) < 0).any():
            raise ValueError("the offsets of the sparse matrix are out of order")

    @property
    def n_entries(self) -> int:
        return int(self.indptr[-1])

    def sample(self) -> np.ndarray:
        n = self.n_entries
        starts = range(0, max(n, 1), max(n // _SAMPLE_PLACES, _SAMPLE_VALUES))
        with self.open() as arrays:
            data = arrays["data"]
            return np.concatenate([data[i : min(i + _SAMPLE_VALUES, n)] for i in starts])

    def parts(self, max_entries: int) -> list[Callable[[], Part]]:
        return [partial(self.read, *cut) for cut in _cuts(self.indptr, max_entries)]

    def read(self, start: int, stop: int) -> Part:
        entries = slice(int(self.indptr[start]), int(self.indptr[stop]))
        with self.open() as arrays:
            data, indices = arrays["data"][entries], arrays["indices"][entries]
        width = self.shape[1 if self.by_cell else 0]
        if len(indices) and not (indices.min() >= 0 and indices.max() < width):
            raise ValueError("an index of the sparse matrix is out of range")
        indptr = (self.indptr[start : stop + 1] - entries.start).astype(np.int32)
        arrays = (_as_counts(data), indices.astype(np.int32, copy=False), indptr)
        lines = sparse.csr_array(arrays, shape=(stop - start, width))
        if not lines.has_canonical_format:
            lines = lines.copy()  # The arrays may be the caller's own.
            lines.sum_duplicates()
        return (start, 0, lines) if self.by_cell else (0, start, lines.T)


@dataclass
class DenseMatrix:
    """`open` gives a two-dimensional array: cells × genes, or genes × cells if `transposed`."""

    open: Callable[[], AbstractContextManager[Any]]
    shape: tuple[int, int]
    transposed: bool = False

    @property
    def n_entries(self) -> int:
        values = self.sample()
        return (
            self.shape[0] * self.shape[1] * (int(np.count_nonzero(values)) + 1) // (len(values) + 1)
        )

    def sample(self) -> np.ndarray:
        step = max(self.shape[0] // _SAMPLE_PLACES, 8)
        starts = range(0, max(self.shape[0], 1), step)
        return np.concatenate([self._cells(start, start + 8).ravel() for start in starts])

    def parts(self, max_entries: int) -> list[Callable[[], Part]]:
        step = max(max_entries // max(self.shape[1], 1), 1)
        return [partial(self.read, i, i + step) for i in range(0, self.shape[0], step)]

    def read(self, start: int, stop: int) -> Part:
        return start, 0, sparse.csr_array(_as_counts(self._cells(start, stop)))

    def _cells(self, start: int, stop: int) -> np.ndarray:
        with self.open() as array:
            return np.asarray(array[:, start:stop].T if self.transposed else array[start:stop])


def in_memory(matrix: Any) -> CompressedMatrix | DenseMatrix:
    """Wrap a SciPy or NumPy matrix of cells × genes."""
    if not sparse.issparse(matrix):
        return DenseMatrix(partial(nullcontext, matrix), matrix.shape)
    if matrix.format not in ("csr", "csc"):
        matrix = matrix.tocsr()
    arrays = partial(nullcontext, {"data": matrix.data, "indices": matrix.indices})
    return CompressedMatrix(arrays, matrix.shape, matrix.indptr, matrix.format == "csr")


def gene_table(ids: Any, symbols: Any = None, feature_types: Any = None) -> pd.DataFrame:
    columns = {"gene_id": ids, "symbol": symbols, "feature_type": feature_types}
    table = pd.DataFrame(
        {k: None if v is None else np.asarray(v, object) for k, v in columns.items()}, dtype=object
    )
    table["symbol"] = table["symbol"].where(table["symbol"].notna() & (table["symbol"] != ""), None)
    return table
