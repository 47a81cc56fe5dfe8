"""What the header of a VCF says of its samples, its genome and its fields."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from varqtl.errors import InputError
from varqtl.readers.files import examples
from varqtl.readers.genome import (
    build_from_lengths,
    build_of_file,
    normalise_chromosome,
    plink_chromosome,
)
from varqtl.readers.genotypes.blocks import GenotypeFile

_FROM_PLINK = re.compile(r"^##source=PLINK|^##INFO=<ID=PR,", re.MULTILINE)
_MORE_AUTOSOMES = re.compile(r"^##chrSet=|^##contig=<ID=(chr)?27\b", re.MULTILINE)


@dataclass(frozen=True)
class Header:
    """What is needed to decode the records. `chromosome` gives the name that a contig goes by."""

    path: Path
    samples: list[str]
    build: str | None
    chromosome: Callable[[object], str]


def describe_header(path: Path, header: str, first_record: str) -> tuple[Header, GenotypeFile]:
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
    build, lengths = read_genome(path, header)
    dosed = [key for key in ("DS", "HDS") if key in keys][:1]
    notes = [
        f"Genotypes are dosages ({key}) where there are any, else calls (GT)." for key in dosed
    ]
    numbered = _FROM_PLINK.search(header) and not _MORE_AUTOSOMES.search(header)
    chromosome = plink_chromosome if numbered else normalise_chromosome
    return Header(path, samples, build, chromosome), GenotypeFile(
        [path], samples, lambda _: [], None, build, notes, lengths,
        chr_prefix=first_record.startswith("chr"),
        shows_ploidy=dosed != ["DS"] or "GT" in keys,
    )  # fmt: skip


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
    return build, {} if _FROM_PLINK.search(header) else lengths
