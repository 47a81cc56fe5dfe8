"""Test phenotypes against the whole genome, a piece of the user's genotypes at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from varqtl import interrupts
from varqtl.arrays import FloatArray
from varqtl.folder import tables
from varqtl.folder.atomic import write_array, write_json
from varqtl.folder.columns import Table
from varqtl.readers.genotypes import VariantBlock
from varqtl.readers.genotypes.blocks import COLUMNS, Piece
from varqtl.scan.opened import Gene, Scan, ScanGroup
from varqtl.scan.walk import genes_at_once
from varqtl.stats import trans
from varqtl.stats.permutation.scan import variant_pvalue
from varqtl.stats.regression.prepared import (
    Adjustment,
    PreparedTrait,
    prepare_trait,
    prepare_traits,
)
from varqtl.stats.regression.variants import REASONS, USABLE, Panel, centre, screen
from varqtl.stats.traits.kinds import KINDS
from varqtl.stats.trans import CIS_LEVEL, N_PROBES, adjusted, screen_rows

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
        return replace(own, basis=own.fixed if self.components else group.covariates_of(trait))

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
        write_array(rows, chunk.path)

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


def plan_chunks(scan: Scan, work: Path) -> list[Chunk]:
    qtls = scan.qtls(["group", "gene_id", "trait", "status", "variant", "p_beta"])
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


Variants = dict[str, np.ndarray]  # a block's usable variants, by column


@dataclass(frozen=True)
class PieceScanner:
    """Decodes a piece of the genotypes once, and tests it in every group."""

    nulls: Nulls
    samples: list[str]
    chunks: list[Chunk]
    table: Table

    def __call__(self, task: tuple[Piece, Path]) -> None:
        """Write the piece's loci beside a path, and then its counts by group at that path."""
        (piece, path), loci = task, list[dict[str, Any]]()
        counts: dict[str, dict[str, Counter[str]]] = {
            chunk.group: defaultdict(Counter) for chunk in self.chunks
        }
        for block in piece.read(self.samples):
            for group, own in counts.items():
                loci += self._in_group(block, self.nulls.scan.group(group), own)
        tables.write_parquet(tables.from_rows(self.table, loci), path.with_suffix(".parquet"))
        write_json(counts, path)

    def _in_group(
        self, block: VariantBlock, group: ScanGroup, counts: dict[str, Counter[str]]
    ) -> Iterator[dict[str, Any]]:
        maf = self.nulls.scan.plan["maf"]
        codes = np.bincount(screen(block.values, group.columns, maf), minlength=len(REASONS))
        counts["variants"].update(dict(zip(REASONS, codes.tolist(), strict=True)))
        counts["variants"].update(block.skipped["reason"])
        if not codes[USABLE]:
            return
        panel, basis = Panel.of(block.values, group.columns, maf), None
        variants = {name: block.variants[name].to_numpy()[panel.rows] for name in COLUMNS}
        for chunk in (each for each in self.chunks if each.group == group.name):
            interrupts.check()
            if basis is not (basis := self.nulls.adjustment(group, chunk.trait).basis):
                free = adjusted(panel.dosages, basis)
            scores, weights = np.asarray(np.load(chunk.path, mmap_mode="r"))
            tested = list(compress(chunk.genes, scores.any(axis=1)))
            counts["pairs"][chunk.trait] += _pairs(tested, variants)
            for index, own in trans.screen(scores, weights, free):
                candidates = replace(panel, held=panel.held[own])
                yield from self._loci(chunk, chunk.genes[index], variants, candidates)

    def _loci(
        self, chunk: Chunk, gene: Gene, variants: Variants, candidates: Panel
    ) -> Iterator[dict[str, Any]]:
        """Give one gene's candidates the scan's test. Of identical variants, the first leads."""
        positions = variants["position"]
        if variants["chromosome"][0] == gene.chromosome:
            offsets = positions[candidates.held] - gene.tss
            far = np.maximum(-offsets, offsets - gene.span) > trans.DISTANCE
            candidates = replace(candidates, held=candidates.held[far])
        if not len(candidates.held):
            return
        prepared = self.nulls.prepare(chunk, gene)
        assert not isinstance(prepared, str), "a declined gene has no candidates"
        key: dict[str, Any] = {"group": chunk.group, "gene_id": gene.gene_id, "symbol": gene.symbol}
        key |= {"trait": chunk.trait, "gene_chromosome": gene.chromosome, "tss": gene.tss}
        found = trans.find_loci(
            prepared, candidates, positions[candidates.held], self.nulls.threshold
        )
        for row, statistics in found:
            if lead := chunk.cis_leads.get(gene.gene_id):
                # In families, and in long haplotypes, a far variant can follow the cis QTL.
                given = self.nulls.prepare(chunk, gene, self._dosage(chunk, gene, lead))
                pvalue = variant_pvalue(given, candidates.dosages[row])
                statistics["p_robust"] = max(statistics["p_robust"], pvalue)
            site = {name: values[candidates.held[row]] for name, values in variants.items()}
            yield key | site | statistics

    def _dosage(self, chunk: Chunk, gene: Gene, variant: str) -> FloatArray:
        scan = self.nulls.scan
        stretch = scan.stretch([gene])
        calls = stretch.values[[stretch.row_of(variant)]]
        return Panel.of(calls, scan.group(chunk.group).columns, 0.0).dosages


def _pairs(genes: list[Gene], variants: Variants) -> int:
    chromosome, positions = variants["chromosome"][0], variants["position"]
    own = [(gene.tss, gene.span) for gene in genes if gene.chromosome == chromosome]
    tss, spans = np.array(own, np.int64).reshape(-1, 2).T
    return len(genes) * len(positions) - trans.count_near(positions, tss, spans)
