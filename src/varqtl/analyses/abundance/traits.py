"""The groups' abundances, as phenotypes for the pass over the genome and for a locus's window."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from varqtl.analyses.abundance.plan import cells_file
from varqtl.analyses.abundance.spec import CELLS
from varqtl.analyses.abundance.stats import Groups, Nulls, abundances
from varqtl.arrays import FloatArray, IntArray
from varqtl.folder.atomic import read_array
from varqtl.scan.genome import Chunk, GenomeTests, Variants
from varqtl.scan.opened import Gene, Key, Scan, ScanGroup
from varqtl.scan.walk import Neighbours, genes_at_once
from varqtl.stats import trans
from varqtl.stats.regression.prepared import PreparedTrait, regress_traits
from varqtl.stats.regression.variants import Panel
from varqtl.stats.traits.records import Records

# By group and locus, the other groups that its lead variant changes.
CHANGED = "changed.json"


@dataclass(frozen=True)
class Condition:
    """The groups that share a donor's cells, the rarest first."""

    names: list[str]
    cells: IntArray  # (groups, donors)
    donors: ScanGroup

    @classmethod
    def of(cls, scan: Scan, group: str) -> "Condition":
        entries = enumerate(scan.plan["groups"])
        number, names = next((n, each["names"]) for n, each in entries if group in each["names"])
        return cls(names, read_array(cells_file(scan.path, number)), scan.group(group))

    def nulls(self, changed: Groups = ()) -> list[PreparedTrait | str]:
        records, step = abundances(self.cells, changed), genes_at_once(self.donors)
        regress = partial(
            regress_traits, trait=CELLS, adjustment=self.donors.adjustments[CELLS.name]
        )
        return [
            each for at in range(0, len(records), step) for each in regress(records[at:][:step])
        ]

    def remembered(self) -> Nulls:
        return lru_cache(maxsize=4)(self.nulls)

    def null(
        self, group: str, changed: Sequence[int] = (), given: FloatArray | None = None
    ) -> PreparedTrait | str:
        """Return one group's null model, with any dosages `given` as covariates."""
        adjustment = self.donors.adjustments[CELLS.name]
        records = abundances(self.cells, tuple(changed))[[self.names.index(group)]]
        adjustment = adjustment if given is None else adjustment.given(given)
        return regress_traits(records, CELLS, adjustment)[0]


@dataclass(frozen=True)
class AllGroups(GenomeTests):
    """Each group against all others of its condition. A chunk is a condition."""

    # Many blocks of variants have a candidate, so a chunk's null models are kept.
    _kept: dict[str, list[PreparedTrait | str]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return AllGroups, (self.scan, self.threshold)

    def _plain(self, chunk: Chunk) -> list[PreparedTrait | str]:
        if chunk.group not in self._kept:
            self._kept[chunk.group] = Condition.of(self.scan, chunk.group).nulls()
        return self._kept[chunk.group]

    def chunks(self, work: Path) -> list[Chunk]:
        return [
            Chunk(
                (names := entry["names"])[0],
                CELLS.name,
                [_phenotype(name) for name in (names if len(names) > 2 else names[:1])],
                {},
                work / f"groups-{number:03d}.npy",
            )
            for number, entry in enumerate(self.scan.plan["groups"])
        ]

    def nulls(self, chunk: Chunk) -> Iterator[PreparedTrait | str]:
        return iter(self._plain(chunk)[: len(chunk.genes)])

    def loci(
        self, chunk: Chunk, gene: Gene, variants: Variants, candidates: Panel
    ) -> Iterator[dict[str, Any]]:
        prepared = self._plain(chunk)[chunk.genes.index(gene)]
        assert not isinstance(prepared, str), "a declined group has no candidates"
        positions = variants["position"][candidates.held]
        for row, statistics in trans.find_loci(prepared, candidates, positions, self.threshold):
            site = {name: values[candidates.held[row]] for name, values in variants.items()}
            yield {"group": gene.gene_id, "gene_id": "", "trait": CELLS.name} | site | statistics


def _phenotype(group: str) -> Gene:
    return Gene(group, None, "", 0, None, None, 0, 0, -1)


@dataclass(frozen=True)
class LocusTraits:
    """A group at a locus, against the groups that the locus's lead variant leaves alone."""

    scan: Scan

    def records_of(self, phenotypes: Sequence[Gene]) -> Records:
        return np.empty((len(phenotypes), 0), [])

    def keys(self, group: str) -> list[Key]:
        return [{"trait": CELLS.name}]

    def changed(self, group: str, locus: str) -> Groups:
        return tuple(json.loads((self.scan.path / CHANGED).read_text("utf-8"))[group][locus])

    def prepare(
        self, some: Neighbours, key: Key, given: Sequence[int] = ()
    ) -> list[PreparedTrait | str]:
        name, dosages = some.group.name, some.windows[0].dosages_of(list(given)) if given else None
        condition = Condition.of(self.scan, name)
        return [
            condition.null(name, self.changed(name, e.gene_id), dosages) for e in some.phenotypes
        ]
