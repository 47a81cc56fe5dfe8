"""Genotypes in VCF, BCF, PLINK or BGEN, in one file or several, as dosages of ALT.

- Imputation quality: Below `--min-r2` (0.3), a variant is dropped as `below_min_r2`. The quality is
  `R2`, `DR2`, `INFO`, `INFO_SCORE` or `RSQ` in `INFO`. If there is none, as in BGEN, it is the
  highest r² that the donors' dosages allow, which is 1 for calls.
- `DS` alone on X: Men's dosages are doubled, outside the pseudoautosomal regions, if they never
  pass 1. A few megabases of X show who the men are. With less it takes a covariate or a column of
  the cells named `sex`, and the summary says if there is none.
- BGEN's samples: From the `.sample` file of the same name, or one given with `--genotypes`, or the
  ids inside, or the only `.sample` file in the folder.
- Half missing: `./1` is missing.
- Id `.`: Becomes `chromosome_position_ref_alt`.
- Index: Optional: it lets the parts far from genes be skipped. One that does not fit its file is
  ignored.
- Several files: The samples are those that all of them have. A variant in a cis window that is in
  two files (same position and alleles) is refused.
- VCFs joined with `cat`: Refused, unless every `#CHROM` line has the same samples in the same
  order.
- No final newline: Fine, unless the last entry looks cut, as `0` does where the sample's calls are
  diploid.

With an index, a second VCF header in the middle of a chromosome is seen only if that part of the
file is read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from varqtl.errors import InputError
from varqtl.readers.columns import refuse_repeats
from varqtl.readers.files import (
    examples,
    expand,
    local_path,
    open_bytes,
    read_bytes,
    reading,
    refuse_repeated_files,
)
from varqtl.readers.genome import Extents, Numbering, find_numbering, last_positions
from varqtl.readers.genotypes.blocks import (
    MIN_R2,
    GenotypeFile,
    Piece,
    Regions,
    Screened,
    VariantBlock,
)
from varqtl.readers.genotypes.vcf import open_vcf

__all__ = ["Genotypes", "Piece", "Regions", "VariantBlock", "open_genotypes"]

# PLINK 2 can write a .pgen beside a .bim and a .fam.
_MAIN_SUFFIXES = {
    ".bim": (".bed", ".pgen"), ".fam": (".bed", ".pgen"), ".pvar": (".pgen",), ".psam": (".pgen",),
}  # fmt: skip
_SIDE_SUFFIXES = (".tbi", ".csi", ".bgi", ".sample", ".log", ".nosex", ".md5")


@dataclass(frozen=True)
class Genotypes:
    """`lengths` has the contigs that a header declares; `aliases` maps FID_IID to samples."""

    name: str
    files: list[Path]
    samples: list[str]
    build: str | None
    notes: list[str]
    chromosomes: set[str] | None
    lengths: dict[str, int]
    aliases: dict[str, str]
    parts: list[GenotypeFile]
    min_r2: float
    keep_filtered: bool
    numbering: Numbering

    def pieces(self, regions: Regions) -> list[Piece]:
        """Return independent units of decoding, which cover each variant in the regions once."""
        return [self.screened(piece) for part in self.parts for piece in part.pieces(regions)]

    def spread(self, records: int) -> list[Piece]:
        """Return about so many records in all, from all over the files."""
        sizes = [part.files[0].stat().st_size for part in self.parts]
        return [
            self.screened(piece)
            for part, size in zip(self.parts, sizes, strict=True)
            for piece in part.spread(-(-records * size // sum(sizes)))
        ]

    def screened(self, piece: Piece) -> Piece:
        return Screened(piece, self.min_r2, self.keep_filtered)


def open_genotypes(
    paths: Sequence[str | Path],
    *,
    bgen_effect_allele: str = "second",
    min_r2: float = MIN_R2,
    keep_filtered: bool = False,
    genes: Extents | None = None,
    build: str | None = None,
    numbering: Numbering | None = None,
) -> Genotypes:
    """Without a `numbering`, the files show it, with any `genes` and their `build`."""
    if bgen_effect_allele not in ("first", "second"):
        raise InputError(f"--bgen-effect-allele is {bgen_effect_allele!r}. Give first or second.")
    given = expand(paths)
    refuse_repeated_files(map(Path, given))
    sample_files = [local_path(path) for path in given if path.endswith(".sample")]
    # A pattern such as chr* also finds indexes, and all three files of PLINK.
    data = [path for path in given if not path.endswith(_SIDE_SUFFIXES)]
    if not (mains := list(dict.fromkeys(map(_main_file, data)))):
        raise InputError("No genotypes are given. Give --genotypes a VCF, BCF, PLINK or BGEN file.")

    def opened(numbering: Numbering) -> list[GenotypeFile]:
        return [_open_file(path, numbering, bgen_effect_allele, sample_files) for path in mains]

    genes = genes or {}
    parts = opened(guess := numbering or find_numbering(genes, {}, build))
    extents = last_positions(place for part in parts for place in part.extents.items())
    builds = {part.build: part.files[0] for part in parts if part.build}
    numbering = numbering or find_numbering(genes, extents, next(iter(builds), build))
    if numbering != guess:
        parts = opened(numbering)
    name = str(mains[0]) + (f" and {len(mains) - 1} more" if len(mains) > 1 else "")
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    notes += numbering.notes(genes | extents)
    samples = _shared_samples(parts, notes)
    if len(builds) > 1:
        listed = ", and ".join(f"{path} is {build}" for build, path in builds.items())
        raise InputError(f"{listed}. Give genotypes from one genome build.")
    known = [part.chromosomes for part in parts if part.chromosomes is not None]
    shared = set(samples)
    return Genotypes(
        name=name,
        files=[file for part in parts for file in part.files],
        samples=samples,
        build=next(iter(builds), None),
        notes=notes,
        chromosomes=set().union(*known) if len(known) == len(parts) else None,
        lengths={contig: n for part in parts for contig, n in part.lengths.items()},
        aliases={alias: s for alias, s in parts[0].aliases.items() if s in shared},
        parts=parts,
        min_r2=min_r2,
        keep_filtered=keep_filtered,
        numbering=numbering,
    )


def _main_file(source: str | Path) -> Path:
    """Accept PLINK's prefix, or any of its three files, for the file of genotypes."""
    path = Path(source).expanduser()
    choices = []
    if not path.is_file():
        choices = [Path(f"{path}{suffix}") for suffix in (".pgen", ".bed")]
    elif (table := Path(str(path).removesuffix(".zst"))).suffix in _MAIN_SUFFIXES:
        choices = [table.with_suffix(suffix) for suffix in _MAIN_SUFFIXES[table.suffix]]
        source = choices[0]
    return local_path(next((choice for choice in choices if choice.is_file()), source))


