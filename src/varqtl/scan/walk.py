"""The one walk through a part of a scan: its groups, and in each the windows of its phenotypes."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Protocol

import numpy as np

from varqtl.arrays import IntArray
from varqtl.scan.genotypes import Stretch
from varqtl.scan.opened import Gene, Key, Phenotype, Scan, ScanGroup
from varqtl.stats.permutation.runs import SharedWork
from varqtl.stats.regression.prepared import PreparedTrait, prepare_traits
from varqtl.stats.regression.variants import Panel, cis_windows, distances_to
from varqtl.stats.traits.kinds import KINDS
from varqtl.stats.traits.records import Records

# The genes that are tested together hold up to so many donors and variants between them.
_DONORS_AT_ONCE, _VARIANTS_AT_ONCE = 16_000, 500_000
_SMALL_WINDOW = 200_000  # dosages
# So many tests of a run hold Python's lock for as long as one test on its own does.
TESTS_AS_ONE = 8


@dataclass(frozen=True)
class Neighbours:
    """Some neighbouring phenotypes in one group, with their records (phenotypes, all units)."""

    phenotypes: Sequence[Any]
    records: Records
    windows: Sequence[Panel]
    group: ScanGroup
    stretch: Stretch
    shared: SharedWork  # by all windows of the stretch in this group

    def singly(self) -> Iterator["Neighbours"]:
        for index in range(len(self.phenotypes)):
            own = slice(index, index + 1)
            parts = {n: getattr(self, n)[own] for n in ("phenotypes", "records", "windows")}
            yield replace(self, **parts)


class Traits(Protocol):
    """What is tested in each phenotype. The walk, and all that uses it, knows no more of them."""

    def records_of(self, phenotypes: Sequence[Any]) -> Records: ...

    def keys(self, group: str) -> list[Key]:
        """Return the columns that name each test of a phenotype in a group, such as `trait`."""

    def prepare(
        self, some: Neighbours, key: Key, given: Sequence[int] = ()
    ) -> list[PreparedTrait | str]:
        """Return each phenotype's null model, or the status that declines it.

        For a single phenotype, the variants in the rows `given` of the stretch can be covariates.
        """


@dataclass(frozen=True)
class MainTraits:
    """The genes' own mean, variance and dispersion, or their bulk values."""

    scan: Scan
    names: tuple[str, ...]

    def records_of(self, phenotypes: Sequence[Gene]) -> Records:
        return self.scan.records_of(phenotypes)

    def keys(self, group: str) -> list[Key]:
        return [{"trait": name} for name in self.names]

    def prepare(
        self, some: Neighbours, key: Key, given: Sequence[int] = ()
    ) -> list[PreparedTrait | str]:
        adjustment = some.group.adjustments[name := str(key["trait"])]
        if given:
            adjustment = adjustment.given(some.windows[0].dosages_of(list(given)))
        return prepare_traits(some.records.take(some.group.units, axis=1), KINDS[name], adjustment)


def walk(
    scan: Scan,
    traits: Traits,
    phenotypes: Sequence[Phenotype],
    groups: Collection[str] | None = None,
    stretch: Stretch | None = None,
) -> Iterator[Neighbours]:
    """Yield neighbouring phenotypes, a few at a time, in each scanned group or in some."""
    scan = scan.holding(phenotypes[0])
    stretch, records = stretch or scan.stretch(phenotypes), traits.records_of(phenotypes)
    spans = [_span(scan, stretch, each) for each in phenotypes]
    first, last = min(start for start, *_ in spans), max(stop for _, stop, _ in spans)
    columns = np.empty(0, int)
    for group in scan.groups:
        if group.status or not traits.keys(group.name) or (groups and group.name not in groups):
            continue
        if not np.array_equal(group.columns, columns):  # Groups mostly have the same donors.
            columns = group.columns
            panel = Panel.of(stretch.values[first:last], columns, scan.plan["maf"])
            panel = replace(panel, rows=panel.rows + first)
        shared, step = SharedWork(panel), genes_at_once(group, len(panel.rows))
        for fold, own in _runs(phenotypes, step):
            windows = [panel.window(*span) for span in spans[own]]
            tested = group.in_fold(fold)
            yield Neighbours(phenotypes[own], records[own], windows, tested, stretch, shared)


def _runs(phenotypes: Sequence[Phenotype], step: int) -> Iterator[tuple[int | None, slice]]:
    """Yield runs of up to `step` phenotypes of one fold. Only genes have folds, and so factors."""
    stop = 0
    for fold, own in groupby(each.fold if isinstance(each, Gene) else None for each in phenotypes):
        first, stop = stop, stop + len(list(own))
        for start in range(first, stop, step):
            yield fold, slice(start, min(start + step, stop))


def _span(scan: Scan, stretch: Stretch, own: Phenotype) -> tuple[int, int, IntArray]:
    """Return where a window starts and stops in the stretch, and its variants' distances."""
    start, stop = cis_windows(stretch.positions, own.tss, scan.plan["window"], own.span)
    return start, stop, distances_to(stretch.positions[start:stop], own.tss, own.span)


def genes_at_once(group: ScanGroup, n_variants: int = 1) -> int:
    """Return how many genes to test together, if each has at most `n_variants`."""
    # With relatives, each whitening can be as large as a matrix of donors by donors.
    if any(each.covariance.is_large for each in group.adjustments.values()):
        return 1
    return max(min(_DONORS_AT_ONCE // len(group.units), _VARIANTS_AT_ONCE // max(n_variants, 1)), 1)


def small_windows(scan: Scan) -> int:
    """Count the windows of an average part in one group, if they are small; else return 0."""
    n_genes = sum(map(len, scan.parts))
    dosages = scan.genotypes.batches["n_variants"].sum() * len(scan.genotypes.samples)
    if dosages >= _SMALL_WINDOW * n_genes:
        return 0
    return n_genes // len(scan.parts)
