"""Follow up a scan's hits: their further columns, and their independent signals."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from varqtl.association.follow_up import CONDITIONAL_QUESTIONS, QUESTIONS, Hit
from varqtl.association.scan import WindowTest
from varqtl.options import MapOptions
from varqtl.pipeline.execution.executors import Executor
from varqtl.pipeline.scan.state_files import StateFiles
from varqtl.pipeline.scan.windows import panels, window_of
from varqtl.results import tables
from varqtl.results.atomic import Parts
from varqtl.results.folder import Step
from varqtl.results.scan import Scan
from varqtl.results.steps.scan import ANSWERS, KEY, QTLS, SIGNALS
from varqtl.seeds import seed_of
from varqtl.traits.kinds import DISPERSION, KINDS
from varqtl.traits.methods import DEFAULT_METHOD, METHODS
from varqtl.wording import counted


def follow_up(
    qtls: pd.DataFrame, scan: Scan, options: MapOptions, step: Step, executor: Executor
) -> tuple[pd.DataFrame, pd.DataFrame, list[dict[str, Any]]]:
    """Return the QTL table with its hits' answers, their signals, and a record of cell states."""
    is_hit = (qtls["qvalue"] <= options.fdr).where(qtls["qvalue"].notna()).astype(float)
    cutoff = options.fdr * is_hit.groupby([qtls["group"], qtls["trait"]]).transform("mean")
    asked = qtls["trait"].isin([trait.name for trait in QUESTIONS]) | options.conditional
    hits = qtls.assign(cutoff=cutoff).loc[asked & (is_hit == 1), [*KEY, "variant", "cutoff"]]
    parts = hits["gene_id"].map(scan.genes.set_index("gene_id")["part"])
    work = step.work / f"fdr-{options.fdr}"
    answers, signals = (Parts(work / name).start() for name in ("answers", "signals"))
    tasks = [(int(p), rows) for p, rows in hits.groupby(parts) if not answers.part(p).exists()]
    states = StateFiles(scan, step.work) if scan.plan["method"] == DEFAULT_METHOD else None
    if states:
        states.write(set(hits.loc[hits["trait"] == DISPERSION.name, "group"]), executor)
    job = _FollowUp(scan, options, states, answers, signals)
    executor.run(
        job, tasks, f"Following up {counted(len(hits), 'hit')}", len(hits) // max(len(tasks), 1)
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
        wanted = set(hits["gene_id"])
        genes = {gene.gene_id: gene for gene in scan.parts[part] if gene.gene_id in wanted}
        stretch = scan.stretch(list(genes.values()))
        test, answers, signals = WindowTest(options.permutations, options.test), [], []
        for group, panel in panels(scan, stretch, set(hits["group"])):
            for row in hits[hits["group"] == group.name].itertuples():
                gene, trait = genes[row.gene_id], KINDS[row.trait]
                hit = Hit(
                    scan.records(gene)[group.units],
                    group.adjustments,
                    window_of(scan, stretch, panel, gene),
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
