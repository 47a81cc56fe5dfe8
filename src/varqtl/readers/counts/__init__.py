"""Raw counts of one or more pools, in any format, as one matrix that is read in blocks."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from varqtl.arrays import IntArray
from varqtl.errors import InputError
from varqtl.readers.columns import first_column
from varqtl.readers.counts import annotated, cellranger, delimited
from varqtl.readers.counts.blocks import NotCountsError, Part, Pool, Sparse, fault_of, not_counts
from varqtl.readers.counts.hierarchy import open_node
from varqtl.readers.counts.metadata import join_metadata
from varqtl.readers.counts.pools import is_gene, refuse_copies, share_genes, stack_cells
from varqtl.readers.files import expand, local_path, read_bytes, reading, refuse_repeated_files

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Block:
    """Counts of cells × genes, from `first_cell` on. `genes` has each column's row of the genes."""

    first_cell: int
    genes: IntArray
    matrix: Sparse


@dataclass(frozen=True)
class Counts:
    name: str
    files: list[Path]
    notes: list[str]
    cells: pd.DataFrame
    genes: pd.DataFrame
    n_entries: int
    pools: list[Pool]
    dropped_genes: pd.DataFrame  # gene_id, symbol, reason
    partial_columns: dict[str, str]  # a column of the cells, and a file that lacks it

    def pieces(self, max_entries: int) -> list[Callable[[], Block]]:
        """Return lazy, thread-safe readers of blocks that together cover the matrix once."""
        pieces: list[Callable[[], Block]] = []
        first_cell = 0
        for pool in self.pools:
            pieces += _pieces(pool, self.genes, max_entries, first_cell)
            first_cell += len(pool.cells)
        return pieces

    def refuse_partial_columns(self, names: Iterable[str], option: str) -> None:
        """Refuse columns that some file lacks, since all its cells would be lost."""
        for name in names:
            column = name if name in self.cells else first_column(self.cells, [name])
            if column in self.partial_columns:
                raise InputError(
                    f"{self.partial_columns[column]}: has no column {column!r} for {option}, as "
                    "other files of counts do. Add it there, or give it with --cell-metadata."
                    + (" --by none pools the cells." if option == "--by" else "")
                )


def _pieces(
    pool: Pool, genes: pd.DataFrame, max_entries: int, first_cell: int = 0
) -> list[Callable[[], Block]]:
    rows = pd.Index(genes["gene_id"]).get_indexer(pool.genes["gene_id"])
    rows = np.where(is_gene(pool), rows, -1)
    parts = pool.matrix.parts(max(max_entries, 1))
    return [partial(_read_block, pool.name, part, first_cell, rows) for part in parts]


def _checksums(genes: pd.DataFrame, pool: Pool) -> IntArray:
    """Return a number for each cell that depends on all its counts of these genes."""
    weights = pd.util.hash_array(genes["gene_id"].to_numpy()).view(np.int64) >> 32
    sums = np.zeros(len(pool.cells), np.int64)
    for read in _pieces(pool, genes, 4_000_000):
        block = read()
        sums[block.first_cell :][: block.matrix.shape[0]] += block.matrix @ weights[block.genes]
    return sums


def _read_block(name: str, part: Callable[[], Part], first_cell: int, rows: IntArray) -> Block:
    try:
        with reading(name, "counts"):
            cell, gene, matrix = part()
    except NotCountsError as fault:
        raise not_counts(name, str(fault)) from None
    rows = rows[gene : gene + matrix.shape[1]]
    if (rows < 0).any():
        matrix, rows = matrix[:, np.flatnonzero(rows >= 0)], rows[rows >= 0]
    matrix.indices = matrix.indices.astype(np.int32, copy=False)
    matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    return Block(first_cell + cell, rows, matrix)


def open_counts(
    sources: Sequence["AnnData | str | Path"],
    *,
    layer: str | None = None,
    cell_metadata: str | Path | None = None,
) -> Counts:
    """Read the cells and genes, and check a sample of the values."""
    if len(sources) == 0:
        raise InputError("No counts are given. Give one or more files of counts.")
    sources = [x for s in sources for x in (expand([s]) if isinstance(s, str | Path) else [s])]
    refuse_repeated_files(Path(s) for s in sources if isinstance(s, str | os.PathLike))
    pools = []
    for number, source in enumerate(sources, 1):
        if isinstance(source, str | os.PathLike):
            path = local_path(os.fspath(source), folder_allowed=True)
            with reading(path, "counts"):
                pools.append(_open_path(path, layer))
        else:
            name = "the AnnData" if len(sources) == 1 else f"AnnData {number}"
            with reading(name, "counts"):
                pools.append(annotated.from_object(source, layer, name))
        _check_shape(pools[-1])
    notes = list(dict.fromkeys(note for pool in pools for note in pool.notes))
    genes, dropped_genes = share_genes(pools, notes)
    refuse_copies(pools, partial(_checksums, genes))
    cells, partial_columns = stack_cells(pools, notes)
    files = [file for pool in pools for file in pool.files]
    if cell_metadata is not None:
        files.append(local_path(cell_metadata))
        cells, replaced = join_metadata(cells, pools, files[-1], notes)
        partial_columns = {k: file for k, file in partial_columns.items() if k not in replaced}
    name = pools[0].name + (f" and {len(pools) - 1} more" if len(pools) > 1 else "")
    name += f" with {cell_metadata}" if cell_metadata is not None else ""
    n_entries = sum(pool.matrix.n_entries for pool in pools)
    return Counts(
        name, files, notes, cells, genes, n_entries, pools, dropped_genes, partial_columns
    )


def _open_path(path: Path, layer: str | None) -> Pool:
    if any((path / marker).exists() for marker in (".zgroup", "zarr.json")):
        return annotated.from_store(path, layer)
    if path.is_dir() or path.name.endswith((".mtx", ".mtx.gz")):
        pool = cellranger.from_folder(path)
    elif read_bytes(path, 4) == b"\x89HDF" or path.suffix in (".h5ad", ".h5", ".loom"):
        with open_node(path) as root:
            entries = set(root)
        if {"obs", "var"} <= entries:
            return annotated.from_store(path, layer)
        if {"matrix", "row_attrs"} <= entries:
            return annotated.from_loom(path, layer)
        pool = cellranger.from_h5(path)
    else:
        pool = delimited.from_table(path)
    if layer is not None:
        raise InputError(f"{path}: this format has no layers. Leave out --layer.")
    if fault := fault_of(pool.matrix.sample()):
        raise not_counts(pool.name, fault)
    return pool


def _check_shape(pool: Pool) -> None:
    n_cells, n_genes = pool.matrix.shape
    if (n_cells, n_genes) != (len(pool.cells), len(pool.genes)):
        raise InputError(
            f"{pool.name}: the matrix has {n_cells:,} cells and {n_genes:,} genes, but "
            f"{len(pool.cells):,} cells and {len(pool.genes):,} genes are named. The parts are "
            "truncated or do not belong together. Export the counts again."
        )
    if min(n_cells, n_genes, pool.matrix.n_entries) == 0:
        raise InputError(f"{pool.name}: holds no counts. Check how it was filtered or exported.")
