"""HDF5 files and Zarr folders: opening a node for one read, and noticing a lost chunk.

Zarr leaves out chunks that are all zeros. A lost chunk of a sparse matrix is refused, and so is one
of a dense matrix if a column such as `total_counts` or `nCount_RNA` shows the loss. One of a column
of the cells reads as zeros, or as the first category. Long runs of stored zeros can hide a loss or
look like one: call `.eliminate_zeros()` before writing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varqtl.errors import InputError
from varqtl.readers.columns import total_columns

_RUN_OF_ZEROS = 16
_LONGEST_LINE = 2**22
_CELLS_PER_BAND = 200


@contextmanager
def open_node(path: Path, key: str = "") -> Iterator[Any]:
    if path.is_dir():
        import zarr

        root = zarr.open_group(path, mode="r")
        yield root[key] if key else root
    else:
        with _open_hdf5(path) as file:
            yield file[key] if key else file


def _open_hdf5(path: Path) -> Any:
    import h5py
    import hdf5plugin  # noqa: F401  Importing it teaches HDF5 Zstandard, Blosc and LZ4.

    try:
        # Without a cache, uncompressed chunks are read straight into their array.
        return h5py.File(path, "r", rdcc_nbytes=0)
    except OSError as error:
        if isinstance(error, BlockingIOError) or "already open for write" in str(error):
            raise InputError(
                f"{path}: is locked, as another program has it open for writing. Close it there "
                "(in a notebook, call .file.close() on a backed AnnData), or give a copy."
            ) from error
        if "unable to lock file" not in str(error):
            raise
    # The file systems of some clusters have no locks.
    return h5py.File(path, "r", rdcc_nbytes=0, locking=False)


def read_column(dataset: Any) -> np.ndarray:
    """Read a one-dimensional dataset, with bytes as text."""
    if dataset.dtype.kind in "SO" and hasattr(dataset, "asstr"):
        dataset = dataset.asstr("utf-8")
    return np.asarray(dataset[()]).ravel()


def refuse_lost_chunks(folder: Path, node: Any) -> None:
    """Refuse a CSR or CSC group if zeros in place of an absent file make no sense."""
    for name, is_lost in (("indptr", _offsets), ("indices", _indices), ("data", _values)):
        for file, start, stop in _gaps(folder, node[name]):
            if is_lost(node, start, stop):
                other = "If the matrix stores zeros, call .eliminate_zeros() on it first."
                raise InputError(
                    f"{folder}: has lost the chunk file {file}. Copy or write the folder again."
                    + (f" {other}" if name == "data" else "")
                )


def refuse_lost_rows(folder: Path, array: Any, cells: pd.DataFrame) -> None:
    """Refuse a dense matrix whose cells fall short of their totals only where files are absent."""
    columns = [c for c in total_columns(cells) if pd.api.types.is_numeric_dtype(cells[c])]
    size = array.shards or array.chunks
    n_bands, n_across = (-(-length // step) for length, step in zip(array.shape, size, strict=True))
    names = [
        [f"{array.path}/{array.metadata.encode_chunk_key((band, i))}" for i in range(n_across)]
        for band in range(n_bands if len(cells) == array.shape[0] else 0)
    ]
    absent = [[file for file in files if not (folder / file).is_file()] for files in names]
    bands = sorted(range(len(absent)), key=lambda band: len(absent[band]))
    suspect = [band for band in bands if len(absent[band]) > len(absent[bands[0]])]
    if not (columns and suspect):
        return

    def shares(band: int) -> pd.DataFrame:
        rows = slice(band * size[0], band * size[0] + min(size[0], _CELLS_PER_BAND))
        return cells[columns].iloc[rows].rdiv(array[rows].sum(axis=1, dtype=float), axis=0)

    usual = shares(bands[0])
    # Totals from before rare genes were filtered out are a little higher than the sums. Then
    # most cells must lack three times as much as any usual one.
    least = (1 - 3 * (1 - usual.min())).where(usual.max() < 1.001)
    for band in suspect:
        short = (shares(band) < least - 1e-6).mean()
        if (lost := short > np.where(least > 1 - 1e-6, 0, 0.5)).any():
            raise InputError(
                f"{folder}: has lost a chunk file, such as {absent[band][0]}: the counts of its "
                f"cells fall short of their {lost.idxmax()}. Copy or write the folder again."
            )


def _gaps(folder: Path, array: Any) -> Iterator[tuple[str, int, int]]:
    """Yield each run of absent files: its first file, and the range of its values."""
    (size,), (length,) = array.shards or array.chunks, array.shape
    files = [
        f"{array.path}/{array.metadata.encode_chunk_key((i,))}" for i in range(-(-length // size))
    ]
    absent = [not (folder / file).is_file() for file in files]
    for first, last in np.flatnonzero(np.diff([False, *absent, False])).reshape(-1, 2).tolist():
        yield files[first], first * size, min(last * size, length)


def _offsets(node: Any, start: int, stop: int) -> bool:
    """Only leading lines that are empty have the offset 0. Lost ones merge into the next line."""
    end = int(node["indptr"][stop]) if stop < node["indptr"].shape[0] else _LONGEST_LINE
    line = node["indices"][: min(end, _LONGEST_LINE)]
    return start > 0 or len(np.unique(line)) < len(line)


def _indices(node: Any, start: int, stop: int) -> bool:
    """An index occurs once in a line, so each of these entries must have a line to itself."""
    offsets = np.unique(node["indptr"][:])
    return bool(((offsets > start) & (offsets < stop)).sum() < stop - start - 1)


def _values(node: Any, start: int, stop: int) -> bool:
    """A matrix that stores a whole chunk of zeros has runs of them in the chunks beside it."""
    data, run = node["data"], min(stop - start, _RUN_OF_ZEROS)
    (size,) = data.shards or data.chunks
    beside = np.append(data[max(start - size, 0) : start], data[stop : stop + size])
    others = np.flatnonzero(beside != data[start])
    return bool(np.diff(others, prepend=-1, append=len(beside)).max() <= run)
