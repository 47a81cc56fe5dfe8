"""Test phenotypes against the whole genome, a piece of the user's genotypes at a time."""

import json
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from varqtl import interrupts
from varqtl.arrays import FloatArray
from varqtl.folder import tables
from varqtl.folder.atomic import read_array, write_array, write_json
from varqtl.folder.columns import KEY, Table
from varqtl.folder.folder import Folder
from varqtl.folder.steps import Facts, Workspace
from varqtl.readers.genotypes import VariantBlock
from varqtl.readers.genotypes.blocks import COLUMNS, EVERYWHERE, Piece
from varqtl.scan.inputs import ScanInputs
from varqtl.scan.opened import Gene, Scan, ScanGroup
from varqtl.scan.walk import genes_at_once
from varqtl.stats import trans
from varqtl.stats.permutation.scan import variant_pvalue
from varqtl.stats.regression.prepared import (
    PreparedTrait,
    prepare_traits,
)
from varqtl.stats.regression.variants import REASONS, USABLE, Panel, centre, distances_to, screen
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


Variants = dict[str, np.ndarray]  # a block's usable variants, by column


@dataclass(frozen=True)
class GenomeTests(ABC):
    """Some phenotypes of a scan's groups, as the pass over the genome needs them."""

    scan: Scan
    threshold: float

    def basis(self, chunk: Chunk) -> FloatArray:
        return self.scan.group(chunk.group).covariates_of(chunk.trait)

    @abstractmethod
    def nulls(self, chunk: Chunk) -> Iterator[PreparedTrait | str]: ...

    @abstractmethod
    def loci(
        self, chunk: Chunk, gene: Gene, variants: Variants, candidates: Panel
    ) -> Iterator[dict[str, Any]]:
        """Give one phenotype's candidates the scan's test, and yield the rows of its loci."""

    def write(self, chunk: Chunk) -> None:
        """Save the phenotypes' `screen_rows`, (2, genes, donors). A declined one has no scores."""
        group = self.scan.group(chunk.group)
        probes = adjusted(self._probes(group), self.basis(chunk))
        rows = np.zeros((2, len(chunk.genes), len(group.units)), np.float32)
        rows[1] = 1
        for index, prepared in enumerate(self.nulls(chunk)):
            if not isinstance(prepared, str):
                rows[:, index] = screen_rows(prepared, probes, self.threshold)
        write_array(rows, chunk.path)

    def _probes(self, group: ScanGroup) -> FloatArray:
        """Return the centred dosages of a few variants from several places."""
        copy = Scan.of(self.scan.folder).genotypes
        places = copy.batches.iloc[:: len(copy.batches) // 4 + 1]
        found = []
        for place in places.itertuples():
            dosages = copy.read(place.chromosome, place.start, place.end).values
            some = np.ascontiguousarray(dosages[:: len(dosages) * len(places) // N_PROBES + 1])
            found.append(Panel.of(some, group.columns, self.scan.plan["maf"]).dosages)
        return centre(np.vstack(found), np.ones(len(group.units), bool))


@dataclass(frozen=True)
class TransTests(GenomeTests):
    """Genes, against the variants that are far from them."""

    components: bool

    def basis(self, chunk: Chunk) -> FloatArray:
        own = self.scan.group(chunk.group).adjustments[chunk.trait]
        return own.fixed if self.components else super().basis(chunk)

    def _prepare(
        self, chunk: Chunk, genes: list[Gene], given: FloatArray | None = None
    ) -> list[PreparedTrait | str]:
        group = self.scan.group(chunk.group)
        adjustment = replace(group.adjustments[chunk.trait], basis=self.basis(chunk))
        adjustment = adjustment if given is None else adjustment.given(given)
        records = self.scan.records_of(genes).take(group.units, axis=1)
        return prepare_traits(records, KINDS[chunk.trait], adjustment)

    def nulls(self, chunk: Chunk) -> Iterator[PreparedTrait | str]:
        step = genes_at_once(self.scan.group(chunk.group))
        for start in range(0, len(chunk.genes), step):
            yield from self._prepare(chunk, chunk.genes[start : start + step])

    def loci(
        self, chunk: Chunk, gene: Gene, variants: Variants, candidates: Panel
    ) -> Iterator[dict[str, Any]]:
        positions = variants["position"]
        if variants["chromosome"][0] == gene.chromosome:
            far = distances_to(positions[candidates.held], gene.tss, gene.span) > trans.DISTANCE
            candidates = replace(candidates, held=candidates.held[far])
        if not len(candidates.held):
            return
        (prepared,) = self._prepare(chunk, [gene])
        assert not isinstance(prepared, str), "a declined gene has no candidates"
        key: dict[str, Any] = {"group": chunk.group, "gene_id": gene.gene_id, "symbol": gene.symbol}
        key |= {"trait": chunk.trait, "gene_chromosome": gene.chromosome, "tss": gene.tss}
        found = trans.find_loci(prepared, candidates, positions[candidates.held], self.threshold)
        for row, statistics in found:
            if lead := chunk.cis_leads.get(gene.gene_id):
                # In families, and in long haplotypes, a far variant can follow the cis QTL.
                (given,) = self._prepare(chunk, [gene], self._dosage(chunk, gene, lead))
                pvalue = variant_pvalue(given, candidates.dosages[row])
                statistics["p_robust"] = max(statistics["p_robust"], pvalue)
            site = {name: values[candidates.held[row]] for name, values in variants.items()}
            yield key | site | statistics

    def _dosage(self, chunk: Chunk, gene: Gene, variant: str) -> FloatArray:
        scan = self.scan
        stretch = scan.stretch([gene])
        calls = stretch.values[[stretch.row_of(variant)]]
        return Panel.of(calls, scan.group(chunk.group).columns, 0.0).dosages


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


def scan_genome(
    tests: GenomeTests, chunks: list[Chunk], table: Table, inputs: ScanInputs, work: Workspace
) -> tuple[pd.DataFrame, Counter[tuple[str, str]], Facts]:
    """Return the loci as rows of `table`, the tests by group and trait, and facts of variants."""
    name, parts = work.analysis.name, work.scratch("pieces")
    work.executor.complete(tests.write, chunks, lambda c: c.path, f"Preparing the tests of {name}")
    pieces = inputs.genotypes.pieces(EVERYWHERE) if chunks else []
    tasks = [(piece, parts.part(index, ".json")) for index, piece in enumerate(pieces)]
    scanner = PieceScanner(tests, list(inputs.samples.values()), chunks, table)
    work.executor.complete(scanner, tasks, lambda task: task[1], f"Scanning the genome for {name}")
    variants: dict[str, Counter[str]] = defaultdict(Counter)
    pairs: Counter[tuple[str, str]] = Counter()
    for _, path in tasks:
        for group, counts in json.loads(path.read_text(encoding="utf-8")).items():
            variants[group].update(counts.get("variants"))
            pairs.update({(group, trait): n for trait, n in counts.get("pairs", {}).items()})
    found = [pq.ParquetFile(path.with_suffix(".parquet")).read() for _, path in tasks]
    rows = pa.concat_tables([table.schema.empty_table(), *found]).to_pandas()
    most = max(variants.values(), key=lambda counts: counts["usable"], default=Counter())
    facts = {"variants": most.pop("usable", 0), "dropped_variants": dict(+most)}
    return _joined(rows), pairs, facts | {"threshold": tests.threshold}


def threshold_of(folder: Folder) -> float:
    """The genome's variants are counted only as they are read, but are no fewer than in cis."""
    return trans.threshold_for(folder.require("map")["used"]["variants"])


def _joined(rows: pd.DataFrame) -> pd.DataFrame:
    """Join the loci that blocks found apart."""
    rows = rows.sort_values([*KEY, "chromosome", "position", "ref", "alt"], ignore_index=True)
    strengths, positions = rows["neg_log_pvalue"].to_numpy(), rows["position"].to_numpy()
    kept = [
        own[lead]
        for own in rows.groupby([*KEY, "chromosome"]).indices.values()
        for lead in trans.leads(strengths[own], positions[own])
    ]
    return rows.iloc[sorted(kept)].copy()


@dataclass(frozen=True)
class PieceScanner:
    """Decodes a piece of the genotypes once, and tests it in every group."""

    tests: GenomeTests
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
                loci += self._in_group(block, self.tests.scan.group(group), own)
        tables.write_parquet(tables.from_rows(self.table, loci), path.with_suffix(".parquet"))
        write_json(counts, path)

    def _in_group(
        self, block: VariantBlock, group: ScanGroup, counts: dict[str, Counter[str]]
    ) -> Iterator[dict[str, Any]]:
        maf = self.tests.scan.plan["maf"]
        codes = np.bincount(screen(block.values, group.columns, maf), minlength=len(REASONS))
        counts["variants"].update(dict(zip(REASONS, codes.tolist(), strict=True)))
        counts["variants"].update(block.skipped["reason"])
        if not codes[USABLE]:
            return
        panel, basis = Panel.of(block.values, group.columns, maf), None
        variants = {name: block.variants[name].to_numpy()[panel.rows] for name in COLUMNS}
        for chunk in (each for each in self.chunks if each.group == group.name):
            interrupts.check()
            if basis is not (basis := self.tests.basis(chunk)):
                free = adjusted(panel.dosages, basis)
            scores, weights = np.asarray(read_array(chunk.path, mapped=True))
            tested = list(compress(chunk.genes, scores.any(axis=1)))
            counts["pairs"][chunk.trait] += _pairs(tested, variants)
            for index, own in trans.screen(scores, weights, free):
                candidates = replace(panel, held=panel.held[own])
                yield from self.tests.loci(chunk, chunk.genes[index], variants, candidates)


def _pairs(genes: list[Gene], variants: Variants) -> int:
    chromosome, positions = variants["chromosome"][0], variants["position"]
    own = [(gene.tss, gene.span) for gene in genes if gene.chromosome == chromosome]
    tss, spans = np.array(own, np.int64).reshape(-1, 2).T
    return len(genes) * len(positions) - trans.count_near(positions, tss, spans)
