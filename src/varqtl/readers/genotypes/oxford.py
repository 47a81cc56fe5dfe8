"""BGEN, with its sample ids inside it or in a .sample file beside it.

Variants are found by walking the file, which skips their data, so no index can be stale.
"""

import logging
import sys
import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations_with_replacement, compress, islice
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np
import pandas as pd
from bgen import BgenReader
from bgen.reader import BgenVar

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.readers.files import examples, open_text, reading
from varqtl.readers.genome import Numbering, build_of_file, last_positions
from varqtl.readers.genotypes.blocks import (
    BLOCK_DOSAGES,
    COLUMNS,
    GenotypeFile,
    Piece,
    Regions,
    VariantBlock,
    evenly,
    in_regions,
    make_blocks,
    name_samples,
    sample_columns,
)

# Each piece walks from the start of the file to its own variants, so there are few.
_PIECES = 16


@contextmanager
def _open(path: Path) -> Iterator[BgenReader]:
    # The library reports damage to the root logger, and sets that up if it has no handler.
    warnings, thread = BufferingHandler(sys.maxsize), threading.get_ident()
    warnings.addFilter(lambda record: record.thread == thread and "malformed" in str(record.msg))
    logging.root.addHandler(warnings)
    try:
        with reading(path, "BGEN"), BgenReader(path.absolute(), delay_parsing=True) as reader:
            yield reader
            if warnings.buffer:
                raise ValueError(warnings.buffer[0].getMessage().partition(". ")[0])
    finally:
        logging.root.removeHandler(warnings)


