"""The embeddings of AnnData (`obsm`), whose columns are named as in `X_pca:1`."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.readers.counts.blocks import Embedding, Pool
from varqtl.readers.counts.hierarchy import open_node
from varqtl.readers.files import reading

MAX_COLUMNS = 50
_ROWS_PER_READ = 1 << 15


def embeddings_of_object(data: Any) -> dict[str, Embedding]:
    return {
        str(name): Embedding(min(each.shape[1], MAX_COLUMNS), partial(nullcontext, each))
        for name, each in getattr(data, "obsm", {}).items()
        if isinstance(each, np.ndarray) and _is_embedding(each, len(data.obs))
    }


def embeddings_of_store(path: Path, n_cells: int) -> dict[str, Embedding]:
    with open_node(path) as root:
        if "obsm" not in root or hasattr(root["obsm"], "shape"):
            return {}
        return {
            name: Embedding(
                min(each.shape[1], MAX_COLUMNS), partial(open_node, path, f"obsm/{name}")
            )
            for name in root["obsm"]
            if _is_embedding(each := root["obsm"][name], n_cells)
        }


def _is_embedding(array: Any, n_cells: int) -> bool:
    """`obsm` may also hold tables and sparse matrices."""
    shape: tuple[int, ...] = getattr(array, "shape", ())
    return len(shape) == 2 and shape[0] == n_cells and shape[1] > 0 and array.dtype.kind in "fiu"


def embedding_columns(pools: Sequence[Pool]) -> dict[str, list[str]]:
    """Return the columns of each embedding that all pools have."""
    names = set.intersection(*(set(pool.embeddings) for pool in pools))
    widths = {name: min(pool.embeddings[name].width for pool in pools) for name in sorted(names)}
    return {name: [f"{name}:{k + 1}" for k in range(width)] for name, width in widths.items()}


def embedding_blocks(pools: Sequence[Pool], name: str, width: int) -> Iterator[FloatArray]:
    """Yield the leading columns of an embedding, a block of cells at a time."""
    for pool in pools:
        with reading(pool.name, f"the embedding {name}"), pool.embeddings[name].open() as array:
            for first in range(0, len(pool.cells), _ROWS_PER_READ):
                yield np.ascontiguousarray(
                    array[first : first + _ROWS_PER_READ, :width], np.float32
                )


def read_embedding(pools: Sequence[Pool], name: str, width: int, order: IntArray) -> FloatArray:
    """Return the leading columns (width, cells) for the cells in `order`."""
    places = np.full(sum(len(pool.cells) for pool in pools), -1)
    places[order] = np.arange(len(order))
    values, first = np.empty((width, len(order)), np.float32), 0
    for block in embedding_blocks(pools, name, width):
        own = places[first : first + len(block)]
        values[:, own[own >= 0]] = block[own >= 0].T
        first += len(block)
    return values
