"""Test the parts of a scan, and write each one's nominal statistics and leads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from varqtl.arrays import FloatArray
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.columns import DROPPED_VARIANTS, TEXT, Table
from varqtl.folder.executors import Executor
from varqtl.scan.genotypes import Stretch
from varqtl.scan.opened import Key, Phenotype, Scan
from varqtl.scan.scores import donors_parts, write_parts
from varqtl.scan.walk import TESTS_AS_ONE, Neighbours, Traits, small_windows, walk
from varqtl.seeds import seed_of
from varqtl.stats.permutation.runs import Job
from varqtl.stats.permutation.scan import Scans, WindowTest

_ROWS_PER_WRITE, _DIGITS = 200_000, 4


class Rows:
    """Writes the nominal statistics as large row groups, and keeps a row for each test."""

    def __init__(
        self, stretch: Stretch, nominal: Table, leads: Table, write: Callable[[pa.Table], None]
    ) -> None:
        self._stretch, self._nominal, self._leads, self._write = stretch, nominal, leads, write
        self._variants = {
            name: column.combine_chunks()
            if name == "position"
            else column.combine_chunks().dictionary_encode()
            for name, column in zip(
                stretch.variants.column_names, stretch.variants.columns, strict=True
            )
        }
        self._tests: list[tuple[Key, Phenotype]] = []
        self._scans: list[Scans] = []
        self._n_rows = 0
        self._tested: list[pa.Table] = []
        self.untested: list[Key] = []
        self.parts: dict[tuple, FloatArray] = {}
        self.collinear: list[dict[str, Any]] = []

    def add(self, tests: Sequence[tuple[Key, Phenotype]], scans: Scans) -> None:
        """Take some answers, with the key and the gene of every job that they may be of."""
        self._tests += [tests[job] for job in scans.jobs[scans.leads].tolist()]
        self._scans.append(scans._replace(leads=scans.leads + self._n_rows))
        self._n_rows += len(scans.rows)
        for job, row in scans.collinear:
            self.collinear.append(
                {**tests[job][0], **self._stretch.describe(row), "reason": "collinear"}
            )
        if self._n_rows >= _ROWS_PER_WRITE:
            self.flush()

    def flush(self) -> None:
        if self._tests:
            keys, genes = zip(*self._tests, strict=True)
            _, rows, statistics, leads, columns, _ = zip(*self._scans, strict=True)
            rows, leads, own = np.concatenate(rows), np.concatenate(leads), _joined(columns)
            codes = np.repeat(np.arange(len(keys)), own["n_variants"])
            found = {name: tables.labels([key[name] for key in keys], codes) for name in keys[0]}
            found |= {name: column.take(rows) for name, column in self._variants.items()}
            self._write(nominal := tables.build(self._nominal, found | _joined(statistics)))

            tss, sides = np.array([(g.tss, -1 if g.strand == "-" else 1) for g in genes]).T
            own["tss_distance"] = (self._stretch.positions[rows[leads]] - tss) * sides
            own["status"] = pa.repeat(pa.scalar("tested", TEXT), len(keys))
            own |= zip(nominal.column_names, nominal.take(leads).columns, strict=True)
            self._tested.append(tables.build(self._leads, own))
        self._tests, self._scans, self._n_rows = [], [], 0

    def leads(self) -> pa.Table:
        """Return a row for each test that has been flushed or left untested, in no order."""
        found, schema = [*self._tested], self._leads.schema
        if self.untested or not found:
            found.append(tables.from_rows(self._leads, self.untested))
        plain = (each.cast(pa.schema(map(schema.field, each.column_names))) for each in found)
        return pa.concat_tables(plain, promote_options="default")


def _joined(columns: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {name: np.concatenate([each[name] for each in columns]) for name in columns[0]}


@dataclass(frozen=True)
class PartScanner:
    scan: Scan
    traits: Traits
    test: WindowTest
    seed: int
    tables: tuple[Table, Table]  # of the nominal statistics, and of the leads
    nominal: Parts
    leads: Parts
    dropped: Parts | None = None  # for the collinear variants
    score_parts: Parts | None = None  # for the donors' parts in each test

    def run(self, parts: Sequence[Sequence[Phenotype]], executor: Executor, label: str) -> pa.Table:
        """Test the parts that are still missing, and return the leads of all."""
        small_tests = small_windows(self.scan) * self._n_tests // TESTS_AS_ONE
        executor.complete(
            self, enumerate(parts), lambda part: self.leads.part(part[0]), label, small_tests
        )
        tables.finish_parts(self.tables[0], self.nominal)
        if self.score_parts:
            self.score_parts.finish()
        return tables.read_parts(self.tables[1], self.leads)

    @property
    def _n_tests(self) -> int:
        """Count those of one phenotype."""
        return sum(len(self.traits.keys(g.name)) for g in self.scan.groups if g.status is None)

    def __call__(self, numbered: tuple[int, Sequence[Phenotype]]) -> None:
        part, phenotypes = numbered
        stretch = self.scan.stretch(phenotypes)
        at_least = self._n_tests * self.scan.genotypes.batches["n_variants"].sum()
        digits = _DIGITS if len(self.scan.groups) > 1 and at_least > tables.HUGE else None
        with tables.parquet_writer(self.tables[0], self.nominal.part(part), digits) as write:
            rows = Rows(stretch, *self.tables, write)
            for some in walk(self.scan, self.traits, phenotypes, stretch=stretch):
                self._test(some, rows)
            rows.flush()
        if self.score_parts:
            write_parts(rows.parts, self.score_parts.part(part, ".npz"))
        if rows.collinear and self.dropped:
            lost = tables.from_rows(DROPPED_VARIANTS, rows.collinear)
            tables.write_parquet(lost, self.dropped.part(part, "-collinear.parquet"))
        tables.write_parquet(rows.leads(), self.leads.part(part))

    def _test(self, some: Neighbours, rows: Rows) -> None:
        group, tests, jobs = some.group.name, [], []
        traits = [
            (key, [each or "" for each in key.values()], self.traits.prepare(some, key))
            for key in self.traits.keys(group)
        ]
        for index, (own, window) in enumerate(zip(some.phenotypes, some.windows, strict=True)):
            for key, names, nulls in traits:
                tests.append(({"group": group, **own.labels, **key}, own))
                seed = seed_of(self.seed, *own.labels.values(), group, *names)
                jobs.append(Job(null := nulls[index], window, seed))
                if self.score_parts and not isinstance(null, str):
                    rows.parts[group, *own.labels.values(), *names] = donors_parts(null, some)
        left = dict(enumerate(jobs))
        for scans in self.test.scan_all(jobs, some.shared):
            rows.add(tests, scans)
            for index in scans.jobs[scans.leads].tolist():
                del left[index]
        rows.untested += [{**tests[index][0], "status": job.excuse} for index, job in left.items()]
