"""BCF, which htslib turns into the text of VCF, so that both are decoded by the same rules."""

from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, islice
from pathlib import Path

import numpy as np
import pysam

from varqtl.readers.files import reading
from varqtl.readers.genome import Numbering
from varqtl.readers.genotypes.blocks import (
    GenotypeFile,
    Piece,
    Regions,
    VariantBlock,
    evenly,
    sample_columns,
)
from varqtl.readers.genotypes.lines import RECORDS_PER_SPOT, current_index
from varqtl.readers.genotypes.vcf import SpreadPiece, chunks_of
from varqtl.readers.genotypes.vcf_header import Header, describe_header

_PIECES = 32
# Below this size the index saves nothing.
_MIN_INDEXED_BYTES = 1 << 18
# Nor does it below this one, for records from all over the file.
_MIN_JUMPED_BYTES = 1 << 26


@contextmanager
def _open(path: Path, index: Path | None = None) -> Iterator[pysam.VariantFile]:
    pysam.set_verbosity(0)
    with reading(path, "BCF"):
        # An absolute path is one that htslib cannot take for a URL.
        name, index_name = str(path.absolute()), str(index.absolute()) if index else None
        file = pysam.VariantFile(name, index_filename=index_name)
        try:
            yield file
        finally:
            with suppress(OSError):  # After damage, closing fails too, and would hide the cause.
                file.close()


@dataclass(frozen=True)
class BcfPiece:
    """The records that start in some intervals of one contig or, with no index, the whole file."""

    header: Header
    regions: Regions
    index: Path | None = None
    contig: str | None = None

    def read(self, samples: Sequence[str]) -> Iterator[VariantBlock]:
        from varqtl.readers.genotypes.vcf_records import decode

        columns = sample_columns(self.header.samples, samples)
        with _open(self.header.path, self.index) as file:
            for data in chunks_of(_as_text(self._records(file))):
                yield from decode(data, self.header, self.regions, columns)

    def _records(self, file: pysam.VariantFile) -> Iterator[pysam.VariantRecord]:
        if self.contig is None:
            yield from file
            return
        for start, end in self.regions[self.header.chromosome(self.contig)].tolist():
            # A long deletion is also fetched for the intervals that it reaches into.
            fetched = file.fetch(self.contig, max(start - 1, 0), min(end, 2**31 - 1))
            yield from (record for record in fetched if record.pos >= start)


def _as_text(records: Iterable[pysam.VariantRecord]) -> Iterator[bytes]:
    return (str(record).encode() for record in records)


def _spread_lines(
    path: Path, index: Path | None, contigs: list[str], wanted: int
) -> Iterator[bytes]:
    with _open(path, index) as file:
        if index is None or path.stat().st_size < _MIN_JUMPED_BYTES:
            total = sum(1 for _ in file)
            file.reset()
            rows = evenly(np.arange(total), total, wanted)
            yield from _as_text(compress(file, rows))
            return
        # A header need not give the contigs' lengths, but the index shows where the records end.
        ends = [
            bisect(range(2**31 - 1), False, key=partial(_is_past_the_end, file, contig))
            for contig in contigs
        ]
        step = sum(ends) * RECORDS_PER_SPOT // wanted + 1
        for contig, end in zip(contigs, ends, strict=True):
            for start in range(0, end, step):
                yield from _as_text(
                    islice(file.fetch(contig, start, start + step), RECORDS_PER_SPOT)
                )


def _is_past_the_end(file: pysam.VariantFile, contig: str, position: int) -> bool:
    return next(file.fetch(contig, position, 2**31 - 1), None) is None


def _spread(header: Header, index: Path | None, contigs: list[str], wanted: int) -> list[Piece]:
    return [SpreadPiece(header, partial(_spread_lines, header.path, index, contigs, wanted))]


def open_bcf(path: Path, numbering: Numbering) -> GenotypeFile:
    with _open(path) as file:
        header, described = describe_header(path, str(file.header), str(next(file, "")), numbering)
    found = current_index(path, described.notes)
    if found is None or path.stat().st_size < _MIN_INDEXED_BYTES:
        return replace(
            described,
            pieces=lambda regions: [BcfPiece(header, regions)],
            spread=partial(_spread, header, None, []),
        )
    with _open(path, found[0]) as file:
        contigs = [c for c in map(str, file.index or ()) if next(file.fetch(c), None)]
    return replace(
        described,
        pieces=partial(_pieces, header, found[0], contigs),
        spread=partial(_spread, header, found[0], contigs),
        chromosomes=set(map(header.chromosome, contigs)),
    )


def _pieces(header: Header, index: Path, contigs: list[str], regions: Regions) -> list[Piece]:
    """Cut the regions into stretches with equal numbers of bases."""
    names = {c: name for c in contigs if len(regions.get(name := header.chromosome(c), ()))}
    total = sum(int(np.diff(regions[name]).sum()) for name in names.values())
    size = max(total // _PIECES, 100_000)
    pieces: list[Piece] = []
    for contig, name in names.items():
        intervals = np.array(
            [
                (first, min(first + size - 1, end))
                for start, end in regions[name].tolist()
                for first in range(start, end + 1, size)
            ]
        )
        share = np.cumsum(intervals[:, 1] - intervals[:, 0] + 1) // size
        for some in np.split(intervals, np.flatnonzero(np.diff(share)) + 1):
            pieces.append(BcfPiece(header, {name: some}, index, contig))
    return pieces
