"""Put each gene's null model in the form that the screen takes, a chunk of genes to a file."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from varqtl.arrays import FloatArray
from varqtl.association.prepared import Adjustment, PreparedTrait, prepare_trait, prepare_traits
from varqtl.association.trans import CIS_LEVEL, N_PROBES, adjusted, screen_rows
from varqtl.association.variants import Panel, centre
from varqtl.pipeline.scan.windows import genes_at_once
from varqtl.results.atomic import atomic
from varqtl.results.scan import Gene, Scan, ScanGroup
from varqtl.traits.kinds import KINDS

GENES_PER_CHUNK = 512
# A gene needs no variant in its own window.
_TESTABLE = ("tested", "no_variants", "collinear_variants")


@dataclass(frozen=True)
class Chunk:
    """Genes of one group and trait, and the lead variants of those that have a cis QTL."""

    group: str
    trait: str
    genes: list[Gene]
    cis_leads: dict[str, str]
    path: Path


@dataclass(frozen=True)
class Nulls:
    """Makes the null models of the trans scan."""

    scan: Scan
    components: bool
    threshold: float

    def adjustment(self, group: ScanGroup, trait: str) -> Adjustment:
        own = group.adjustments[trait]
        return own if self.components else replace(own, basis=group.covariates)

    def prepare(
        self, chunk: Chunk, gene: Gene, given: FloatArray | None = None
    ) -> PreparedTrait | str:
        group = self.scan.group(chunk.group)
        adjustment = self.adjustment(group, chunk.trait)
        adjustment = adjustment if given is None else adjustment.given(given)
        return prepare_trait(self.scan.records(gene)[group.units], KINDS[chunk.trait], adjustment)

    def write(self, chunk: Chunk) -> None:
        """Save the genes' `screen_rows`, (2, genes, donors). A declined gene has no scores."""
        group = self.scan.group(chunk.group)
        adjustment = self.adjustment(group, chunk.trait)
        probes = adjusted(self._probes(group), adjustment.basis)
        rows = np.zeros((2, len(chunk.genes), len(group.units)), np.float32)
        rows[1] = 1
        step = genes_at_once(group)
        for start in range(0, len(chunk.genes), step):
            records = self.scan.records_of(chunk.genes[start : start + step])
            nulls = prepare_traits(
                records.take(group.units, axis=1), KINDS[chunk.trait], adjustment
            )
            for index, prepared in enumerate(nulls, start):
                if not isinstance(prepared, str):
                    rows[:, index] = screen_rows(prepared, probes, self.threshold)
        with atomic(chunk.path) as temporary, temporary.open("wb") as file:
            np.save(file, rows)

    def _probes(self, group: ScanGroup) -> FloatArray:
        """Return the centred dosages of a few variants from several places."""
        copy = self.scan.genotypes
        places = copy.batches.iloc[:: len(copy.batches) // 4 + 1]
        found = []
        for place in places.itertuples():
            dosages = copy.read(place.chromosome, place.start, place.end).values
            some = np.ascontiguousarray(dosages[:: len(dosages) * len(places) // N_PROBES + 1])
            found.append(Panel.of(some, group.columns, self.scan.plan["maf"]).dosages)
        return centre(np.vstack(found), np.ones(len(group.units), bool))


def plan_chunks(scan: Scan, qtls: pd.DataFrame, work: Path) -> list[Chunk]:
    genes = {row.gene_id: Gene(*row) for row in scan.genes.itertuples(index=False)}
    chunks: list[Chunk] = []
    testable = qtls[qtls["status"].isin(_TESTABLE)]
    for (group, trait), rows in testable.groupby(["group", "trait"], sort=False):
        leads = rows[rows["p_beta"] <= CIS_LEVEL].set_index("gene_id")["variant"].to_dict()
        # In the order of their partitions, a chunk's genes come from few files.
        own = sorted((genes[name] for name in rows["gene_id"]), key=lambda gene: gene.partition)
        for first in range(0, len(own), GENES_PER_CHUNK):
            some, path = own[first : first + GENES_PER_CHUNK], work / f"genes-{len(chunks):05d}.npy"
            cis_leads = {g.gene_id: leads[g.gene_id] for g in some if g.gene_id in leads}
            chunks.append(Chunk(group, trait, some, cis_leads, path))
    return chunks
