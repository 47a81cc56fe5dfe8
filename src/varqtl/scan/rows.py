"""Gather the answers of a part's scans as the rows of its tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from varqtl.folder import tables
from varqtl.folder.analysis import TEXT, Table
from varqtl.scan.genotypes import Stretch
from varqtl.scan.opened import Gene
from varqtl.stats.permutation.scan import Scans

_ROWS_PER_WRITE = 200_000

# The columns that name a test.
Key = Mapping[str, str | None]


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
        self._tests: list[tuple[Key, Gene]] = []
        self._scans: list[Scans] = []
        self._n_rows = 0
        self._tested: list[pa.Table] = []
        self.untested: list[Key] = []
        self.collinear: list[dict[str, Any]] = []

    def add(self, tests: Sequence[tuple[Key, Gene]], scans: Scans) -> None:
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
