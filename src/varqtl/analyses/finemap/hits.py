"""Walk through the hits of a folder, each with its window and its trait as they were scanned."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from varqtl import interrupts
from varqtl.analyses.finemap.spec import FINEMAP, HIT
from varqtl.results import Results
from varqtl.scan.genotypes import Stretch
from varqtl.scan.opened import Scan
from varqtl.scan.walk import Neighbours, Traits, walk
from varqtl.stats.regression.prepared import PreparedTrait
from varqtl.stats.regression.variants import Panel

_NAMES = [column.name for column in HIT]


@dataclass(frozen=True)
class Hit:
    key: dict[str, Any]  # the columns of HIT
    traits: Traits
    alone: Neighbours

    @property
    def stretch(self) -> Stretch:
        return self.alone.stretch

    @property
    def window(self) -> Panel:
        return self.alone.windows[0]

    def given(self, rows: list[int]) -> PreparedTrait | str:
        """Prepare the trait with the variants in some rows as covariates."""
        return self.traits.prepare(self.alone, self.key, rows)[0]


@dataclass(frozen=True)
class Hits:
    """What is needed to prepare any hit again. It travels to a worker as paths."""

    scan: Scan
    traits: list[Traits]

    @classmethod
    def of(cls, results: Results) -> tuple["Hits", list[tuple[int, pd.DataFrame]]]:
        """Also return the hits, by part of the scan."""
        found = [
            each
            for analysis in (*FINEMAP.needs, *FINEMAP.uses)
            if results.folder.finished(analysis.name)
            for each in analysis.part("run", "scanned", lambda _: ())(results)
        ]
        rows = pd.concat(
            [
                hits.reindex(columns=_NAMES).astype(object).assign(source=number)
                for number, (_, hits) in enumerate(found)
            ],
            ignore_index=True,
        )
        rows = rows.where(rows.notna(), None)
        return cls(results.scan, [traits for traits, _ in found]), results.scan.by_part(rows)

    def walk(self, part: int, rows: pd.DataFrame) -> Iterator[list[Hit]]:
        """Yield the hits of each gene in each group."""
        genes = self.scan.genes_of(part, rows)
        stretch = self.scan.stretch(genes)
        for group in (each.name for each in self.scan.groups):
            found: dict[str, list[Hit]] = {gene.gene_id: [] for gene in genes}
            for source, own in rows[rows["group"] == group].groupby("source"):
                traits, keys = self.traits[source], own[_NAMES].to_dict("records")
                for some in walk(
                    self.scan, traits, self.scan.genes_of(part, own), [group], stretch
                ):
                    for one in some.singly():
                        name = one.phenotypes[0].gene_id
                        found[name] += [Hit(k, traits, one) for k in keys if k["gene_id"] == name]
            for hits in filter(None, found.values()):
                interrupts.check()
                yield hits
