"""Scan the genome for each group's abundance, and keep the loci that are no mirror of another's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from varqtl import interrupts
from varqtl.analyses.abundance import stats
from varqtl.analyses.abundance.markers import marker_gene
from varqtl.analyses.abundance.plan import write_plan
from varqtl.analyses.abundance.spec import ABUNDANCE, CELLS, LOCI, AbundanceOptions
from varqtl.analyses.abundance.traits import CHANGED, AllGroups, Condition, LocusTraits
from varqtl.errors import InputError
from varqtl.folder import tables
from varqtl.folder.analysis import Request
from varqtl.folder.atomic import Parts, write_json
from varqtl.folder.columns import GENE, TEXT, TRAIT, Column, Table
from varqtl.folder.steps import Facts, Workspace
from varqtl.readers.gwas import SITE
from varqtl.results import Results
from varqtl.scan.genome import scan_genome, threshold_of
from varqtl.scan.genotype_copy import write_genotype_copy
from varqtl.scan.inputs import PlannedScan, Subjects
from varqtl.scan.opened import Gene, Scan
from varqtl.scan.recall import inputs_of
from varqtl.scan.walk import Traits
from varqtl.stats.regression.single_variant import effect_of, filled
from varqtl.stats.trans import locus_qvalues
from varqtl.wording import counted

_ROWS = Table("rows.parquet", "", (*LOCI.columns, GENE, TRAIT, Column("changed", TEXT, "")))
_LOCI_PER_TASK = 32


def request(asked: AbundanceOptions, planned: PlannedScan) -> Request:
    if planned.source is None or Subjects.of(planned.source).units["group"].nunique() < 2:
        raise InputError(
            "--abundance sets groups of cells against each other, and "
            + (
                "--phenotypes has no cells. Leave it out."
                if planned.source is None
                else "these cells are one group. Fit them with --by and the column of their types."
            )
        )
    return Request(ABUNDANCE, asked)


def run(options: AbundanceOptions, work: Workspace) -> Facts:
    facts = work.revised or _scan(work)
    loci = pd.read_parquet(work.directory / LOCI.twin)
    hits = loci[loci["qvalue"] <= options.fdr]
    marked = hits["marker_gene"].dropna()
    symbols = marked.map(Scan.of(work.folder).genes.set_index("gene_id")["symbol"])
    return facts | {
        "hits": hits["group"].value_counts().to_dict(),
        "markers": list(symbols.astype(object).where(symbols.notna(), marked)),
        "rivals": int(hits["rival"].count()),
    }


def scanned(results: Results) -> Iterator[tuple[Traits, pd.DataFrame]]:
    """Yield what was tested and its hits, for the analyses that go on from there."""
    hits = results.passing(LOCI).rename(columns={"locus": "gene_id"})
    assert results.scan.loci
    yield LocusTraits(results.scan.loci), hits.assign(trait=CELLS.name)


def _scan(work: Workspace) -> Facts:
    genes, inputs = Scan.of(work.folder), inputs_of("map", work)
    work.unread[:] = [inputs.fingerprints["genotypes"]]
    work.directory.mkdir(exist_ok=True)
    cohorts, facts = write_plan(genes, inputs, work.directory)
    tests = AllGroups(scan := Scan(work.folder, work.directory), threshold_of(work.folder))
    chunks = tests.chunks(work.scratch("groups").path)
    found, counts, variants = scan_genome(tests, chunks, _ROWS, inputs, work)

    found["locus"] = [f"locus_{row.chromosome}_{row.position}" for row in found.itertuples()]
    windows = _windows(found, len(genes.parts))
    around = replace(inputs, genes=windows, cohorts=cohorts if len(windows) else [])
    write_genotype_copy(around, scan.path / "genotypes", work.scratch("dropped"), work.executor)
    parts = work.scratch("loci")
    tasks = [
        own[first : first + _LOCI_PER_TASK]
        for _, own in found.groupby("group")
        for first in range(0, len(own), _LOCI_PER_TASK)
    ]
    label = f"Following up {counted(len(found), 'effect')} on abundance"
    follow = _FollowUp(scan, genes, tests.threshold, parts)
    work.executor.complete(follow, enumerate(tasks), lambda task: parts.part(task[0]), label)

    loci = tables.read_parts(_ROWS, parts).to_pandas()
    changed: dict[str, dict[str, list[int]]] = {}
    for row in loci.itertuples():
        changed.setdefault(row.group, {})[row.locus] = list(map(int, row.changed.split()))
    write_json(changed, scan.path / CHANGED)
    tables.write_frame(windows[windows["gene_id"].isin(loci["locus"])], scan.path / "genes.parquet")
    loci["qvalue"] = locus_qvalues(loci["pvalue"].to_numpy(), counts.total())
    loci = loci.sort_values(["qvalue", "neg_log_pvalue"], ascending=[True, False], kind="stable")
    work.write(LOCI, tables.build(LOCI, loci[LOCI.schema.names]))
    crowded = {name for each in facts["conditions"] for name in each["confounders_left_out"]}
    notes = [
        f"Abundance is not adjusted for {name}, which has too many levels for the donors."
        for name in sorted(crowded)
    ]
    more = {"tests": counts.total(), "mirrors": len(found) - len(loci), "notes": notes}
    return facts | variants | more


def _windows(rows: pd.DataFrame, first_part: int) -> pd.DataFrame:
    """Return the loci with the columns of a scan's genes, each a part of its own."""
    sites = rows.drop_duplicates("locus")
    gene = partial(Gene, symbol=None, strand=None, problem=None, partition=0, row=0)
    loci = [
        gene(row.locus, chromosome=row.chromosome, tss=row.position, part=part)
        for part, row in enumerate(sites.itertuples(), first_part)
    ]
    whole = dict.fromkeys(("tss", "partition", "row", "part", "span", "fold"), np.int64)
    return pd.DataFrame(loci, columns=Gene._fields).astype(whole)


@dataclass(frozen=True)
class _FollowUp:
    scan: Scan
    genes: Scan
    threshold: float
    out: Parts

    def __call__(self, task: tuple[int, pd.DataFrame]) -> None:
        rows = list(self._retested(task[1]))
        tables.write_parquet(tables.from_rows(_ROWS, rows), self.out.part(task[0]))

    def _retested(self, loci: pd.DataFrame) -> Iterator[dict[str, Any]]:
        """Test one group's leads again, against only the groups that each leaves alone."""
        condition = Condition.of(self.scan, name := loci["group"].iloc[0])
        nulls, own, names = condition.remembered(), condition.names.index(name), condition.names
        dosages = self.scan.genotypes.dosages_at(loci[SITE])
        for row, everyone in zip(loci.to_dict("records"), dosages, strict=True):
            interrupts.check()
            dosage = filled(everyone[condition.donors.columns])
            others = tuple(each for each in stats.changed_groups(nulls, dosage) if each != own)
            effect = effect_of(nulls(others)[own], dosage)
            if effect and effect.pvalue <= self.threshold:
                row |= effect._asdict() | {"changed": " ".join(map(str, others))}
                rival = stats.rival_of(nulls, partial(condition.null, name), own, others, dosage)
                row["rival"] = None if rival is None else names[rival]
                yield row | {"marker_gene": marker_gene(self.genes, row, names, everyone)}
