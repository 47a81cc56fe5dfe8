"""Write one part's nominal statistics and leads: a run of genes, in every group and trait."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Protocol

from varqtl.association.prepared import PreparedTrait, prepare_traits
from varqtl.association.runs import Job, SharedWork
from varqtl.association.scan import WindowTest
from varqtl.association.variants import Panel
from varqtl.pipeline.scan.rows import Key, Rows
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

    def records_of(self, genes: list[Gene]) -> Records: ...

    def prepare(self, genes: Neighbours) -> Iterator[tuple[Key, list[PreparedTrait | str]]]:
        """Yield each trait's columns of the key, and its null model in each of the genes."""


@dataclass(frozen=True)
class MainTraits:
    scan: Scan
    names: tuple[str, ...]
    nominal, leads, groups = NOMINAL, QTLS, None

    def records_of(self, genes: list[Gene]) -> Records:
        return self.scan.records_of(genes)

    def prepare(self, genes: Neighbours) -> Iterator[tuple[Key, list[PreparedTrait | str]]]:
        records = genes.records.take(genes.group.units, axis=1)
        for name in self.names:
            yield (
                {"trait": name},
                prepare_traits(records, KINDS[name], genes.group.adjustments[name]),
            )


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
        stretch, records = self.scan.stretch(genes), traits.records_of(genes)
        with tables.parquet_writer(traits.nominal, self.nominal.part(part)) as write:
            rows = Rows(stretch, traits.nominal, traits.leads, write)
            for group, panel in panels(self.scan, stretch, traits.groups):
                shared, step = SharedWork(panel), genes_at_once(group, len(panel.rows))
                for own in (slice(start, start + step) for start in range(0, len(genes), step)):
                    windows = [window_of(self.scan, stretch, panel, gene) for gene in genes[own]]
                    self._test(
                        Neighbours(genes[own], records[own], windows, group, stretch), shared, rows
                    )
            rows.flush()
        if rows.collinear and self.dropped:
            lost = tables.from_rows(DROPPED_VARIANTS, rows.collinear)
            tables.write_parquet(lost, self.dropped.part(part, "-collinear.parquet"))
        tables.write_parquet(rows.leads(), self.leads.part(part))

    def _test(self, genes: Neighbours, shared: SharedWork, rows: Rows) -> None:
        traits = [
            (labels, [each or "" for each in labels.values()], nulls)
            for labels, nulls in self.traits.prepare(genes)
        ]
        group, tests, jobs = genes.group.name, [], []
        for index, (gene, window) in enumerate(zip(genes.genes, genes.windows, strict=True)):
            for labels, names, nulls in traits:
                tests.append(({"group": group, "gene_id": gene.gene_id, **labels}, gene))
                jobs.append(
                    Job(nulls[index], window, seed_of(self.seed, gene.gene_id, group, *names))
                )
        left = dict(enumerate(jobs))
        for scans in self.test.scan_all(jobs, shared):
            rows.add(tests, scans)
            for index in scans.jobs[scans.leads].tolist():
                del left[index]
        rows.untested += [{**tests[index][0], "status": job.excuse} for index, job in left.items()]
