"""VCF as text: plain, gzip or BGZF.

The file is cut by bytes and not by position, so that each record is read once, whatever its
order and whatever the index says. An index only vouches that the file is sorted, which lets the
ranges far from every gene be passed over.
"""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from varqtl.errors import InputError
from varqtl.readers.files import open_bytes, reading
from varqtl.readers.genome import build_from_lengths, build_of_file, normalise_chromosome
from varqtl.readers.genotypes.bgzf import LineRange, current_index, line_ranges
from varqtl.readers.genotypes.blocks import (
    FAR,
    GenotypeFile,
    Piece,
    Regions,
    VariantBlock,
    sample_columns,
)
from varqtl.readers.genotypes.vcf_ending import last_record

CHUNK_BYTES = 1 << 23


@dataclass(frozen=True)
class VcfPiece:
    lines: LineRange
    in_file: list[str]
    regions: Regions

    def read(self, samples: Sequence[str]) -> Iterator[VariantBlock]:
        from varqtl.readers.genotypes.vcf_records import decode

        path, columns = self.lines.path, sample_columns(self.in_file, samples)
        with reading(path, "VCF"):
            for data in self.lines.chunks(CHUNK_BYTES):
                yield from decode(data, path, self.regions, self.in_file, columns)


def open_vcf(path: Path) -> GenotypeFile:
    header, first = [], ""
    # Descriptions in the header come in any encoding, and nothing is read from them.
    with io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig", errors="replace") as text:
        for line in text:
            if line.startswith("#"):
                header.append(line)
            elif first := line.strip():
                break
    described = describe_header(path, "".join(header), first)
    ranges = line_ranges(path)
    last = last_record(path, len(described.samples))
    index = current_index(path, described.notes)
    contigs = index[1] if index else None
    return replace(
        described,
        pieces=partial(_pieces, ranges, described.samples, contigs),
        chromosomes=set(map(normalise_chromosome, contigs)) if contigs else None,
        span=_span(first.split("\t", 2), last),
    )


def describe_header(path: Path, header: str, first_record: str) -> GenotypeFile:
    """Return what a VCF header says of the samples and the genome, as a file with no pieces."""
    line = re.search(r"^#CHROM\t.*", header, re.MULTILINE)
    if line is None:
        raise InputError(
            f"{path}: has no #CHROM line with tabs between its columns. The file is truncated or "
            "corrupt. Copy or export it again."
        )
    samples = line[0].rstrip().split("\t")[9:]
    if not samples or not first_record:
        lack = "variants" if samples else "samples"
        raise InputError(f"{path}: has no {lack}. Give a file with the donors' genotypes.")
    keys = first_record.split("\t", 9)[8:9]
    declared = re.findall(r"^##FORMAT=<ID=(\w+)", header, re.MULTILINE)
    if keys and not {"GT", "DS"} & {*keys[0].split(":"), *declared}:
        raise InputError(
            f"{path}: has neither calls (GT) nor dosages (DS), only {keys[0][:40]}. Convert it, "
            "for example with bcftools +tag2tag."
        )
    build, lengths = read_genome(path, header)
    notes = []
    if keys and "DS" in keys[0].split(":"):
        notes.append("Genotypes are dosages (DS) where there are any, and otherwise calls (GT).")
    prefixed = first_record.startswith("chr")
    return GenotypeFile(
        [path], samples, lambda _: [], None, build, notes, lengths, chr_prefix=prefixed
    )


def read_genome(path: Path, header: str) -> tuple[str | None, dict[str, int]]:
    """Return the build, and the lengths of the contigs, as far as a header shows them."""
    lengths = {}
    for contig in re.findall(r"^##contig=(<.*)", header, re.MULTILINE):
        name, length = re.search(r"[<,]ID=([^,>]+)", contig), re.search(r",length=(\d+)", contig)
        if name and length and int(length[1]) > 0:
            lengths[normalise_chromosome(name[1])] = int(length[1])
    stated = re.findall(r"^##(?:reference|assembly)=.*|\bassembly=[^,>]*", header, re.MULTILINE)
    build = build_from_lengths(lengths) or build_of_file(path, " ".join(stated))
    # For a length, PLINK writes the position of the last variant, plus one.
    if re.search(r"^##source=PLINK|^##INFO=<ID=PR,", header, re.MULTILINE):
        lengths = {}
    return build, lengths


def _span(first: list[str], last: list[str]) -> tuple[str, int, int] | None:
    if not last or first[0] != last[0] or not (first[1].isdecimal() and last[1].isdecimal()):
        return None
    start, end = int(first[1]), int(last[1])
    return (normalise_chromosome(first[0]), start, end) if start <= end else None


def _pieces(
    ranges: list[LineRange], samples: list[str], contigs: list[str] | None, regions: Regions
) -> list[Piece]:
    if not contigs:
        return [VcfPiece(lines, samples, regions) for lines in ranges]
    with reading(ranges[0].path, "VCF"):
        firsts = [_first_place(lines, contigs) for lines in ranges[1:]]
    places = [(0, 0), *filter(None, firsts), (len(contigs) - 1, FAR)]
    if None in firsts or places != sorted(places):
        return _pieces(ranges, samples, None, regions)
    pieces: list[Piece] = []
    for lines, first, last in zip(ranges, places, places[1:], strict=False):
        names = [normalise_chromosome(contig) for contig in contigs[first[0] : last[0] + 1]]
        starts, ends = [first[1]] + [0] * len(names), [FAR] * (len(names) - 1) + [last[1]]
        if any(map(partial(_overlaps, regions), names, starts, ends)):
            pieces.append(VcfPiece(lines, samples, regions))
    return pieces


def _first_place(lines: LineRange, contigs: list[str]) -> tuple[int, int] | None:
    """Return the contig's number and the position of the first record from this range on."""
    onward = replace(lines, stop=lines.path.stat().st_size)
    data = next(filter(None, onward.chunks(1 << 14)), None)
    if data is None:
        return len(contigs) - 1, FAR
    if data.startswith(b"#"):
        return 0, 0
    contig, position, *_ = data[:1000].decode(errors="replace").split("\t", 2)
    return (contigs.index(contig), int(position)) if contig in contigs else None


def _overlaps(regions: Regions, chromosome: str, start: int, end: int) -> bool:
    intervals = regions.get(chromosome, np.empty((0, 2), int))
    return bool(((intervals[:, 0] <= end) & (intervals[:, 1] >= start)).any())
