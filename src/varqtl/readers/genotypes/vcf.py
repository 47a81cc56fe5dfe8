"""VCF as text: plain, gzip or BGZF.

The file is cut by bytes and not by position, so that each record is read once, whatever its
order and whatever the index says. An index only vouches that the file is sorted, which lets the
ranges far from every gene be passed over.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from varqtl.readers.files import open_bytes, reading
from varqtl.readers.genotypes.bgzf import LineRange, current_index, line_ranges
from varqtl.readers.genotypes.blocks import (
    EVERYWHERE,
    FAR,
    GenotypeFile,
    Piece,
    Regions,
    VariantBlock,
    sample_columns,
)
from varqtl.readers.genotypes.vcf_ending import last_record
from varqtl.readers.genotypes.vcf_header import Header, describe_header
from varqtl.readers.genotypes.vcf_spread import spread_lines

CHUNK_BYTES = 1 << 23


@dataclass(frozen=True)
class VcfPiece:
    lines: LineRange
    header: Header
    regions: Regions

    def read(self, samples: Sequence[str]) -> Iterator[VariantBlock]:
        from varqtl.readers.genotypes.vcf_records import decode

        path, columns = self.lines.path, sample_columns(self.header.samples, samples)
        with reading(path, "VCF"):
            for data in self.lines.chunks(CHUNK_BYTES):
                yield from decode(data, self.header, self.regions, columns)


@dataclass(frozen=True)
class SpreadPiece:
    """The records that a function picks from a VCF or BCF, as lines of text."""

    header: Header
    lines: Callable[[], Iterator[bytes]]

    def read(self, samples: Sequence[str]) -> Iterator[VariantBlock]:
        from varqtl.readers.genotypes.vcf_records import decode

        columns = sample_columns(self.header.samples, samples)
        with reading(self.header.path, "VCF"):
            for data in chunks_of(self.lines()):
                yield from decode(data, self.header, EVERYWHERE, columns)


def chunks_of(lines: Iterator[bytes]) -> Iterator[bytes]:
    held, size = [], 0
    for line in lines:
        held.append(line)
        if (size := size + len(line)) >= CHUNK_BYTES:
            yield b"".join(held)
            held, size = [], 0
    if held:
        yield b"".join(held)


def open_vcf(path: Path) -> GenotypeFile:
    lines, first = [], ""
    # Descriptions in the header come in any encoding, and nothing is read from them.
    with io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", errors="replace") as text:
        for line in text:
            if line.startswith("#"):
                lines.append(line)
            elif first := line.strip():
                break
    header, described = describe_header(path, "".join(lines), first)
    ranges = line_ranges(path)
    last = last_record(path, len(described.samples))
    index = current_index(path, described.notes)
    contigs = index[1] if index else None
    return replace(
        described,
        pieces=partial(_pieces, ranges, header, contigs),
        chromosomes=set(map(header.chromosome, contigs)) if contigs else None,
        span=_span(first.split("\t", 2), last, header),
        spread=lambda wanted: [SpreadPiece(header, partial(spread_lines, path, wanted))],
    )


def _span(first: list[str], last: list[str], header: Header) -> tuple[str, int, int] | None:
    if not last or first[0] != last[0] or not (first[1].isdecimal() and last[1].isdecimal()):
        return None
    start, end = int(first[1]), int(last[1])
    return (header.chromosome(first[0]), start, end) if start <= end else None


def _pieces(
    ranges: list[LineRange], header: Header, contigs: list[str] | None, regions: Regions
) -> list[Piece]:
    if not contigs:
        return [VcfPiece(lines, header, regions) for lines in ranges]
    with reading(ranges[0].path, "VCF"):
        firsts = [_first_place(lines, contigs) for lines in ranges[1:]]
    places = [(0, 0), *filter(None, firsts), (len(contigs) - 1, FAR)]
    if None in firsts or places != sorted(places):
        return _pieces(ranges, header, None, regions)
    pieces: list[Piece] = []
    for lines, first, last in zip(ranges, places, places[1:], strict=False):
        names = [header.chromosome(contig) for contig in contigs[first[0] : last[0] + 1]]
        starts, ends = [first[1]] + [0] * len(names), [FAR] * (len(names) - 1) + [last[1]]
        if any(map(partial(_overlaps, regions), names, starts, ends)):
            pieces.append(VcfPiece(lines, header, regions))
    return pieces


def _first_place(lines: LineRange, contigs: list[str]) -> tuple[int, int] | None:
    """Return the contig's number and the position of the first record from this range on."""
    onward = replace(lines, stop=lines.path.stat().st_size)
    data = bytes(next(filter(None, onward.chunks(1 << 14)), b""))
    if not data:
        return len(contigs) - 1, FAR
    if data.startswith(b"#"):
        return 0, 0
    contig, position, *_ = data[:1000].decode(errors="replace").split("\t", 2)
    return (contigs.index(contig), int(position)) if contig in contigs else None


def _overlaps(regions: Regions, chromosome: str, start: int, end: int) -> bool:
    intervals = regions.get(chromosome, np.empty((0, 2), int))
    return bool(((intervals[:, 0] <= end) & (intervals[:, 1] >= start)).any())
