"""Scan the windows of listed pairs of genes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from varqtl.analyses.cis.spec import QTLS
from varqtl.analyses.coexpression.cells import GroupCells, genes_by_id
from varqtl.analyses.coexpression.spec import PAIR_NOMINAL, PAIRS, PARTNER
from varqtl.folder import tables
from varqtl.folder.columns import Table
from varqtl.folder.steps import Workspace
from varqtl.scan.opened import Gene, Key, Scan
from varqtl.scan.scanner import PartScanner
from varqtl.scan.walk import Neighbours
from varqtl.stats.permutation.scan import WindowTest
from varqtl.stats.regression.prepared import PreparedTrait
from varqtl.stats.traits.kinds import DISPERSION
from varqtl.stats.traits.records import Records, enough_molecules
from varqtl.wording import counted

_KEY = ["group", "gene_id", "partner_id"]
_LEADS = Table("leads.parquet", "", (*QTLS.columns, PARTNER))


class Pair(NamedTuple):
    """Two genes, as a phenotype with the window of the first."""

    gene: Gene
    partner: Gene
    chromosome: str
    tss: int
    span: int
    strand: str | None

    @classmethod
    def of(cls, gene: Gene, partner: Gene) -> "Pair":
        return cls(gene, partner, gene.chromosome, gene.tss, gene.span, gene.strand)

    @property
    def labels(self) -> Key:
        return {"gene_id": self.gene.gene_id, "partner_id": self.partner.gene_id}


@dataclass(frozen=True)
class PairTraits:
    scan: Scan

    def records_of(self, phenotypes: Sequence[Pair]) -> Records:
        """A part can have any number of pairs, so each is made only when it is tested."""
        return np.empty((len(phenotypes), 0), [])

    def keys(self, group: str) -> list[Key]:
        return [{}]

    def prepare(
        self, some: Neighbours, key: Key, given: Sequence[int] = ()
    ) -> list[PreparedTrait | str]:
        cells, found = GroupCells(self.scan, some.group), list[PreparedTrait | str]()
        dosages = some.windows[0].dosages_of(list(given)) if given else None
        for gene, pairs in groupby(some.phenotypes, lambda pair: pair.gene):
            partners = [pair.partner for pair in pairs]
            traits = self.scan.records_of([gene, *partners])[:, some.group.units]
            enough = enough_molecules(traits, DISPERSION)
            wanted = [p for p, own in zip(partners, enough[1:], strict=True) if own and enough[0]]
            nulls = (
                cells.prepare(gene, cells.records(gene, wanted), dosages) if wanted else iter(())
            )
            found += [next(nulls) if each in wanted else "too_few_molecules" for each in partners]
        return found


def scan_pairs(listed: pd.DataFrame, work: Workspace) -> pd.DataFrame:
    """Return a row for each group and each of the `listed` pairs, from either side."""
    scan, options = Scan.of(work.folder), work.folder.require("map")["options"]
    genes, parts = genes_by_id(scan), dict[int, list[Pair]]()
    turned = listed.set_axis(listed.columns[::-1], axis="columns")
    both = pd.concat([listed, turned]).drop_duplicates().sort_values(_KEY[1:], ignore_index=True)
    known = both[both.isin(list(genes)).all(axis=1)]
    for gene, partner in (map(genes.__getitem__, pair) for pair in known.to_numpy()):
        if gene.part >= 0:
            parts.setdefault(gene.part, []).append(Pair.of(gene, partner))
    scanner = PartScanner(
        scan,
        PairTraits(scan),
        WindowTest(options["permutations"], options["test"]),
        options["seed"],
        (PAIR_NOMINAL, _LEADS),
        work.parts(PAIR_NOMINAL),
        work.scratch("leads"),
    )
    label = f"Scanning {counted(len(known) // 2, 'pair')} of genes"
    work.executor.complete(scanner, parts.items(), lambda part: scanner.leads.part(part[0]), label)
    tables.finish_parts(PAIR_NOMINAL, scanner.nominal)
    leads = tables.read_parts(_LEADS, scanner.leads).to_pandas()
    leads = leads.rename(columns={"p_beta": "p_window"}).reindex(columns=PAIRS.schema.names)

    problems = both["gene_id"].map(scan.genes.set_index("gene_id")["problem"]).astype(object)
    both["problem"] = problems.where(both.index.isin(known.index), "not_in_counts")
    groups = pd.DataFrame([(g.name, g.status) for g in scan.groups], columns=["group", "unscanned"])
    rows = groups.merge(both, how="cross").merge(leads, on=_KEY, how="left")
    status = rows.pop("status").astype(object)
    for reason in (rows.pop("problem"), rows.pop("unscanned"), "no_variants"):
        status = status.where(status.notna(), reason)
    return rows.assign(status=status)
