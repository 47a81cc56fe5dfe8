"""Decode the genotypes in the windows once, and list the variants that no group can test."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from varqtl import interrupts
from varqtl.arrays import IntArray
from varqtl.calls import CallsOrDosages
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.columns import DROPPED_VARIANTS, TEXT
from varqtl.folder.executors import Executor
from varqtl.readers.genotypes import Piece, VariantBlock
from varqtl.scan import genotypes as genotype_copy
from varqtl.scan.inputs import ScanInputs
from varqtl.stats.regression.variants import REASONS, USABLE, screen


@dataclass(frozen=True)
class _Decoder:
    """Copies one piece of the genotypes, less the variants that no group can test."""

    samples: list[str]
    columns: dict[str, IntArray]  # of each scanned group
    maf: float
    folder: Path
    dropped: Parts

    def file(self, index: int) -> Path:
        return Parts(self.folder).part(index, genotype_copy.SUFFIX)

    def __call__(self, numbered: tuple[int, Piece]) -> None:
        genotype_copy.write_piece(self._kept(*numbered), self.file(numbered[0]))

    def _kept(self, index: int, piece: Piece) -> Iterator[tuple[pa.Table, CallsOrDosages]]:
        with tables.parquet_writer(DROPPED_VARIANTS, self.dropped.part(index)) as write:
            for block in piece.read(self.samples):
                interrupts.check()
                codes = np.array([screen(block.values, c, self.maf) for c in self.columns.values()])
                for rows in self._dropped_rows(block, codes):
                    nulls = pa.nulls(len(rows["reason"]), TEXT)
                    blank = dict.fromkeys(DROPPED_VARIANTS.schema.names, nulls)
                    write(tables.build(DROPPED_VARIANTS, blank | rows))
                kept = (codes == USABLE).any(axis=0)
                if len(kept) and kept.all():
                    yield block.table, block.values
                elif kept.any():
                    yield block.table.filter(kept), block.values[kept]

    def _dropped_rows(self, block: VariantBlock, codes: IntArray) -> Iterator[dict[str, Any]]:
        if len(block.skipped):
            yield dict(block.skipped)
        agreed = (codes == codes[0]).all(axis=0)
        cases = [
            (None, codes[0], agreed),
            *((g, c, ~agreed) for g, c in zip(self.columns, codes, strict=True)),
        ]
        for group, own, where in cases:
            if (lost := where & (own != USABLE)).any():
                variants = block.table.filter(lost)
                yield dict(zip(variants.column_names, variants.columns, strict=True)) | {
                    "group": pa.repeat(pa.scalar(group, TEXT), len(variants)),
                    "reason": pa.array(REASONS).take(own[lost]),
                }


def write_genotype_copy(
    inputs: ScanInputs, path: Path, dropped: Parts, executor: Executor
) -> genotype_copy.GenotypeCopy:
    path.mkdir(exist_ok=True)
    donors = pd.Index(list(inputs.samples))
    columns = {c.group: donors.get_indexer(c.donors) for c in inputs.cohorts if c.status is None}
    decoder = _Decoder(
        list(inputs.samples.values()), columns, inputs.options.maf, path, dropped.start()
    )
    pieces = enumerate(inputs.genotypes.pieces(inputs.regions()) if columns else [])
    executor.complete(decoder, pieces, lambda each: decoder.file(each[0]), "Reading the genotypes")
    copy = genotype_copy.GenotypeCopy(path)
    copy.index(list(donors))
    return copy
