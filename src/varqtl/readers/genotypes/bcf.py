"""BCF, which htslib turns into the text of VCF, so that both are decoded by the same rules."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pysam

from varqtl.readers.files import reading
from varqtl.readers.genotypes.bgzf import current_index
from varqtl.readers.genotypes.blocks import (
    GenotypeFile,
    Piece,
    Regions,
    VariantBlock,
    sample_columns,
)
from varqtl.readers.genotypes.vcf import CHUNK_BYTES
from varqtl.readers.genotypes.vcf_header import Header, describe_header

_PIECES = 32
# Below this size the index saves nothing.
_MIN_INDEXED_BYTES = 1 << 18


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
            for data in _chunks(self._records(file)):
                yield from decode(data, self.header, self.regions, columns)

    def _records(self, file: pysam.VariantFile) -> Iterator[pysam.VariantRecord]:
        if self.contig is None:
            yield from file
            return
        for start, end in self.regions[self.header.chromosome(self.contig)].tolist():
            # A long deletion is also fetched for the intervals that it reaches into.
            fetched = file.fetch(self.contig, max(start - 1, 0), min(end, 2**31 - 1))
            yield from (record for record in fetched if record.pos >= start)


def _chunks(records: Iterator[pysam.VariantRecord]) -> Iterator[bytes]:
    text = bytearray()
    for record in records:
        text += str(record).encode()
        if len(text) >= CHUNK_BYTES:
            yield bytes(text)
            text.clear()
    if text:
        yield bytes(text)


def open_bcf(path: Path) -> GenotypeFile:
    with _open(path) as file:
        header, described = describe_header(path, str(file.header), str(next(file, "")))
    found = current_index(path, described.notes)
    if found is None or path.stat().st_size < _MIN_INDEXED_BYTES:
        return replace(described, pieces=lambda regions: [BcfPiece(header, regions)])
    with _open(path, found[0]) as file:
        contigs = [c for c in map(str, file.index or ()) if next(file.fetch(c), None)]
    return replace(
        described,
        pieces=partial(_pieces, header, found[0], contigs),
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
