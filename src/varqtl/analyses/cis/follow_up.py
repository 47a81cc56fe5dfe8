"""Follow up a scan's hits: what explains them, with the cell states, and their further signals."""

import contextlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.cis.spec import ANSWERS, KEY, QTLS, SIGNALS
from varqtl.analyses.cis.stats import CONDITIONAL_QUESTIONS, QUESTIONS, Hit
from varqtl.arrays import FloatArray
from varqtl.errors import InputError
from varqtl.folder import tables
from varqtl.folder.atomic import Parts, atomic
from varqtl.folder.executors import Executor
from varqtl.folder.folder import Step
from varqtl.options import MapOptions
from varqtl.readers.columns import as_predictor
from varqtl.scan.cell_columns import CellColumns
from varqtl.scan.opened import Gene, Scan
from varqtl.scan.store import Group, Store
from varqtl.scan.walk import panels, window_of
from varqtl.seeds import seed_of
from varqtl.sparse import GeneCounts
from varqtl.stats.permutation.scan import WindowTest
from varqtl.stats.traits.contexts.levels import MAX_LEVELS
from varqtl.stats.traits.contexts.states import States, sample_of, telling_genes
from varqtl.stats.traits.kinds import DISPERSION, KINDS
from varqtl.stats.traits.methods import DEFAULT_METHOD, METHODS
from varqtl.wording import counted


def follow_up(
    qtls: pd.DataFrame, scan: Scan, options: MapOptions, step: Step, executor: Executor
) -> tuple[pd.DataFrame, pd.DataFrame, list[dict[str, Any]]]:
    """Return the QTL table with its hits' answers, their signals, and a record of cell states."""
    is_hit = (qtls["qvalue"] <= options.fdr).where(qtls["qvalue"].notna()).astype(float)
    cutoff = options.fdr * is_hit.groupby([qtls["group"], qtls["trait"]]).transform("mean")
    asked = qtls["trait"].isin([trait.name for trait in QUESTIONS]) | options.conditional
    hits = qtls.assign(cutoff=cutoff).loc[asked & (is_hit == 1), [*KEY, "variant", "cutoff"]]
    parts = hits["gene_id"].map(scan.genes.set_index("gene_id")["part"])
    work = step.work / f"fdr-{options.fdr}"
    answers, signals = (Parts(work / name).start() for name in ("answers", "signals"))
    tasks = [(int(p), rows) for p, rows in hits.groupby(parts) if not answers.part(p).exists()]
    states = StateFiles(scan, step.work) if scan.plan["method"] == DEFAULT_METHOD else None
    if states:
        states.write(set(hits.loc[hits["trait"] == DISPERSION.name, "group"]), executor)
    job = _FollowUp(scan, options, states, answers, signals)
    executor.run(
        job, tasks, f"Following up {counted(len(hits), 'hit')}", len(hits) // max(len(tasks), 1)
    )
    names = [column.name for column in ANSWERS]
    found = tables.read_parts(QTLS, answers).to_pandas()[KEY + names]
    return (
        qtls.drop(columns=names, errors="ignore").merge(found, on=KEY, how="left"),
        hits[KEY].merge(tables.read_parts(SIGNALS, signals).to_pandas(), on=KEY),
        states.facts(found[found["trait"] == DISPERSION.name]) if states else [],
    )


@dataclass(frozen=True)
class _FollowUp:
    scan: Scan
    options: MapOptions
    states: "StateFiles | None"
    answers: Parts
    signals: Parts

    def __call__(self, task: tuple[int, pd.DataFrame]) -> None:
        """Follow up one part's hits: `group`, `gene_id`, `trait`, `variant` and `cutoff`."""
        (part, hits), scan, options = task, self.scan, self.options
        wanted = set(hits["gene_id"])
        genes = {gene.gene_id: gene for gene in scan.parts[part] if gene.gene_id in wanted}
        stretch = scan.stretch(list(genes.values()))
        test, answers, signals = WindowTest(options.permutations, options.test), [], []
        for group, panel in panels(scan, stretch, set(hits["group"])):
            for row in hits[hits["group"] == group.name].itertuples():
                gene, trait = genes[row.gene_id], KINDS[row.trait]
                hit = Hit(
                    scan.records(gene)[group.units],
                    group.adjustments,
                    window_of(scan, stretch, panel, gene),
                    stretch.row_of(row.variant),
                    METHODS[options.method],
                    partial(scan.cells, gene, group),
                    partial(seed_of, options.seed, gene.gene_id, group.name),
                    partial(self.states.read, group.name, gene) if self.states else None,
                )
                key = {"group": group.name, "gene_id": gene.gene_id, "trait": row.trait}
                answer: dict[str, Any] = {}
                further = CONDITIONAL_QUESTIONS.get(trait, []) if options.conditional else []
                for question in QUESTIONS.get(trait, []) + further:
                    answer |= question(hit)
                if "mean_variant" in answer:
                    answer["mean_variant"] = stretch.describe(answer["mean_variant"])["variant"]
                answers.append(key | answer)
                if options.conditional:
                    found = hit.signals(trait, test, row.cutoff)
                    signals += [
                        key
                        | {"symbol": gene.symbol, "rank": rank}
                        | stretch.describe(each.row)
                        | each.statistics
                        for rank, each in enumerate(found, 1)
                    ]
        tables.write_parquet(tables.from_rows(SIGNALS, signals), self.signals.part(part))
        tables.write_parquet(tables.from_rows(QTLS, answers), self.answers.part(part))


@dataclass(frozen=True)
class StateFiles:
    scan: Scan
    folder: Path

    def _file(self, group: str, suffix: str) -> Path:
        number = [each.name for each in self.scan.groups].index(group)
        return self.folder / f"states-{number:03d}{suffix}"

    def write(self, groups: Collection[str], executor: Executor) -> None:
        missing = [name for name in sorted(groups) if not self._file(name, ".npz").exists()]
        executor.run(self._write, missing, "Finding cell states")

    def _write(self, name: str) -> None:
        store = self.scan.store
        group, sizes = store.group(name), store.designs[name].size_factors
        genes = store.genes.iloc[telling_genes(*_expression(self.scan, group))]
        states = States.of(partial(_blocks, store, group, genes), group.offsets, sizes)
        columns = dict(_explained(store, group, states)) if states.loadings.size else {}
        with atomic(self._file(name, ".npy")) as temporary, temporary.open("wb") as file:
            np.save(file, states.scores)
        arrays: dict = {"genes": genes["gene_id"].to_numpy(str), "loadings": states.loadings}
        arrays |= {"names": np.array(list(columns), str), "explained": list(columns.values())}
        with atomic(self._file(name, ".npz")) as temporary, temporary.open("wb") as file:
            np.savez(file, **arrays)

    def facts(self, hits: pd.DataFrame) -> list[dict[str, Any]]:
        """Return what each group's states explain, from the answers for the dispersion hits."""
        return [
            {
                "group": group,
                "states": np.load(self._file(str(group), ".npy"), mmap_mode="r").shape[1],
                "hits": len(own),
                "explained": int((own["driver"] == "state").sum()),
                "columns": own["state_follows"].value_counts().to_dict(),
            }
            for group, own in hits.groupby("group")
        ]

    def read(self, group: str, gene: Gene) -> tuple[States, int | None]:
        """Return a group's states, and the gene's row of their loadings if it has one."""
        scores = np.load(self._file(group, ".npy"), mmap_mode="r")
        with np.load(self._file(group, ".npz")) as file:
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
