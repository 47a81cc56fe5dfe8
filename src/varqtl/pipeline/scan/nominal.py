"""Write one part's nominal statistics and leads: a run of genes, in every group and trait."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from varqtl.association.prepared import PreparedTrait, prepare_traits
from varqtl.association.runs import SharedWork
from varqtl.association.scan import Job, WindowScan, WindowTest
from varqtl.association.variants import Panel
from varqtl.pipeline.scan.windows import genes_at_once, panels, window_of
from varqtl.results import tables
from varqtl.results.atomic import Parts
from varqtl.results.columns import Table
from varqtl.results.genotypes import Stretch
from varqtl.results.scan import Gene, Scan, ScanGroup
from varqtl.results.steps.scan import DROPPED_VARIANTS, NOMINAL, QTLS
from varqtl.seeds import seed_of
from varqtl.traits.kinds import KINDS
from varqtl.traits.records import Records

_ROWS_PER_WRITE = 200_000

Key = Mapping[str, str | None]


@dataclass(frozen=True)
class Neighbours:
    """Some neighbouring genes in one group, with their records (genes, all units)."""

    genes: list[Gene]
    records: Records
    windows: list[Panel]
    group: ScanGroup
    stretch: Stretch


class Traits(Protocol):
    """What a scan tests in each gene, and the tables that take the answers."""

    nominal: Table
    leads: Table

    @property
    def groups(self) -> Collection[str] | None: ...

    def records_of(self, genes: list[Gene]) -> list[Records]: ...

    def prepare(self, genes: Neighbours) -> Iterator[tuple[Key, list[PreparedTrait | str]]]:
        """Yield each trait's columns of the key, and its null model in each of the genes."""


@dataclass(frozen=True)
class MainTraits:
    scan: Scan
    names: tuple[str, ...]
    nominal, leads, groups = NOMINAL, QTLS, None

    def records_of(self, genes: list[Gene]) -> list[Records]:
        return self.scan.records_of(genes)

    def prepare(self, genes: Neighbours) -> Iterator[tuple[Key, list[PreparedTrait | str]]]:
        records = genes.records.take(genes.group.units, axis=1)
        for name in self.names:
            yield (
                {"trait": name},
                prepare_traits(records, KINDS[name], genes.group.adjustments[name]),
            )


def lead_row(result: WindowScan, stretch: Stretch) -> dict[str, Any]:
    """Return the columns that describe a scan's lead variant."""
    row = stretch.describe(result.rows[result.lead])
    row |= {name: values[result.lead] for name, values in result.statistics.items()}
    return row | {"p_perm": result.p_perm, "p_beta": result.p_beta}


@dataclass(frozen=True)
class PartScanner:
    scan: Scan
    traits: Traits
    test: WindowTest
    seed: int
    nominal: Parts
    leads: Parts
    dropped: Parts | None = None  # for the collinear variants

    def __call__(self, part: int) -> None:
        """Write the part's nominal statistics and then, as the mark that it is done, its leads."""
        genes, traits = self.scan.parts[part], self.traits
        stretch, records = self.scan.stretch(genes), np.array(traits.records_of(genes))
        leads, collinear = [], []
        with tables.parquet_writer(traits.nominal, self.nominal.part(part)) as write:
            nominal = NominalRows(stretch, write, traits.nominal)
            for group, panel in panels(self.scan, stretch, traits.groups):
                for key, gene, trait, result in self._scans(genes, records, stretch, group, panel):
                    leads.append(key | _outcome(result, trait, stretch, gene))
                    if not isinstance(result, str):
                        nominal.add(key, result)
                        collinear += [key | stretch.describe(row) for row in result.collinear]
            nominal.flush()
        if collinear and self.dropped:
            rows = tables.from_rows(
                DROPPED_VARIANTS, [r | {"reason": "collinear"} for r in collinear]
            )
            tables.write_parquet(rows, self.dropped.part(part, "-collinear.parquet"))
        tables.write_parquet(tables.from_rows(traits.leads, leads), self.leads.part(part))

    def _scans(
        self, genes: list[Gene], records: Records, stretch: Stretch, group: ScanGroup, panel: Panel
    ) -> Iterator[tuple[dict[str, str | None], Gene, PreparedTrait | str, WindowScan | str]]:
        """Yield the tests of one group, gene by gene."""
        shared: dict[tuple[str, ...], SharedWork] = defaultdict(partial(SharedWork, panel))
        step = genes_at_once(group, len(panel.rows))
        for start in range(0, len(genes), step):
            own = genes[start : start + step]
            windows = [window_of(self.scan, stretch, panel, gene) for gene in own]
            run = Neighbours(own, records[start : start + step], windows, group, stretch)
            traits = [
                (labels, tuple(each or "" for each in labels.values()), nulls)
                for labels, nulls in self.traits.prepare(run)
            ]
            keys, jobs = [], []
            for index, gene in enumerate(own):
                for labels, names, nulls in traits:
                    seed = seed_of(self.seed, gene.gene_id, group.name, *names)
                    jobs.append(Job(nulls[index], windows[index], seed, shared[names]))
                    keys.append(({"group": group.name, "gene_id": gene.gene_id, **labels}, gene))
            for (key, gene), job, result in zip(keys, jobs, self.test.scan_all(jobs), strict=True):
                yield key, gene, job.trait, result


def _outcome(
    result: WindowScan | str, trait: PreparedTrait | str, stretch: Stretch, gene: Gene
) -> dict[str, Any]:
    if isinstance(result, str):
        return {"status": result}
    assert not isinstance(trait, str)
    row = lead_row(result, stretch)
    return row | {
        "status": "tested",
        "n_variants": len(result.rows),
        "n_permutations": result.n_permutations,
        "tss_distance": (row["position"] - gene.tss) * (-1 if gene.strand == "-" else 1),
        "sd_y": trait.sd * result.stretch,
    }


class NominalRows:
    """Gathers the statistics of many scans, and writes them as large row groups."""

    def __init__(self, stretch: Stretch, write: Callable[[pa.Table], None], table: Table) -> None:
        self.write, self.table = write, table
        self.variants = {
            name: column.combine_chunks().dictionary_encode() if name != "position" else column
            for name, column in zip(
                stretch.variants.column_names, stretch.variants.columns, strict=True
            )
        }
        self.keys: list[Key] = []
        self.scans: list[WindowScan] = []
        self.n_rows = 0

    def add(self, key: Key, result: WindowScan) -> None:
        self.keys.append(key)
        self.scans.append(result)
        self.n_rows += len(result.rows)
        if self.n_rows >= _ROWS_PER_WRITE:
            self.flush()

    def flush(self) -> None:
        if not self.scans:
            return
        codes = np.repeat(np.arange(len(self.scans)), [len(each.rows) for each in self.scans])
        rows = np.concatenate([each.rows for each in self.scans])
        columns = {
            name: tables.labels([key[name] for key in self.keys], codes) for name in self.keys[0]
        }
        columns |= {name: column.take(rows) for name, column in self.variants.items()}
        for name in self.scans[0].statistics:
            columns[name] = np.concatenate([each.statistics[name] for each in self.scans])
        self.write(tables.build(self.table, columns))
        self.keys, self.scans, self.n_rows = [], [], 0
