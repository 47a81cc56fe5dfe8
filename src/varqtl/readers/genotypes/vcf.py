"""VCF as text: plain, gzip or BGZF.

The file is cut by bytes and not by position, so that each record is read once, whatever its
order and whatever the index says. An index only vouches that the file is sorted, which lets the
ranges far from every gene be passed over.

VCF has a parser of its own because genotypes are most of what a scan reads, and it needs only
dosages. `benchmarks/vcf_speed.py` times it beside cyvcf2 and pysam.
"""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from varqtl.errors import InputError
from varqtl.readers.files import open_bytes, reading
from varqtl.readers.genome import Numbering, last_positions
from varqtl.readers.genotypes.blocks import (
    EVERYWHERE,
    FAR,
    GenotypeFile,
    Piece,
    Regions,
    VariantBlock,
    sample_columns,
)
from varqtl.readers.genotypes.lines import (
    LineRange,
    current_index,
    last_lines,
    line_ranges,
    spread_lines,
)
from varqtl.readers.genotypes.vcf_header import Header, describe_header

CHUNK_BYTES = 1 << 23
_RECORDS_FOR_NAMES = 1000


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


def open_vcf(path: Path, numbering: Numbering) -> GenotypeFile:
    lines, first = [], ""
    # Descriptions in the header come in any encoding, and nothing is read from them.
    with io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", errors="replace") as text:
        for line in text:
            if line.startswith("#"):
                lines.append(line)
            elif first := line.strip():
                break
    header, described = describe_header(path, "".join(lines), first, numbering)
    ranges = line_ranges(path)
    last = last_record(path, len(described.samples))
    index = current_index(path, described.notes)
    contigs = index[1] if index else None
    names = [first.partition("\t")[0], *last[:1], *(contigs or ())]
    if len(set(names)) > 1 and not (contigs or described.extents):  # Nothing lists its contigs.
        some = spread_lines(path, _RECORDS_FOR_NAMES)
        names += [line.partition(b"\t")[0].decode(errors="replace") for line in some]
    return replace(
        described,
        extents=last_positions([*described.extents.items(), *((name, 0) for name in names)]),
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


def last_record(path: Path, n_samples: int) -> list[str]:
    """Return the last record's fields, if they are near at hand, and refuse one that is cut."""
    lines, ended = last_lines(path)
    records = [line.decode(errors="replace").rstrip().split("\t") for line in lines]
    if not records or records[-1][0].startswith("#"):
        return []
    if len(records[-1]) < 9 + n_samples:
        raise InputError(
            f"{path}: its last record is incomplete, so the file is truncated. Copy or "
            "download it again."
        )
    if not ended and _looks_cut(records[-1], records[0] if len(records) > 1 else []):
        raise InputError(
            f"{path}: ends with the entry {records[-1][-1][:40]!r} and no newline, so it "
            "looks truncated. Copy or download it again, or add the newline if it is whole."
        )
    return records[-1]


def _looks_cut(record: list[str], previous: list[str]) -> bool:
    """Tell whether the last sample's entry is shorter than its neighbours lead one to expect."""
    keys, (*others, entry) = record[8].split(":"), record[9:]
    if entry.endswith(tuple("/|:,")) or re.search(r"\d\.$", entry):
        return True
    if entry == "." and "." in others + previous[9:]:
        return False
    *before, value = entry.split(":")
    if others and entry not in ("./.", ".|.") and len(before) < min(o.count(":") for o in others):
        return True
    if keys[len(before) :][:1] in (["DS"], ["HDS"]):
        widths = {len(other.rpartition(":")[2]) for other in others if not other.endswith(".")}
        return value != "." and len(widths) == 1 and len(value) < min(widths)
    # On X ploidy differs between samples, so the same sample's previous call is the better guide.
    if previous[:1] == record[:1] and previous[-1] != ".":
        others = previous[-1:]
    return keys[0] == "GT" and _ploidy(entry) < min(map(_ploidy, others), default=0)


def _ploidy(entry: str) -> int:
    return len(re.findall(r"\d+|\.", entry.partition(":")[0]))
