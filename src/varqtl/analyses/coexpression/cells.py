"""Read genes from a scan's store, as the sides of pairs in one of its groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import pandas as pd

from varqtl.analyses.coexpression.covariance import Anchor, Profiles
from varqtl.analyses.coexpression.stats import prepare_pairs
from varqtl.arrays import FloatArray, IntArray
from varqtl.scan.opened import Gene, Scan, ScanGroup
from varqtl.scan.walk import genes_at_once
from varqtl.stats.regression.prepared import Adjustment, PreparedTrait
from varqtl.stats.regression.single_variant import filled
from varqtl.stats.traits.foreign import average
from varqtl.stats.traits.kinds import DISPERSION
from varqtl.stats.traits.records import Records, enough_molecules

# The products of anchors, partners and donors that are held at once.
_PRODUCTS = 1 << 23
_MOST_PARTNERS = 128


def genes_by_id(scan: Scan) -> dict[str, Gene]:
    return {row.gene_id: Gene(*row) for row in scan.genes.itertuples(index=False)}


@dataclass(frozen=True)
class GroupCells:
    scan: Scan
    group: ScanGroup

    @cached_property
    def units(self) -> IntArray:
        """The scanned donors among the group's units."""
        return self.group.units - self.scan.store.group(self.group.name).units.start

    @cached_property
    def _exposures(self) -> FloatArray:
        n_cells = self.scan.store.units["n_cells"].to_numpy()
        return np.add.reduceat(self.scan.store.size_factors, n_cells.cumsum() - n_cells)

    def adjustment(self, gene: Gene) -> Adjustment:
        """A covariance takes that of dispersion, which is a gene's covariance with itself."""
        return self.group.adjustments[DISPERSION.name].in_fold(gene.fold)

    def testable(self) -> set[str]:
        """Return the genes with the molecules for a dispersion, scanned or not."""
        found: set[str] = set()
        for partition in range(self.scan.store.n_partitions):
            records = self.scan.partition(partition)[:, self.group.units]
            ids = np.array(self.scan.store.gene_ids(partition), object)
            found.update(ids[enough_molecules(records, DISPERSION)])
        return found

    def dosages(self, variants: pd.DataFrame) -> FloatArray:
        """Return those of some rows with a `chromosome`, `position`, `ref` and `alt`."""
        sites = variants[["chromosome", "position", "ref", "alt"]].astype({"position": int})
        found = self.scan.genotypes.dosages_at(sites)[:, self.group.columns]
        return np.array([filled(each) for each in found])

    def blocks(
        self, genes: Sequence[Gene], n_anchors: int = 1, factors: FloatArray | None = None
    ) -> Iterator[tuple[list[Gene], Profiles]]:
        """Yield some genes a few at a time, in the order of the store."""
        own, exposures = self.scan.store.group(self.group.name), self._exposures
        step = int(np.clip(_PRODUCTS // (n_anchors * len(own.usable)), 1, _MOST_PARTNERS))
        ordered = sorted(genes, key=lambda gene: (gene.partition, gene.row))
        for partition, run in groupby(ordered, lambda gene: gene.partition):
            within, traits = list(run), self.scan.partition(partition)
            for some in (within[first : first + step] for first in range(0, len(within), step)):
                rows = np.array([gene.row for gene in some])
                (cells,) = self.scan.expression(partition, [own], rows)
                known = traits[rows[:, None], self.group.units]
                weights = np.nan_to_num(1 / known["dispersion_noise"].astype(float))
                dispersions = average(np.nan_to_num(known["dispersion"]), weights)[:, 0]
                everywhere = traits["molecules"][rows] / np.sqrt(exposures * exposures.sum())
                cells = replace(cells, factors=factors)
                yield some, Profiles.of(cells, self.units, np.maximum(dispersions, 0), everywhere)

    def profile(self, gene: Gene, factors: FloatArray | None = None) -> Profiles:
        """`factors` multiply the gene's mean in each cell."""
        return next(self.blocks([gene], factors=factors))[1]

    def relative(self, gene: Gene) -> FloatArray:
        """Return each cell's count over what its donor's mean leads one to expect, or NaN."""
        cells = self.profile(gene).cells
        sizes, starts = next(cells.size_factors()), cells.offsets[:-1]
        counts = np.bincount(cells.counts.cells, cells.counts.counts, len(sizes))
        means = np.add.reduceat(counts, starts) / np.add.reduceat(sizes, starts)
        means[(means == 0) | ~cells.usable] = np.nan
        return counts / sizes / means.repeat(np.diff(cells.offsets))

    def records(
        self, gene: Gene, partners: Sequence[Gene], factors: FloatArray | None = None
    ) -> Records:
        """Return the trait (partners, donors) of a gene's pairs."""
        (anchor, row), found = Anchor.of(self.profile(gene, factors)), dict[str, Records]()
        for some, profiles in self.blocks(partners):
            values = anchor.covariances(profiles, profiles.products(row[:, None])[0])
            records = anchor.records(profiles, values, np.arange(len(some)))
            found |= dict(zip((each.gene_id for each in some), records, strict=True))
        return np.array([found[each.gene_id] for each in partners])

    def tested(self, gene: Gene, partner: Gene) -> PreparedTrait | str:
        return next(self.prepare(gene, self.records(gene, [partner])))

    def prepare(
        self, gene: Gene, records: Records, given: FloatArray | None = None
    ) -> Iterator[PreparedTrait | str]:
        """Yield the null models of a gene's pairs, with any dosages `given` as covariates."""
        adjustment, step = self.adjustment(gene), genes_at_once(self.group)
        adjustment = adjustment if given is None else adjustment.given(given)
        for first in range(0, len(records), step):
            yield from prepare_pairs(records[first : first + step], adjustment)
