"""Follow up a scan's hits: what explains them, and their further signals."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from varqtl.analyses.cis.spec import ANSWERS, QTLS, SIGNALS, MapOptions
from varqtl.analyses.cis.states import StateFiles
from varqtl.analyses.cis.stats import CONDITIONAL_QUESTIONS, QUESTIONS, Hit
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.columns import KEY
from varqtl.folder.steps import Workspace
from varqtl.scan.opened import Scan
from varqtl.scan.walk import MainTraits, walk
from varqtl.seeds import seed_of
from varqtl.stats.permutation.scan import WindowTest
from varqtl.stats.traits.kinds import DISPERSION, KINDS
from varqtl.stats.traits.methods import DEFAULT_METHOD, METHODS
from varqtl.wording import counted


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
        (part, hits), scan, options = task, self.scan, self.options
        test, answers, signals = WindowTest(options.permutations, options.test), [], []
        traits = MainTraits(scan, tuple(set(hits["trait"])))
        for some in walk(scan, traits, scan.genes_of(part, hits), set(hits["group"])):
            group, stretch = some.group, some.stretch
            places = {gene.gene_id: place for place, gene in enumerate(some.phenotypes)}
            for row in hits[
                (hits["group"] == group.name) & hits["gene_id"].isin(places)
            ].itertuples():
                place, trait = places[row.gene_id], KINDS[row.trait]
                gene = some.phenotypes[place]
                hit = Hit(
                    some.records[place][group.units],
                    group.adjustments,
                    some.windows[place],
                    stretch.row_of(row.variant),
                    METHODS[options.method],
                    partial(scan.cells, gene, group),
                    partial(seed_of, options.seed, gene.gene_id, group.name),
                    partial(self.states.read, group.name, gene) if self.states else None,
                )
                key = {"group": group.name, "gene_id": gene.gene_id, "trait": row.trait}
                answer: dict[str, Any] = {}
                further = CONDITIONAL_QUESTIONS.get(trait, []) if options.conditional else []
                for question in QUESTIONS.get(trait, []) + further:
                    answer |= question(hit)
                if "mean_variant" in answer:
                    answer["mean_variant"] = stretch.describe(answer["mean_variant"])["variant"]
                answers.append(key | answer)
                if options.conditional:
                    found = hit.signals(trait, test, row.cutoff)
                    signals += [
                        key
                        | {"symbol": gene.symbol, "rank": rank}
                        | stretch.describe(each.row)
                        | each.statistics
                        for rank, each in enumerate(found, 1)
                    ]
        tables.write_parquet(tables.from_rows(SIGNALS, signals), self.signals.part(part))
        tables.write_parquet(tables.from_rows(QTLS, answers), self.answers.part(part))