@dataclass(frozen=True)
class BgenPiece:
    """`wanted` says which of the records from `first` on are in the regions."""

    path: Path
    in_file: list[str]
    ref_first: bool
    numbering: Numbering
    first: int
    wanted: BoolArray

    def read(self, samples: Sequence[str]) -> Iterator[VariantBlock]:
        columns = sample_columns(self.in_file, samples)
        rows = self._rows(columns)
        while batch := list(islice(rows, max(BLOCK_DOSAGES // max(len(columns), 1), 1))):
            variants, dosages = zip(*batch, strict=True)
            table = pd.DataFrame(list(variants), columns=COLUMNS)
            yield from make_blocks(table, np.array(dosages, np.float32))

    def _rows(self, columns: IntArray) -> Iterator[tuple[tuple[object, ...], FloatArray]]:
        chromosome = cache(self.numbering)
        with _open(self.path) as reader:
            records = islice(reader, self.first, self.first + len(self.wanted))
            for record in compress(records, self.wanted):
                name = record.varid if record.rsid in (".", "") else record.rsid
                place = (name, chromosome(record.chrom), record.pos)
                alleles, copies = record.alleles, _copies(record)
                ref = 0 if self.ref_first else len(alleles) - 1
                for i, allele in enumerate(alleles):
                    if i != ref:
                        yield (*place, alleles[ref], allele), copies[i][columns]


def _copies(record: BgenVar) -> list[FloatArray]:
    """Return the expected copies of each allele in each sample, on the scale of 0 to 2."""
    ploidy, n_alleles = record.ploidy, len(record.alleles)
    if n_alleles == 2 and not record.is_phased and (ploidy == 2).all():
        second = np.clip(record.alt_dosage, 0, 2)
        return [2 - second, second]
    probabilities = record.probabilities
    copies = np.full((len(ploidy), n_alleles), np.nan, np.float32)
    for n in np.unique(ploidy[ploidy > 0]).tolist():
        content = _content(n, n_alleles, record.is_phased)
        copies[ploidy == n] = probabilities[ploidy == n, : len(content)] @ content * (2 / n)
    return list(np.clip(copies.T, 0, 2))


@cache
def _content(ploidy: int, n_alleles: int, phased: bool) -> FloatArray:
    """Return the copies of each allele that each of a sample's probabilities stands for."""
    if phased:
        return np.tile(np.eye(n_alleles), (ploidy, 1))
    genotypes = combinations_with_replacement(range(n_alleles), ploidy)
    ordered = sorted(genotypes, key=lambda genotype: genotype[::-1])
    return np.array([np.bincount(genotype, minlength=n_alleles) for genotype in ordered], float)


def open_bgen(
    path: Path, numbering: Numbering, effect_allele: str, sample_files: list[Path]
) -> GenotypeFile:
    contigs: dict[str, int] = {}
    with _open(path) as reader:
        header = reader.header
        own = reader.samples if header.has_sample_ids else None
        places, end = array("q"), 0
        for record in reader:
            places.extend([contigs.setdefault(record.chrom, len(contigs)), record.pos])
            end = record.next_variant_offset
        if not places or end > path.stat().st_size:
            raise EOFError("the variants end early")
    if own and own[0].startswith("(anonymous_sample"):  # As QCTOOL writes for want of ids.
        own = None
    sample_file = _find_sample_file(path, sample_files, needed=own is None)
    samples, aliases = own or [], dict[str, str]()
    if sample_file:
        samples, aliases = _read_samples(sample_file, path, own, header.nsamples)
    codes, positions = np.asarray(places).reshape(-1, 2).T
    names = [numbering(contig) for contig in contigs]
    chromosomes = pd.Series(np.array(names, object)[codes], dtype="category")
    piece = partial(BgenPiece, path, samples, effect_allele == "second", numbering)
    pieces = partial(_pieces, piece, chromosomes, positions)
    notes = [f"The effect allele of BGEN is the {effect_allele} (see --bgen-effect-allele)."]
    if sample_file and sample_file != path.with_suffix(".sample"):
        notes.append(f"The sample ids of BGEN are from {sample_file}.")
    files, build = [path, *filter(None, [sample_file])], build_of_file(path)
    prefixed = next(iter(contigs)).startswith("chr")
    described = GenotypeFile(files, samples, pieces, set(names), build, notes, aliases=aliases)
    return replace(
        described,
        extents=last_positions(
            zip(contigs, pd.Series(positions).groupby(codes).max(), strict=True)
        ),
        chr_prefix=prefixed,
        spread=lambda wanted: [piece(0, evenly(np.arange(len(codes)), len(codes), wanted))],
    )


def _find_sample_file(path: Path, given: list[Path], needed: bool) -> Path | None:
    """Prefer the file's own, then one that is given, then the only one in its folder."""
    own = path.with_suffix(".sample")
    if own.is_file():
        return own
    if not (given or needed):
        return None
    found = given or sorted(path.parent.glob("[!.]*.sample"))
    if len({file.read_bytes() for file in found}) != 1:
        names = examples(file.name for file in found)
        cause = f"could take its samples from {names}" if found else "holds no sample ids"
        raise InputError(
            f"{path}: {cause}. Put {own.name} beside it, or add the one "
            ".sample file of all the BGEN files to --genotypes."
        )
    return found[0]


def _read_samples(
    sample_file: Path, path: Path, own: list[str] | None, n_samples: int
) -> tuple[list[str], dict[str, str]]:
    with open_text(sample_file, "a .sample file") as text:
        header, _, *rows = (line.split() for line in text if line.strip())
        first = [row[0] for row in rows]
        second = [row[1] for row in rows] if header[1].upper() == "ID_2" else []
    if len(rows) != n_samples:
        raise InputError(
            f"{sample_file}: lists {len(rows):,} samples, but {path} has {n_samples:,}. Give the "
            "files that belong together."
        )
    samples, aliases = name_samples(first, second) if len(set(second)) > 1 else (first, {})
    for ids in (samples, list(aliases)):
        if own and own != ids and set(own) == set(ids):
            raise InputError(
                f"{sample_file}: lists the samples in another order than {path} does. Remove it, "
                "or give the one that belongs to that file."
            )
    return samples, aliases


def _pieces(
    piece: Callable[[int, BoolArray], Piece],
    chromosomes: pd.Series,
    positions: IntArray,
    regions: Regions,
) -> list[Piece]:
    wanted = in_regions(chromosomes, positions, regions)
    rows = np.flatnonzero(wanted)
    shares = np.array_split(rows, min(len(rows) // 1000 + 1, _PIECES))
    return [piece(int(some[0]), wanted[some[0] : some[-1] + 1]) for some in shares if len(some)]
