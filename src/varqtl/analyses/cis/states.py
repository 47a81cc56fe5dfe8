"""Find the cell states of each group that has a dispersion hit, for the follow-up to read."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varqtl.arrays import FloatArray
from varqtl.errors import InputError
from varqtl.folder.atomic import read_array, read_arrays, write_array, write_arrays
from varqtl.folder.executors import Executor
from varqtl.readers.columns import as_predictor
from varqtl.scan.cell_columns import CellColumns
from varqtl.scan.opened import Gene, Scan
from varqtl.scan.store import Group, Store
from varqtl.sparse import GeneCounts
from varqtl.stats.traits.contexts.levels import MAX_LEVELS
from varqtl.stats.traits.contexts.states import States, sample_of, telling_genes


@dataclass(frozen=True)
class StateFiles:
    scan: Scan
    folder: Path

    def _file(self, group: str, suffix: str) -> Path:
        number = [each.name for each in self.scan.groups].index(group)
        return self.folder / f"states-{number:03d}{suffix}"

    def write(self, groups: Collection[str], executor: Executor) -> None:
        done = partial(self._file, suffix=".npz")
        executor.complete(self._write, sorted(groups), done, "Finding cell states")

    def _write(self, name: str) -> None:
        store = self.scan.store
        group, sizes = store.group(name), store.designs[name].size_factors
        genes = store.genes.iloc[telling_genes(*_expression(self.scan, group))]
        states = States.of(partial(_blocks, store, group, genes), group.offsets, sizes)
        columns = dict(_explained(store, group, states)) if states.loadings.size else {}
        write_array(states.scores, self._file(name, ".npy"))
        arrays: dict = {"genes": genes["gene_id"].to_numpy(str), "loadings": states.loadings}
        arrays |= {"names": np.array(list(columns), str), "explained": list(columns.values())}
        write_arrays(arrays, self._file(name, ".npz"))

    def facts(self, hits: pd.DataFrame) -> list[dict[str, Any]]:
        """Return what each group's states explain, from the answers for the dispersion hits."""
        return [
            {
                "group": group,
                "states": read_array(self._file(str(group), ".npy"), mapped=True).shape[1],
                "hits": len(own),
                "explained": int((own["driver"] == "state").sum()),
                "columns": own["state_follows"].value_counts().to_dict(),
            }
            for group, own in hits.groupby("group")
        ]

    def read(self, group: str, gene: Gene) -> tuple[States, int | None]:
        """Return a group's states, and the gene's row of their loadings if it has one."""
        scores = read_array(self._file(group, ".npy"), mapped=True)
        file = read_arrays(self._file(group, ".npz"))
        rows = np.flatnonzero(file["genes"] == gene.gene_id)
        columns = dict(zip(file["names"].tolist(), file["explained"], strict=True))
        return States(scores, file["loadings"], columns), int(rows[0]) if len(rows) else None


def _expression(scan: Scan, group: Group) -> FloatArray:
    """Return each gene's molecules per cell and its average dispersion."""
    found = []
    for partition in range(scan.store.n_partitions):
        records = scan.partition(partition)[:, group.units]
        weights = np.nan_to_num(1 / records["dispersion_noise"])
        sums = (weights * np.nan_to_num(records["dispersion"])).sum(axis=1, dtype=float)
        per_cell = records["molecules"].sum(axis=1, dtype=float) / group.offsets[-1]
        found.append([per_cell, sums / np.maximum(weights.sum(axis=1), 1e-30)])
    return np.hstack(found)


def _blocks(store: Store, group: Group, genes: pd.DataFrame) -> Iterator[GeneCounts]:
    for partition, rows in genes.groupby("partition")["row"]:
        yield group.select(store.counts(partition, rows.to_numpy()))


def _explained(store: Store, group: Group, states: States) -> Iterator[tuple[str, FloatArray]]:
    """Yield what each column that could be a context explains of the states."""
    columns, sample = CellColumns(store), group.cells.start + sample_of(group.offsets)[0]
    for name in columns.names(embeddings=False):
        with contextlib.suppress(InputError):  # Barcodes, and the like.
            column = as_predictor(columns.read(name, sample), "", (), ())
            is_category = isinstance(column.dtype, pd.CategoricalDtype)
            if 1 < column.nunique() <= (MAX_LEVELS if is_category else len(column)):
                values = (column.cat.codes if is_category else column).to_numpy()
                yield name, states.explained(values, group.offsets)
