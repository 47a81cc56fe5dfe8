"""Ask of each hit whether the partner's own QTL, or a cell state, explains it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.cis.spec import MAP
from varqtl.analyses.coexpression.cells import GroupCells, genes_by_id
from varqtl.analyses.coexpression.leads import LEAD, own_qtls
from varqtl.analyses.coexpression.spec import ANSWERS, PAIRS
from varqtl.arrays import FloatArray
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.steps import Workspace
from varqtl.results import Results
from varqtl.scan.opened import Gene, Scan
from varqtl.stats.regression.prepared import prepare_trait
from varqtl.stats.regression.single_variant import Effect, effect_of
from varqtl.stats.traits.contexts.states import StateEffects, is_explained
from varqtl.stats.traits.kinds import MEAN
from varqtl.stats.traits.records import Records
from varqtl.wording import counted

_KEY = ["group", "gene_id", "variant", "partner_id"]
# So many of a gene's best partners have no part in the states, or a pair would explain itself.
_OUT_OF_STATES = 10
_SEVERAL, _LEFT_OF_MOST, _LEFT_OF_EACH = 3, 0.75, 0.9
# The partner's QTL explains a hit if their variants have this r², and it leaves this p-value.
_LINKED, _LEVEL = 0.2, 0.01


def with_drivers(pairs: pd.DataFrame, fdr: float, work: Workspace) -> pd.DataFrame:
    """Add the `ANSWERS` to the pairs that are hits. They are in order, the strongest first."""
    scan, hits = Scan.of(work.folder), pairs[pairs["qvalue"] <= fdr]
    states = MAP.part("states", "StateFiles")(scan, work.scratch("states").path)
    answers = work.scratch("answers")
    states.write(set(hits["group"]), work.executor)
    qtls = own_qtls(Results(work.folder))[LEAD]
    tasks = [
        (part, own, qtls[qtls["gene_id"].isin(own["partner_id"])])
        for part, own in scan.by_part(hits)
    ]
    label = f"Following up {counted(len(hits), 'pair')}"
    work.executor.complete(
        _Asker(scan, states, answers), tasks, lambda t: answers.part(t[0]), label
    )
    names = [column.name for column in ANSWERS]
    found = tables.read_parts(PAIRS, answers).to_pandas()[_KEY + names]
    texts = dict.fromkeys(_KEY, object)
    return pairs.drop(columns=names).astype(texts).merge(found.astype(texts), on=_KEY, how="left")


@dataclass(frozen=True)
class _Asker:
    scan: Scan
    states: Any  # the scan's files of them
    answers: Parts

    def __call__(self, task: tuple[int, pd.DataFrame, pd.DataFrame]) -> None:
        (part, hits, qtls), genes, rows = task, genes_by_id(self.scan), list[dict[str, Any]]()
        for (group, *_), own in hits.groupby(_KEY[:3]):
            cells = GroupCells(self.scan, self.scan.group(str(group)))
            near = qtls[
                (qtls["group"] == group) & (qtls["chromosome"] == own["chromosome"].iloc[0])
            ]
            rows += self._answers(cells, own, near, genes)
        tables.write_parquet(tables.from_rows(PAIRS, rows), self.answers.part(part))

    def _answers(
        self, cells: GroupCells, hits: pd.DataFrame, qtls: pd.DataFrame, genes: Mapping[str, Gene]
    ) -> Iterator[dict[str, Any]]:
        """Take the hits of one gene and variant."""
        gene, partners = genes[hits["gene_id"].iloc[0]], [genes[n] for n in hits["partner_id"]]
        (dosage,) = cells.dosages(hits[:1])
        records = cells.records(gene, partners)
        factors, column = self._states(cells, gene, partners, dosage)
        freed = records if factors is None else cells.records(gene, partners, factors)
        before, after = (
            [effect_of(null, dosage) for null in cells.prepare(gene, each)]
            for each in (records, freed)
        )
        for place, (row, by_state) in enumerate(
            zip(hits[_KEY].to_dict("records"), _by_states(before, after), strict=True)
        ):
            leads = qtls[qtls["gene_id"] == row["partner_id"]]
            given, is_its_qtl = _given_qtls(cells, gene, records[place], dosage, leads)
            row |= {"driver": "coexpression", "p_given_partner_qtl": given}
            row["p_partner_mean"] = _pvalue(_on_the_mean(cells, partners[place], dosage))
            row["p_given_state"] = _pvalue(after[place])
            if is_its_qtl:
                row["driver"] = "partner_eqtl"
            elif by_state:
                row |= {"driver": "state", "state_follows": column}
            yield row

    def _states(
        self, cells: GroupCells, gene: Gene, partners: list[Gene], dosage: FloatArray
    ) -> tuple[FloatArray | None, str | None]:
        """Return what the states do to the gene's mean, by genotype, and the column they follow."""
        states, _ = self.states.read(cells.group.name, gene)
        if not states.loadings.size:
            return None, None
        left = states
        for each in (*partners[:_OUT_OF_STATES], gene):
            profile, row = cells.profile(each), self.states.read(cells.group.name, each)[1]
            own = profile.cells
            left = replace(left, scores=left.without(row, own.counts, own.design.size_factors))
        dosages = np.zeros(len(own.usable))
        dosages[cells.units] = dosage - dosage.mean()
        known = left.scores, np.repeat(dosages, np.diff(own.offsets))
        sizes, p = next(own.size_factors()), float(profile.dispersions[0])
        effects = StateEffects.of(own.counts, sizes, own.offsets, *known, p)
        return effects.factors(*known), states.column_along(effects.direction)


def _by_states(before: list[Effect | None], after: list[Effect | None]) -> list[bool]:
    """Tell which of a lead's hits the states explain.

    Without a gene's best partners the states are known less well, and explain less of just those.
    So where they take a quarter off most hits, they need only take a tenth off each.
    """
    tests = [
        (a.unexplained, b.unexplained, b.pvalue) if a and b and a.unexplained else (1, 1, 1)
        for a, b in zip(before, after, strict=True)
    ]
    left = np.array([b / a for a, b, _ in tests])
    if len(left) >= _SEVERAL and np.median(left) <= _LEFT_OF_MOST:
        return list(left <= _LEFT_OF_EACH)
    return [is_explained(*each) for each in tests]


def _pvalue(effect: Effect | None) -> float:
    return effect.pvalue if effect else np.nan


def _on_the_mean(cells: GroupCells, gene: Gene, dosage: FloatArray) -> Effect | None:
    adjustment = cells.group.adjustments[MEAN.name].in_fold(gene.fold)
    records = cells.scan.records(gene)[cells.group.units]
    return effect_of(prepare_trait(records, MEAN, adjustment), dosage)


def _given_qtls(
    cells: GroupCells, gene: Gene, records: Records, dosage: FloatArray, leads: pd.DataFrame
) -> tuple[float, bool]:
    """Return the p-value given the partner's `leads`, and whether they explain the hit."""
    if leads.empty:
        return np.nan, False
    theirs = cells.dosages(leads)
    (given,) = cells.prepare(gene, records[None], theirs)
    pvalue = effect.pvalue if (effect := effect_of(given, dosage)) else 1.0
    return pvalue, bool(
        pvalue > _LEVEL and (np.corrcoef(dosage, theirs)[0, 1:] ** 2).max() > _LINKED
    )
