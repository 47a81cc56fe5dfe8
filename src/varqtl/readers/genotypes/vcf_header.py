"""What the header of a VCF says of its samples, its genome and its fields."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from varqtl.errors import InputError
from varqtl.readers.files import examples
from varqtl.readers.genome import (
    HUMAN,
    Extents,
    Numbering,
    build_from_lengths,
    build_of_file,
    last_positions,
)
from varqtl.readers.genotypes.blocks import GenotypeFile

_FROM_PLINK = re.compile(r"^##source=PLINK|^##INFO=<ID=PR,", re.MULTILINE)


@dataclass(frozen=True)
class Header:
    """What is needed to decode the records. `chromosome` gives the name that a contig goes by."""

    path: Path
    samples: list[str]
    build: str | None
    chromosome: Callable[[object], str]


def describe_header(
    path: Path, header: str, first_record: str, numbering: Numbering
) -> tuple[Header, GenotypeFile]:
    """Return the header, and the file as yet without pieces."""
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
    keys = [key for layout in first_record.split("\t", 9)[8:9] for key in layout.split(":")]
    declared = re.findall(r"^##FORMAT=<ID=(\w+)", header, re.MULTILINE)
    if keys and not {"GT", "DS", "HDS"} & {*keys, *declared}:
        raise InputError(
            f"{path}: has neither calls (GT) nor dosages (DS or HDS), only {examples(keys)}. "
            "Convert it, for example with bcftools +tag2tag."
        )
    build, contigs = read_genome(path, header)
    dosed = [key for key in ("DS", "HDS") if key in keys][:1]
    notes = [
        f"Genotypes are dosages ({key}) where there are any, else calls (GT)." for key in dosed
    ]
    plink = bool(_FROM_PLINK.search(header))
    # For a length, PLINK writes the position of the last variant, plus one.
    lengths = {name: n for name, n in numbering.extents(contigs).items() if n and not plink}
    return Header(path, samples, build, partial(numbering, plink=plink)), GenotypeFile(
        [path], samples, lambda _: [], None, build, notes, lengths, contigs,
        chr_prefix=first_record.startswith("chr"),
        shows_ploidy=dosed != ["DS"] or "GT" in keys,
    )  # fmt: skip


def read_genome(path: Path, header: str) -> tuple[str | None, Extents]:
    """Return the build and the contigs, with any lengths, as far as a header shows them."""
    # PLINK states the number of autosomes, if it was told one.
    places = [(last, 0) for last in re.findall(r"^##chrSet=<\w+Ct=(\d+)", header, re.MULTILINE)]
    for contig in re.findall(r"^##contig=(<.*)", header, re.MULTILINE):
        name, length = re.search(r"[<,]ID=([^,>]+)", contig), re.search(r",length=(\d+)", contig)
        if name:
            places.append((name[1], int(length[1]) if length else 0))
    contigs = last_positions(places)
    stated = re.findall(r"^##(?:reference|assembly)=.*|\bassembly=[^,>]*", header, re.MULTILINE)
    build = build_from_lengths(HUMAN.extents(contigs)) or build_of_file(path, " ".join(stated))
    return build, contigs
