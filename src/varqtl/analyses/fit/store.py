"""Read the cells once, and turn them into the store's partitions of genes."""

import shutil
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from varqtl.arrays import FloatArray, IntArray
from varqtl.folder.atomic import Parts, part_name, remove
from varqtl.folder.executors import Executor
from varqtl.folder.tables import write_frame
from varqtl.readers.cells import CellTable
from varqtl.readers.counts import Block, Counts
from varqtl.readers.counts.embeddings import embedding_columns, read_embedding
from varqtl.scan.cell_columns import write_columns, write_embedding
from varqtl.scan.cells import Layout, entries_per_task
from varqtl.scan.count_files import read_counts, write_counts
from varqtl.scan.store import CONFOUNDER_PREFIX
from varqtl.sparse import GeneCounts, merge

# A fit takes about as much time and memory as this many stored counts.
_ENTRIES_PER_FIT = 20


def write_store(
    counts: Counts, table: CellTable, min_cells: int, store: Parts, executor: Executor
) -> None:
    """Write the store, unless it is there already."""
    if store.finished:
        return
    remove(store.final)
    spill = store.start().path / "blocks"
    spill.mkdir()
    genes = counts.genes.reset_index(drop=True).sort_values("gene_id")
    transposer = _Transposer(spill, np.argsort(genes.index), len(counts.cells))
    # The blocks are only a way to the partitions, so their number may follow the threads.
    pieces = counts.pieces(entries_per_task(counts.n_entries, 3 * executor.threads))
    firsts = executor.local.run(transposer.write, list(enumerate(pieces)), "Reading the counts")

    sizes = transposer.cell_sums if table.size_factors is None else table.size_factors
    layout = Layout.of(counts, table, sizes, min_cells)
    costs = transposer.gene_entries + _ENTRIES_PER_FIT * len(layout.units)
    partitions = pd.factorize((np.cumsum(costs) - costs) // entries_per_task(costs.sum()))[0]
    bounds = np.searchsorted(partitions, np.arange(partitions[-1] + 2))
    rank = np.full(len(sizes), -1, np.int32)
    rank[layout.order] = np.arange(len(layout.order))
    # Packing would add a tenth to the time of a plain fit. Beside several groups' work it is lost.
    packed = layout.units["group"].nunique() > 1
    gather = partial(_write_partition, spill, firsts, bounds, rank, store.path, packed)
    executor.local.run(gather, range(len(bounds) - 1), "Sorting the counts by gene")
    shutil.rmtree(spill)

    genes = genes.assign(partition=partitions, row=np.arange(len(genes)) - bounds[partitions])
    write_frame(genes, store.path / "genes.parquet")
    _write_cells(counts, table, layout, sizes, transposer.cell_sums, store.path)
    write_columns(counts.cells, layout.order, store.path)
    for number, (name, columns) in enumerate(embedding_columns(counts.pools).items()):
        values = read_embedding(counts.pools, name, len(columns), layout.order)
        write_embedding(columns, values, number, store.path)
        del values  # Two at once would be much of a large run's memory.
    store.finish()


class _Transposer:
    """Rewrites each block of the input gene by gene, and adds up its margins."""

    def __init__(self, folder: Path, gene_rank: IntArray, n_cells: int) -> None:
        self.folder, self.gene_rank = folder, np.asarray(gene_rank)
        self.cell_sums = np.zeros(n_cells)
        self.gene_entries = np.zeros(len(gene_rank), np.int64)
        self.lock = threading.Lock()

    def write(self, numbered: tuple[int, Callable[[], Block]]) -> int:
        """Write one block, and return the number of its first cell."""
        block = numbered[1]()
        ranks = self.gene_rank[block.genes]
        order = np.argsort(ranks)
        matrix = block.matrix.tocsc()[:, order]
        entries = np.zeros(len(self.gene_rank), np.int64)
        entries[ranks[order]] = np.diff(matrix.indptr)
        by_gene = GeneCounts(np.append(0, np.cumsum(entries)), matrix.indices, matrix.data)
        write_counts(by_gene, self.folder / part_name(numbered[0], ".arrow"))
        sums = block.matrix.sum(axis=1, dtype=np.int64)
        with self.lock:
            self.cell_sums[block.first_cell :][: len(sums)] += sums
            self.gene_entries += entries
        return int(block.first_cell)


def _write_partition(
    spill: Path,
    firsts: list[int],
    bounds: IntArray,
    rank: IntArray,
    folder: Path,
    packed: bool,
    index: int,
) -> None:
    blocks = []
    for number, first_cell in enumerate(firsts):
        block = read_counts(spill / part_name(number, ".arrow"), slice(*bounds[index : index + 2]))
        block.cells[:] += first_cell
        blocks.append(block)
    merged = merge(blocks, rank, int(rank.max()) + 1)
    write_counts(merged, folder / part_name(index, ".arrow"), packed)


def _write_cells(
    counts: Counts,
    table: CellTable,
    layout: Layout,
    sizes: FloatArray,
    sums: FloatArray,
    folder: Path,
) -> None:
    barcodes = counts.cells.index.to_numpy()
    cells = (
        table.confounders.iloc[layout.order].reset_index(drop=True).add_prefix(CONFOUNDER_PREFIX)
    )
    cells = cells.assign(
        barcode=barcodes[layout.order],
        unit=layout.unit_codes[layout.order],
        size_factor=sizes[layout.order],
        is_total=((sizes >= sums) & (sizes == np.rint(sizes)))[layout.order],
    )
    write_frame(cells, folder / "cells.parquet")
    write_frame(layout.units, folder / "units.parquet")
    write_frame(layout.donor_columns(counts), folder / "donor_columns.parquet")
    lost = np.flatnonzero(layout.unit_codes < 0)
    dropped = {
        "barcode": barcodes[lost],
        "donor": pd.Series(table.donor[lost], dtype=object),
        "reason": pd.Series(table.dropped[lost], dtype=object).fillna("no molecules"),
    }
    write_frame(pd.DataFrame(dropped), folder / "dropped_cells.parquet")
