"""Write one part's nominal statistics and leads: a run of genes, in every group and trait."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from varqtl.association.prepared import PreparedTrait, prepare_trait
from varqtl.association.scan import Job, SharedWork, WindowScan, WindowTest
from varqtl.association.variants import Panel
from varqtl.pipeline.scan.windows import panels, window_of
from varqtl.results import tables
from varqtl.results.atomic import Parts
from varqtl.results.columns import Table
from varqtl.results.genotypes import Stretch
from varqtl.results.scan import Gene, Scan, ScanGroup
from varqtl.results.steps.scan import DROPPED_VARIANTS, NOMINAL, QTLS
from varqtl.seeds import generator
from varqtl.traits.kinds import KINDS
from varqtl.traits.records import Records

_ROWS_PER_WRITE = 200_000
# With fewer dosages a gene than this, so many genes go through each stage together.
_SMALL, _GENES_AT_ONCE = 200_000, 16

Key = Mapping[str, str | None]


def lead_row(result: WindowScan, stretch: Stretch) -> dict[str, Any]:
    """Return the columns that describe a scan's lead variant."""
    row = stretch.describe(result.rows[result.lead])
    row |= {name: values[result.lead] for name, values in result.statistics.items()}
    return row | {"p_perm": result.p_perm, "p_beta": result.p_beta}


@dataclass(frozen=True)
class PartScanner:
    scan: Scan
    traits: tuple[str, ...]
    test: WindowTest
    seed: int
    nominal: Parts
    dropped: Parts
    leads: Parts

    def __call__(self, part: int) -> None:
        """Write the part's nominal statistics and then, as the mark that it is done, its leads."""
        genes = self.scan.parts[part]
        stretch = self.scan.stretch(genes)
        records = self.scan.records_of(genes)
        leads, collinear = [], []
        with tables.parquet_writer(NOMINAL, self.nominal.part(part)) as write:
            nominal = NominalRows(stretch, write)
            for group, panel in panels(self.scan, stretch):
                for key, gene, trait, result in self._scans(genes, records, stretch, group, panel):
                    leads.append(key | outcome(result, trait, stretch, gene))
                    if not isinstance(result, str):
                        nominal.add(key, result)
                        collinear += [key | stretch.describe(row) for row in result.collinear]
            nominal.flush()
        if collinear:
            rows = tables.from_rows(
                DROPPED_VARIANTS, [r | {"reason": "collinear"} for r in collinear]
            )
            tables.write_parquet(rows, self.dropped.part(part, "-collinear.parquet"))
        tables.write_parquet(tables.from_rows(QTLS, leads), self.leads.part(part))

    def _scans(
        self,
        genes: list[Gene],
        records: list[Records],
        stretch: Stretch,
        group: ScanGroup,
        panel: Panel,
    ) -> Iterator[tuple[dict[str, str], Gene, PreparedTrait | str, WindowScan | str]]:
        """Yield the tests of one group."""
        shared = {trait: SharedWork(panel) for trait in self.traits}
        small = len(panel.held) * len(group.units) < _SMALL * len(genes)
        large = any(each.covariance.is_large for each in group.adjustments.values())
        step = _GENES_AT_ONCE if small and not large else 1
        for start in range(0, len(genes), step):
            run = genes[start : start + step]
            windows = [window_of(self.scan, stretch, panel, gene) for gene in run]
            own = [everyone.take(group.units) for everyone in records[start : start + step]]
            tests = [(index, trait) for index in range(len(run)) for trait in self.traits]
            nulls = [prepare_trait(own[i], KINDS[t], group.adjustments[t]) for i, t in tests]
            jobs = [
                Job(
                    null, windows[i], generator(self.seed, run[i].gene_id, group.name, t), shared[t]
                )
                for (i, t), null in zip(tests, nulls, strict=True)
            ]
            for (i, t), null, result in zip(
                tests, nulls, list(self.test.scan_all(jobs)), strict=True
            ):
                key = {"group": group.name, "gene_id": run[i].gene_id, "trait": t}
                yield key, run[i], null, result


def outcome(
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

    def __init__(
        self, stretch: Stretch, write: Callable[[pa.Table], None], table: Table = NOMINAL
    ) -> None:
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