def _open_file(
    path: Path, numbering: Numbering, bgen_effect_allele: str, sample_files: list[Path]
) -> GenotypeFile:
    with reading(path, "genotypes"):
        magic = read_bytes(path, 20)
        if magic.startswith(b"\x6c\x1b"):
            from varqtl.readers.genotypes.plink import open_plink

            return open_plink(path, numbering)
        if magic[16:] == b"bgen" or (magic[16:] == bytes(4) and path.suffix == ".bgen"):
            from varqtl.readers.genotypes.oxford import open_bgen

            return open_bgen(path, numbering, bgen_effect_allele, sample_files)
        with open_bytes(path) as stream:
            start = stream.read(64).removeprefix(b"\xef\xbb\xbf").lstrip()
        if start.startswith(b"BCF\2"):
            from varqtl.readers.genotypes.bcf import open_bcf

            return open_bcf(path, numbering)
        if start.startswith((b"##fileformat=VCF", b"#CHROM\t")):
            return open_vcf(path, numbering)
    raise InputError(
        f"{path}: is not VCF, BCF, PLINK (.bed or .pgen) or BGEN. Give --genotypes one of these."
    )


def _shared_samples(parts: list[GenotypeFile], notes: list[str]) -> list[str]:
    shared = parts[0].samples
    for part in parts:
        refuse_repeats(part.samples, part.files[-1], "sample ids", "Give each sample its own id.")
        own = set(part.samples)
        shared = [sample for sample in shared if sample in own]
        if not shared:
            raise InputError(
                f"{part.files[0]}: shares no sample with the files before it. Its samples begin "
                f"{examples(part.samples)}, and theirs {examples(parts[0].samples)}. Give files "
                "of the same people, or merge them first."
            )
    if lacking := len({sample for part in parts for sample in part.samples}) - len(shared):
        notes.append(f"{lacking:,} samples that are not in every genotype file are left out.")
    return shared
