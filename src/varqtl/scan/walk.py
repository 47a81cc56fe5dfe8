"""The one walk through a part of a scan: its groups, and in each the windows of its phenotypes."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from varqtl.analyses.cis.spec import DROPPED_VARIANTS, NOMINAL, QTLS
from varqtl.folder import tables
from varqtl.folder.analysis import Table
from varqtl.folder.atomic import Parts
from varqtl.scan.genotypes import Stretch
from varqtl.scan.opened import Gene, Scan, ScanGroup
from varqtl.scan.rows import Key, Rows
from varqtl.seeds import seed_of
from varqtl.stats.permutation.runs import Job, SharedWork
from varqtl.stats.permutation.scan import WindowTest
from varqtl.stats.regression.prepared import PreparedTrait, prepare_traits
from varqtl.stats.regression.variants import Panel, cis_windows
from varqtl.stats.traits.kinds import KINDS
from varqtl.stats.traits.records import Records

# The genes that are tested together hold up to so many donors and variants between them.
_DONORS_AT_ONCE, _VARIANTS_AT_ONCE = 16_000, 500_000
_SMALL_WINDOW = 200_000  # dosages
# So many tests of a run hold Python's lock for as long as one test on its own does.
TESTS_AS_ONE = 8


def panels(
    scan: Scan, stretch: Stretch, only: Collection[str] | None = None
) -> Iterator[tuple[ScanGroup, Panel]]:
    """Yield each scanned group, or `only` some, with the variants that it can test."""
    for group in scan.groups:
        if group.status is None and (only is None or group.name in only):
            yield group, Panel.of(stretch.values, group.columns, scan.plan["maf"])


def window_of(scan: Scan, stretch: Stretch, panel: Panel, gene: Gene) -> Panel:
    """Return the part of a stretch's panel that is in a gene's window."""
    start, stop = cis_windows(stretch.positions, gene.tss, scan.plan["window"], gene.span)
    offsets = stretch.positions[start:stop] - gene.tss
    return panel.window(start, stop, np.maximum(np.maximum(-offsets, offsets - gene.span), 0))


def genes_at_once(group: ScanGroup, n_variants: int = 1) -> int:
    """Return how many genes to test together, if each has at most `n_variants`."""
    # With relatives, each whitening can be as large as a matrix of donors by donors.
    if any(each.covariance.is_large for each in group.adjustments.values()):
        return 1
    return max(min(_DONORS_AT_ONCE // len(group.units), _VARIANTS_AT_ONCE // max(n_variants, 1)), 1)


def small_windows(scan: Scan) -> int:
    """Count the windows of an average part in all groups, if they are small; else return 0."""
    n_genes = sum(map(len, scan.parts))
    dosages = scan.genotypes.batches["n_variants"].sum() * len(scan.genotypes.samples)
    if dosages >= _SMALL_WINDOW * n_genes:
        return 0
    return n_genes * sum(group.status is None for group in scan.groups) // len(scan.parts)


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
