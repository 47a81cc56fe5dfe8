"""Walk through the hits of a folder, each with its window and its trait as they were scanned."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from varqtl import interrupts
from varqtl.analyses.contexts.context import Context, ContextTraits
from varqtl.analyses.contexts.spec import CONTEXTS
from varqtl.analyses.finemap.spec import HIT
from varqtl.analyses.finemap.stats import Given
from varqtl.errors import InputError
from varqtl.results.opened import Results
from varqtl.results.steps import MAP
from varqtl.scan.genotypes import Stretch
from varqtl.scan.opened import Gene, Scan
from varqtl.scan.walk import Neighbours, panels, window_of
from varqtl.stats.regression.prepared import PreparedTrait, prepare_trait
from varqtl.stats.regression.variants import Panel
from varqtl.stats.traits.kinds import KINDS

_NAMES = [column.name for column in HIT]


@dataclass(frozen=True)
class Hit:
    key: dict[str, Any]  # the columns of HIT
    stretch: Stretch
    window: Panel
    given: Given


@dataclass(frozen=True)
class Hits:
    """What is needed to prepare any hit again. It travels to a worker as paths."""

    scan: Scan
    contexts: dict[str, Context]

    @classmethod
    def of(cls, results: Results) -> tuple["Hits", list[tuple[int, pd.DataFrame]]]:
        """Also return the hits, by part of the scan."""
        entry = results.folder.require(MAP.name)
        if entry["edition"] != MAP.edition:
            raise InputError(
                f"{results.name}: it was scanned by varqtl {entry['varqtl_version']}, whose test "
                "gives other numbers. Run `varqtl map` on it again, with --overwrite."
            )
        found, contexts = [results.hits], {}
        if results.folder.finished(CONTEXTS.name):
            tested = results.interactions
            found.append(tested[tested["qvalue"] <= entry["options"]["fdr"]])
            contexts = {name: results.context(name) for name in sorted(set(tested["context"]))}
        rows = pd.concat([each.reindex(columns=_NAMES).astype(object) for each in found])
        rows = rows.reset_index(drop=True)
        rows = rows.where(rows.notna(), None)
        parts = rows["gene_id"].map(results.scan.genes.set_index("gene_id")["part"])
        return cls(results.scan, contexts), [(int(part), own) for part, own in rows.groupby(parts)]

    def walk(self, part: int, rows: pd.DataFrame) -> Iterator[list[Hit]]:
        """Yield the hits of each gene in each group."""
        genes = [gene for gene in self.scan.parts[part] if gene.gene_id in set(rows["gene_id"])]
        stretch, keys = self.scan.stretch(genes), rows.to_dict("records")
        for group, panel in panels(self.scan, stretch, set(rows["group"])):
            for gene in genes:
                own = [k for k in keys if (k["group"], k["gene_id"]) == (group.name, gene.gene_id)]
                interrupts.check()
                window = window_of(self.scan, stretch, panel, gene)
                yield [
                    Hit(key, stretch, window, partial(self._prepare, key, gene, stretch, window))
                    for key in own
                ]

    def _prepare(
        self,
        key: dict[str, Any],
        gene: Gene,
        stretch: Stretch,
        window: Panel,
        rows: list[int],
    ) -> PreparedTrait | str:
        group = self.scan.group(key["group"])
        if context := self.contexts.get(key["context"]):
            index = context.find(key["group"], key["level"])
            own = Neighbours([gene], context.records_of([gene]), [window], group, stretch)
            return ContextTraits(context).in_contrast(own, index, key["trait"], rows)[0]
        adjustment = group.adjustments[key["trait"]]
        if rows:
            adjustment = adjustment.given(window.dosages_of(rows))
        return prepare_trait(self.scan.records(gene)[group.units], KINDS[key["trait"]], adjustment)
