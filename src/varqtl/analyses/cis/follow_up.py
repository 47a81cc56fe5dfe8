"""Follow up a scan's hits: what explains them, and their further signals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.cis.spec import ANSWERS, QTLS, SIGNALS, MapOptions
from varqtl.analyses.cis.states import StateFiles
from varqtl.analyses.cis.stats import CONDITIONAL_QUESTIONS, QUESTIONS, Hit
from varqtl.arrays import IntArray
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.columns import KEY
from varqtl.folder.steps import Workspace
from varqtl.scan.genotypes import Stretch
from varqtl.scan.opened import Gene, Scan, ScanGroup
from varqtl.scan.walk import MainTraits, walk
from varqtl.seeds import seed_of
from varqtl.stats.permutation.scan import WindowTest
from varqtl.stats.regression.prepared import PreparedTrait, prepare_traits
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.kinds import DISPERSION, KINDS, Trait
from varqtl.stats.traits.methods import DEFAULT_METHOD, METHODS
from varqtl.stats.traits.records import Records
from varqtl.wording import counted

_CELLS_HELD = 30_000_000  # over all the genes that a task has read


def follow_up(
    qtls: pd.DataFrame, scan: Scan, options: MapOptions, work: Workspace
) -> tuple[pd.DataFrame, pd.DataFrame, list[dict[str, Any]]]:
    """Return the QTL table with its hits' answers, their signals, and a record of cell states."""
    is_hit = (qtls["qvalue"] <= options.fdr).where(qtls["qvalue"].notna()).astype(float)
    cutoff = options.fdr * is_hit.groupby([qtls["group"], qtls["trait"]]).transform("mean")
    asked = qtls["trait"].isin([trait.name for trait in QUESTIONS]) | options.conditional
    hits = qtls.assign(cutoff=cutoff).loc[asked & (is_hit == 1), [*KEY, "variant", "cutoff"]]
    asking = f"{options.fdr}-{options.conditional}"
    answers, signals = (work.scratch(f"{name}-{asking}") for name in ("answers", "signals"))
    states, tasks = None, scan.by_part(hits)
    if scan.plan["method"] == DEFAULT_METHOD:
        states = StateFiles(scan, work.scratch("states").path)
        states.write(set(hits.loc[hits["trait"] == DISPERSION.name, "group"]), work.executor)
    work.executor.complete(
        _FollowUp(scan, options, states, answers, signals),
        tasks,
        lambda task: answers.part(task[0]),
        f"Following up {counted(len(hits), 'hit')}",
        len(hits) // max(len(tasks), 1),
    )
    names = [column.name for column in ANSWERS]
    found = tables.read_parts(QTLS, answers).to_pandas()[KEY + names]
    return (
        qtls.drop(columns=names, errors="ignore").merge(found, on=KEY, how="left"),
        hits[KEY].merge(tables.read_parts(SIGNALS, signals).to_pandas(), on=KEY),
        states.facts(found[found["trait"] == DISPERSION.name]) if states else [],
    )


@dataclass(frozen=True)
class _FollowUp:
    scan: Scan
    options: MapOptions
    states: StateFiles | None
    answers: Parts
    signals: Parts

    def __call__(self, task: tuple[int, pd.DataFrame]) -> None:
        """Follow up one part's hits: `group`, `gene_id`, `trait`, `variant` and `cutoff`."""
        (part, hits), options = task, self.options
        test, answers, signals = WindowTest(options.permutations, options.test), [], []
        for row, gene, stretch, hit in self._hits(part, hits):
            key, trait = {name: getattr(row, name) for name in KEY}, KINDS[row.trait]
            answer: dict[str, Any] = {}
            further = CONDITIONAL_QUESTIONS.get(trait, []) if options.conditional else []
            for question in QUESTIONS.get(trait, []) + further:
                answer |= question(hit)
            if "mean_variant" in answer:
                answer["mean_variant"] = stretch.describe(answer["mean_variant"])["variant"]
            answers.append(key | answer)
            if options.conditional:
                signals += [
                    key
                    | {"symbol": gene.symbol, "rank": rank}
                    | stretch.describe(each.row)
                    | each.statistics
                    for rank, each in enumerate(hit.signals(trait, test, row.cutoff), 1)
                ]
        tables.write_parquet(tables.from_rows(SIGNALS, signals), self.signals.part(part))
        tables.write_parquet(tables.from_rows(QTLS, answers), self.answers.part(part))

    def _hits(self, part: int, hits: pd.DataFrame) -> Iterator[tuple[Any, Gene, Stretch, Hit]]:
        """Yield each row with what its questions need. Hits share whatever is slow to make."""
        scan, options = self.scan, self.options
        by_group = {name: list(own.itertuples()) for name, own in hits.groupby("group")}
        cells, states = _Cells(scan, hits), self.states
        traits = MainTraits(scan, tuple(set(hits["trait"])))
        for some in walk(scan, traits, scan.genes_of(part, hits), set(by_group)):
            group, ids = some.group, [gene.gene_id for gene in some.phenotypes]
            rows = [row for row in by_group[group.name] if row.gene_id in ids]
            places = [ids.index(row.gene_id) for row in rows]
            records = some.records[places].take(group.units, axis=1)
            nulls = cache(partial(_nulls, records, group))
            for index, (row, place) in enumerate(zip(rows, places, strict=True)):
                gene = some.phenotypes[place]
                hit = Hit(
                    records[index],
                    partial(_null, nulls, index),
                    group.adjustments,
                    some.windows[place],
                    some.stretch.row_of(row.variant),
                    METHODS[options.method],
                    partial(cells.of, gene, group),
                    partial(seed_of, options.seed, gene.gene_id, group.name),
                    partial(states.read, group.name, gene) if states else None,
                )
                yield row, gene, some.stretch, hit


def _nulls(records: Records, group: ScanGroup, trait: Trait) -> list[PreparedTrait | str]:
    return prepare_traits(records, trait, group.adjustments[trait.name])


def _null(nulls: Callable[[Trait], list], index: int, trait: Trait) -> PreparedTrait | str:
    return nulls(trait)[index]


class _Cells:
    """As `Scan.cells`, but a gene is read once for all groups where its dispersion is a hit."""

    def __init__(self, scan: Scan, hits: pd.DataFrame) -> None:
        self._scan, self._hits = scan, hits[hits["trait"] == DISPERSION.name]
        self._read: dict[Gene, dict[str, Expression]] = {}

    def of(self, gene: Gene, group: ScanGroup) -> tuple[Expression, IntArray]:
        store = self._scan.store
        if gene not in self._read:
            if len(self._read) * len(store.size_factors) > _CELLS_HELD:
                self._read.popitem()
            names = list(self._hits["group"][self._hits["gene_id"] == gene.gene_id])
            groups, rows = list(map(store.group, names)), np.array([gene.row])
            found = self._scan.expression(gene.partition, groups, rows)
            self._read[gene] = dict(zip(names, found, strict=True))
        return self._read[gene][group.name], group.units - store.group(group.name).units.start
