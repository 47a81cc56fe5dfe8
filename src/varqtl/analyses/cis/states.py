"""Find the cell states of each group that has a dispersion hit, for the follow-up to read."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varqtl.arrays import FloatArray
from varqtl.errors import InputError
from varqtl.folder.atomic import atomic, read_array, read_arrays, write_array, write_arrays
from varqtl.folder.executors import Executor
from varqtl.readers.columns import as_predictor
from varqtl.scan.cell_columns import CellColumns
from varqtl.scan.count_files import read_counts, write_counts
from varqtl.scan.opened import Gene, Scan
from varqtl.scan.store import Group, Store
from varqtl.stats.traits.contexts.levels import MAX_LEVELS
from varqtl.stats.traits.contexts.states import States, sample_of, telling_genes
from varqtl.stats.traits.records import Records


@dataclass(frozen=True)
class StateFiles:
    scan: Scan
    folder: Path

    def _file(self, group: str, suffix: str) -> Path:
        number = [each.name for each in self.scan.groups].index(group)
        return self.folder / f"states-{number:03d}{suffix}"

    def write(self, groups: Collection[str], executor: Executor) -> None:
        store, done = self.scan.store, partial(self._file, suffix=".npz")
        if not (missing := [store.group(g) for g in sorted(groups) if not done(g).exists()]):
            return
        found = _expression(self.scan, missing)
        tasks = [
            (group.name, store.genes.iloc[telling_genes(*own)])
            for group, own in zip(missing, found, strict=True)
        ]
        # A gene's counts are packed together, so they are unpacked once and dealt to the groups.
        rows = pd.concat(genes.assign(group=name) for name, genes in tasks)
        executor.run(
            self._deal, list(rows.groupby("partition")), "Reading the genes that show cell states"
        )
        executor.complete(self._write, tasks, lambda task: done(task[0]), "Finding cell states")

    def _deal(self, task: tuple[int, pd.DataFrame]) -> None:
        (partition, genes), store = task, self.scan.store
        counts = store.counts(partition, rows := np.unique(genes["row"]))
        for name, own in genes.groupby("group")["row"]:
            cells = store.group(str(name)).select(counts).take(rows.searchsorted(own))
            with atomic(self._file(str(name), f"-{partition}.arrow")) as temporary:
                write_counts(cells, temporary)

    def _write(self, task: tuple[str, pd.DataFrame]) -> None:
        (name, genes), store = task, self.scan.store
        if self._file(name, ".npz").exists():  # A cluster may run a task twice.
            return
        group, sizes = store.group(name), store.designs[name].size_factors
        files = [self._file(name, f"-{each}.arrow") for each in genes["partition"].unique()]
        states = States.of(lambda: map(read_counts, files), group.offsets, sizes)
        columns = dict(_explained(store, group, states)) if states.loadings.size else {}
        write_array(states.scores, self._file(name, ".npy"))
        arrays: dict = {"genes": genes["gene_id"].to_numpy(str), "loadings": states.loadings}
        arrays |= {"names": np.array(list(columns), str), "explained": list(columns.values())}
        write_arrays(arrays, self._file(name, ".npz"))
        for file in files:
            file.unlink(missing_ok=True)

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
        if group not in self._loaded:
            self._loaded[group] = self._load(group)
        states, rows = self._loaded[group]
        return states, rows.get(gene.gene_id)

    @cached_property
    def _loaded(self) -> dict[str, tuple[States, dict[str, int]]]:
        return {}

    def __reduce__(self) -> tuple:
        return StateFiles, (self.scan, self.folder)

    def _load(self, group: str) -> tuple[States, dict[str, int]]:
        scores = read_array(self._file(group, ".npy"), mapped=True)
        file = read_arrays(self._file(group, ".npz"))
        columns = dict(zip(file["names"].tolist(), file["explained"], strict=True))
        rows = {gene: row for row, gene in enumerate(file["genes"].tolist())}
        return States(scores, file["loadings"], columns), rows


def _expression(scan: Scan, groups: list[Group]) -> FloatArray:
    """Return the molecules per cell and the average dispersion (groups, 2, genes)."""
    found = []
    for partition in range(scan.store.n_partitions):
        records = np.asarray(scan.partition(partition))
        found.append([_averages(records[:, group.units], group.offsets[-1]) for group in groups])
    return np.concatenate(found, axis=2)


def _averages(records: Records, n_cells: int) -> list[FloatArray]:
    weights = np.nan_to_num(1 / records["dispersion_noise"])
    sums = (weights * np.nan_to_num(records["dispersion"])).sum(axis=1, dtype=float)
    per_cell = records["molecules"].sum(axis=1, dtype=float) / n_cells
    return [per_cell, sums / np.maximum(weights.sum(axis=1), 1e-30)]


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
