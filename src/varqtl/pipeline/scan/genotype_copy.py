"""Decode the genotypes in the windows once, and list the variants that no group can test."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from varqtl import interrupts
from varqtl.arrays import FloatArray, IntArray
from varqtl.association.variants import REASONS, USABLE, screen
from varqtl.pipeline.execution.executors import Executor
from varqtl.pipeline.scan.inputs import ScanInputs
from varqtl.readers.genotypes import Piece, VariantBlock
from varqtl.results import genotypes as genotype_copy
from varqtl.results import tables
from varqtl.results.atomic import Parts
from varqtl.results.steps.scan import DROPPED_VARIANTS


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

    def _kept(self, index: int, piece: Piece) -> Iterator[tuple[pd.DataFrame, FloatArray]]:
        with tables.parquet_writer(DROPPED_VARIANTS, self.dropped.part(index)) as write:
            for block in piece.read(self.samples):
                interrupts.check()
                codes = np.array(
                    [screen(block.dosages, c, self.maf) for c in self.columns.values()]
                )
                for rows in self._dropped_rows(block, codes):
                    if len(rows):
                        write(
                            tables.build(
                                DROPPED_VARIANTS,
                                rows.reindex(columns=DROPPED_VARIANTS.schema.names),
                            )
                        )
                kept = (codes == USABLE).any(axis=0)
                if kept.any():
                    yield block.variants[kept], block.dosages[kept]

    def _dropped_rows(self, block: VariantBlock, codes: IntArray) -> Iterator[pd.DataFrame]:
        yield block.skipped
        agreed = (codes == codes[0]).all(axis=0)
        cases = [
            (None, codes[0], agreed),
            *((g, c, ~agreed) for g, c in zip(self.columns, codes, strict=True)),
        ]
        for group, own, where in cases:
            if (lost := where & (own != USABLE)).any():
                yield block.variants[lost].assign(group=group, reason=np.array(REASONS)[own[lost]])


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
    missing = [(index, piece) for index, piece in pieces if not decoder.file(index).exists()]
    executor.run(decoder, missing, "Reading the genotypes")
    copy = genotype_copy.GenotypeCopy(path)
    copy.index(list(donors))
    return copy
