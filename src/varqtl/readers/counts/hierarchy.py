"""Opening one node of an HDF5 file or a Zarr folder, for no longer than one read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from varqtl.errors import InputError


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
