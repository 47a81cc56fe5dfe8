"""Test the lead variants of a scan's hits against each gene's covariance with all others."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varqtl import interrupts
from varqtl.analyses.cis.spec import QTLS
from varqtl.analyses.coexpression import stats
from varqtl.analyses.coexpression.cells import GroupCells, genes_by_id
from varqtl.analyses.coexpression.covariance import Anchor
from varqtl.analyses.coexpression.spec import GENES, PAIRS
from varqtl.analyses.coexpression.summed import Blocks, Evidence
from varqtl.arrays import FloatArray
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.columns import VARIANT
from varqtl.folder.steps import Workspace
from varqtl.results import Results
from varqtl.scan.opened import Gene, Scan
from varqtl.seeds import seed_of
from varqtl.stats.regression.single_variant import effect_of
from varqtl.stats.regression.variants import tally
from varqtl.stats.traits.kinds import DISPERSION, MEAN
from varqtl.stats.traits.records import Records
from varqtl.wording import counted

LEAD = ["group", "gene_id", *(column.name for column in VARIANT)]
# A task holds a row over the cells for each of its leads, and reads all partners once.
_ROW_VALUES, _MOST_LEADS, _FEWEST_LEADS = 1 << 25, 128, 8
_WAITING_VALUES = 50_000  # Candidates wait for their test until they have so many values.


def own_qtls(results: Results) -> pd.DataFrame:
    """Return the hits in mean or dispersion. Those in variance follow from them."""
    hits = results.passing(QTLS)
    return hits[hits["trait"].isin([MEAN.name, DISPERSION.name])]


def screen_leads(work: Workspace) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each lead, and those of its partners that are under its threshold."""
    scan, tasks = Scan.of(work.folder), list[pd.DataFrame]()
    by_lead = own_qtls(Results(work.folder)).groupby(LEAD, sort=False, as_index=False)
    for group, leads in by_lead.agg(lead_of=("trait", ",".join)).groupby("group", sort=False):
        n_cells = scan.store.group(str(group)).offsets[-1]
        size = np.clip(_ROW_VALUES // n_cells, _FEWEST_LEADS, _MOST_LEADS)
        shares = np.array_split(np.arange(len(leads)), -(-len(leads) // size))
        tasks += [leads.iloc[rows] for rows in shares]
    seed = work.folder.require("map")["options"]["seed"]
    tester = _Tester(scan, seed, work.scratch("leads"), work.scratch("partners"))
    label = f"Testing {counted(sum(map(len, tasks)), 'lead')} for co-expression"
    work.executor.complete(tester, enumerate(tasks), tester.mark, label)
    parts = tables.read_parts(GENES, tester.leads), tables.read_parts(PAIRS, tester.partners)
    return parts[0].to_pandas(), parts[1].to_pandas()


@dataclass(frozen=True)
class _Tester:
    scan: Scan
    seed: int
    leads: Parts
    partners: Parts

    def mark(self, task: tuple[int, pd.DataFrame]) -> Path:
        return self.leads.part(task[0])

    def __call__(self, task: tuple[int, pd.DataFrame]) -> None:
        (number, leads), genes = task, genes_by_id(self.scan)
        cells = GroupCells(self.scan, self.scan.group(leads["group"].iloc[0]))
        partners = [genes[name] for name in cells.testable()]
        rows = [row | {"status": "tested"} for row in leads.to_dict("records")]
        tests, columns = self._begin(cells, rows, cells.dosages(leads), partners)
        for some, profiles in cells.blocks(partners, len(tests)) if tests else ():
            for test, products in zip(tests, profiles.products(columns), strict=True):
                interrupts.check()
                values = test.anchor.covariances(profiles, products)
                # A gene is no partner of itself, and a constant has no evidence.
                values[[each.gene_id == test.gene.gene_id for each in some]] = 0
                passed = stats.screen(test.anchor, profiles, values, test.evidence, test.threshold)
                chosen = [row for row in passed if some[row].gene_id != test.gene.gene_id]
                if chosen:
                    records = test.anchor.records(profiles, values, chosen)
                    test.hold([some[row] for row in chosen], records)
        found = [row for test in tests for row in test.finish()]
        tables.write_parquet(tables.from_rows(PAIRS, found), self.partners.part(number))
        tables.write_parquet(tables.from_rows(GENES, rows), self.mark(task))

    def _begin(
        self,
        cells: GroupCells,
        rows: list[dict[str, Any]],
        dosages: FloatArray,
        partners: list[Gene],
    ) -> tuple[list["_Test"], FloatArray]:
        """Return the tests and their rows (cells, tests). A lead that has none gets its reason."""
        family = self.scan.donors["family"].to_numpy()[cells.group.columns]
        blocks = Blocks(pd.factorize(np.where(family > 0, family, -1 - np.arange(len(family))))[0])
        known, tests = {gene.gene_id: gene for gene in partners}, list[_Test]()
        n_cells = self.scan.store.group(cells.group.name).offsets[-1]
        columns = np.empty((n_cells, sum(row["gene_id"] in known for row in rows)), np.float32)
        for row, dosage in zip(rows, dosages, strict=True):
            gene = known.get(row["gene_id"])
            if cells.group.adjustments[DISPERSION.name].is_empty:
                row["status"] = "too_few_donors"
            elif gene is None or len(known) < 2:
                row["status"] = "no_partners" if gene else "too_few_molecules"
            else:
                anchor, columns[:, len(tests)] = Anchor.of(cells.profile(gene))
                seed = seed_of(self.seed, gene.gene_id, cells.group.name, "partners")
                evidence = Evidence(
                    anchor.weights, cells.adjustment(gene).basis, dosage, blocks, seed
                )
                if evidence.testable:
                    row["n_partners"] = len(known) - 1
                    tests.append(_Test(cells, row, gene, dosage, anchor, evidence))
                else:
                    row["status"] = "collinear_variants"
        return tests, np.ascontiguousarray(columns[:, : len(tests)])


class _Test:
    """One lead, as the partners pass by. Its `row` of the genes' table is filled at the end."""

    def __init__(
        self,
        cells: GroupCells,
        row: dict[str, Any],
        gene: Gene,
        dosage: FloatArray,
        anchor: Anchor,
        evidence: Evidence,
    ) -> None:
        self.cells, self.row, self.gene, self.dosage = cells, row, gene, dosage
        self.anchor, self.evidence = anchor, evidence
        self.threshold = stats.threshold_for(row["n_partners"])
        self._waiting: list[tuple[Gene, Records]] = []
        self._found: list[dict[str, Any]] = []

    def hold(self, partners: list[Gene], records: Records) -> None:
        self._waiting += zip(partners, records, strict=True)
        if len(self._waiting) * len(self.dosage) * _FEWEST_LEADS > _WAITING_VALUES:
            self._test()

    def _test(self) -> None:
        """Give the waiting candidates the scan's own test."""
        records, dosage = np.array([own for _, own in self._waiting]), self.dosage
        nulls = self.cells.prepare(self.gene, records)
        for (partner, _), prepared in zip(self._waiting, nulls, strict=True):
            effect = effect_of(prepared, dosage)
            if effect and effect.pvalue <= self.threshold and not isinstance(prepared, str):
                (af,), (carriers,) = tally(dosage[None], prepared.used, dosage == dosage.round())
                row = {name: self.row[name] for name in (*LEAD, "status")} | effect._asdict()
                row |= {"af": af, "ma_samples": carriers, "n": len(prepared.values)}
                self._found.append(row | {"partner_id": partner.gene_id})
        self._waiting = []

    def finish(self) -> list[dict[str, Any]]:
        self._test()
        self.row["p_summed"] = self.evidence.pvalue()
        return self._found
