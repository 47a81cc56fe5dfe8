"""Test one piece of the genotypes in one group, a block of variants at a time."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from varqtl import interrupts
from varqtl.arrays import FloatArray
from varqtl.association import trans
from varqtl.association.scan import variant_pvalue
from varqtl.association.variants import REASONS, USABLE, Panel, screen
from varqtl.pipeline.trans.genes import Chunk, Nulls
from varqtl.readers.genotypes.blocks import COLUMNS, Piece
from varqtl.results import tables
from varqtl.results.atomic import atomic
from varqtl.results.scan import Gene
from varqtl.results.steps.trans import LOCI

Variants = dict[str, np.ndarray]  # a block's usable variants, by column


@dataclass(frozen=True)
class Task:
    piece: Piece
    chunks: list[Chunk]  # all of one group
    path: Path  # of its counts, which mark it as done; its loci are beside them


@dataclass(frozen=True)
class PieceScanner:
    nulls: Nulls
    samples: list[str]

    def __call__(self, task: Task) -> None:
        group, maf = self.nulls.scan.group(task.chunks[0].group), self.nulls.scan.plan["maf"]
        loci: list[dict[str, Any]] = []
        counts: dict[str, Counter[str]] = {"variants": Counter(), "pairs": Counter()}
        for block in task.piece.read(self.samples):
            codes = np.bincount(screen(block.values, group.columns, maf), minlength=len(REASONS))
            counts["variants"].update(dict(zip(REASONS, codes.tolist(), strict=True)))
            counts["variants"].update(block.skipped["reason"])
            if not codes[USABLE]:
                continue
            panel, basis = Panel.of(block.values, group.columns, maf), None
            variants = {name: block.variants[name].to_numpy()[panel.rows] for name in COLUMNS}
            for chunk in task.chunks:
                interrupts.check()
                if basis is not (basis := self.nulls.adjustment(group, chunk.trait).basis):
                    adjusted = trans.adjusted(panel.dosages, basis)
                scores, weights = np.asarray(np.load(chunk.path, mmap_mode="r"))
                tested = list(compress(chunk.genes, scores.any(axis=1)))
                counts["pairs"][chunk.trait] += _pairs(tested, variants)
                for index, own in trans.screen(scores, weights, adjusted):
                    candidates = replace(panel, held=panel.held[own])
                    loci += self._loci(chunk, chunk.genes[index], variants, candidates)
        tables.write_parquet(tables.from_rows(LOCI, loci), task.path.with_suffix(".parquet"))
        with atomic(task.path) as temporary:
            temporary.write_text(json.dumps(counts), encoding="utf-8")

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
