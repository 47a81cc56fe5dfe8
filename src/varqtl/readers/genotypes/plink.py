"""PLINK 1 (.bed, .bim, .fam) and PLINK 2 (.pgen, .pvar, .psam). ALT is A1 of PLINK 1."""

import csv
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pgenlib
import pyarrow as pa

from varqtl.arrays import IntArray
from varqtl.calls import MISSING
from varqtl.errors import InputError
from varqtl.readers.files import open_text, read_bytes, reading
from varqtl.readers.genome import Numbering, last_positions, rename_chromosomes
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
    one_row_per_alt,
    sample_columns,
    stated_quality,
)
from varqtl.readers.genotypes.vcf_header import read_genome

_BIM = ["CHROM", "ID", "CM", "POS", "ALT", "REF"]
_FAM = ["FID", "IID", "PAT", "MAT", "SEX", "PHENO1"]
_ROLES = dict(zip(["ID", "CHROM", "POS", "REF", "ALT"], COLUMNS, strict=True))
_ROWS = 200_000
_PIECES = 32
_Variants = Callable[[], Iterator[pd.DataFrame]]


@dataclass(frozen=True)
class PlinkPiece:
    """`records` is indexed by each record's number in the file. `alleles` is for the whole file."""

    path: Path
    in_file: list[str]
    alleles: "AlleleCounts"
    records: pd.DataFrame

    def read(self, samples: Sequence[str]) -> Iterator[VariantBlock]:
        columns = sample_columns(self.in_file, samples)
        step = max(BLOCK_DOSAGES // len(self.in_file), 1)
        with reading(self.path, "PLINK"), _open(self.path, self.in_file, self.alleles) as reader:
            for first in range(0, len(self.records), step):
                records = self.records.iloc[first : first + step]
                variants = one_row_per_alt(records.astype(object).astype({"position": np.int64}))
                calls_only = self.path.suffix == ".bed"
                read = _calls if calls_only and len(variants) == len(records) else _dosages
                values = read(reader, variants.index.to_numpy(np.uint32), len(self.in_file))
                if calls_only:
                    variants = variants.assign(r2=1.0)
                yield from make_blocks(variants, values.take(columns, axis=1))


@dataclass(frozen=True)
class AlleleCounts:
    """The number of records, and the numbers of alleles of those that have more than two."""

    n_records: int
    records: IntArray
    counts: IntArray


def _open(path: Path, samples: list[str], alleles: AlleleCounts) -> pgenlib.PgenReader:
    offsets = None
    if len(alleles.records):
        counts = np.full(alleles.n_records + 1, 2, np.uintp)
        counts[0], counts[alleles.records + 1] = 0, alleles.counts
        offsets = counts.cumsum()
    return pgenlib.PgenReader(
        os.fsencode(path), len(samples), alleles.n_records, allele_idx_offsets=offsets
    )


def _calls(reader: pgenlib.PgenReader, records: IntArray, n_samples: int) -> np.ndarray:
    calls = np.empty((len(records), n_samples), np.uint8)
    reader.read_list(records, calls.view(np.int8))
    return np.minimum(calls, MISSING, out=calls)  # PLINK's −9 is 247 here.


def _dosages(reader: pgenlib.PgenReader, records: IntArray, n_samples: int) -> np.ndarray:
    """Read a row for each entry of `records`, where a record's repeats are its further ALTs."""
    dosages = np.empty((len(records), n_samples), np.float32)
    multiple = pd.Index(records).duplicated(keep=False)
    if not multiple.any():
        reader.read_dosages_list(records, dosages)
    else:
        dosages[~multiple] = _dosages(reader, records[~multiple], n_samples)
        calls = np.empty(2 * n_samples, np.int32)
        for record in np.unique(records[multiple]):
            reader.read_alleles(record, calls)
            pairs = calls.reshape(-1, 2)
            for allele, row in enumerate(np.flatnonzero(records == record), 1):
                dosages[row] = np.where(pairs.min(axis=1) < 0, -9, (pairs == allele).sum(axis=1))
    dosages[dosages < 0] = np.nan
    return dosages


def open_plink(path: Path, numbering: Numbering) -> GenotypeFile:
    old = path.suffix == ".bed"
    variant_file = _beside(path, [".bim"] if old else [".pvar", ".pvar.zst", ".bim"])
    sample_file = _beside(path, [".fam"] if old else [".psam", ".fam"])
    people = pd.concat(list(_read_table(sample_file, _FAM, ["FID", "IID", "SEX"])))
    with reading(sample_file, "PLINK's table of samples"):
        samples, aliases = name_samples(people.get("FID"), people["IID"])

    places: list[tuple[str, int]] = []
    n_alleles = []
    for records in _read_variants(variant_file):
        places += records.groupby("chromosome", sort=False)["position"].max().items()
        counts = records["alt"].str.count(",") + 2
        n_alleles.append(counts[counts > 2])
        n_records = int(records.index[-1]) + 1
    multiple = pd.concat(n_alleles)
    alleles = AlleleCounts(n_records, multiple.index.to_numpy(int), multiple.to_numpy(int))
    _check_size(path, len(samples), n_records)
    with reading(path, "PLINK"), _open(path, samples, alleles) as reader:
        reader.read(n_records - 1, np.empty(len(samples), np.int8))

    header, first = _read_header(variant_file)
    build, declared = read_genome(path, "".join(header))
    chromosomes = {numbering(name, plink=True) for name, _ in places}
    named = partial(_named_variants, variant_file, numbering)
    notes = ["The effect allele of PLINK 1 is A1, the fifth column of the .bim file."] * old
    pieces = partial(_pieces, path, named, samples, alleles)
    files = [path, variant_file, sample_file]
    prefixed = first.startswith("chr")
    described = GenotypeFile(files, samples, pieces, chromosomes, build, notes, aliases=aliases)
    spread = partial(_spread, path, named, samples, alleles)
    sexes = dict(zip(samples, people.get("SEX", []), strict=False))
    extents = last_positions([*places, *declared.items()])
    return replace(described, extents=extents, sexes=sexes, chr_prefix=prefixed, spread=spread)


def _beside(path: Path, suffixes: list[str]) -> Path:
    for suffix in suffixes:
        if path.with_suffix(suffix).is_file():
            return path.with_suffix(suffix)
    raise InputError(
        f"{path}: has no {path.with_suffix(suffixes[0]).name} beside it. Put it there."
    )


def _check_size(path: Path, n_samples: int, n_records: int) -> None:
    if read_bytes(path, 3) != b"\x6c\x1b\x01":
        return  # A .pgen states its own size, which pgenlib checks.
    expected, size = 3 + n_records * ((n_samples + 3) // 4), path.stat().st_size
    if size != expected:
        raise InputError(
            f"{path}: has {size:,} bytes, but {n_samples:,} samples and {n_records:,} variants "
            f"need {expected:,}. It is truncated, or the three files do not belong together. Copy "
            "or export them again."
        )
    # Four samples share a byte, so a few may be lost from the list with no change of size.
    width = (n_samples + 3) // 4
    last = np.frombuffer(read_bytes(path, 200 * width, 3), np.uint8)[width - 1 :: width]
    if n_samples % 4 and len(np.unique(last >> 2 * (n_samples % 4))) > 1:
        raise InputError(
            f"{path}: holds genotypes of more than the {n_samples:,} samples that are listed "
            "beside it. Restore the list, and remove samples with PLINK itself."
        )


def _read_header(path: Path) -> tuple[list[str], str]:
    """Return the lines that start with #, and the first that does not."""
    with open_text(path, "a PLINK table") as text:
        header = []
        while (line := text.readline()).startswith("#"):
            header.append(line)
    return header, line


def _read_table(path: Path, default: list[str], wanted: list[str]) -> Iterator[pd.DataFrame]:
    header, first = _read_header(path)
    if header and not header[-1].startswith("##"):
        names = header[-1][1:].split()
    else:
        names = [name for name in default if name != "CM" or len(first.split()) != 5]
    tabbed = "INFO" in names and first.count("\t") >= len(names) - 1
    with open_text(path, "a PLINK table") as text:
        for rows in pd.read_csv(
            text,
            sep="\t" if tabbed else r"\s+",  # INFO may hold spaces.
            skiprows=len(header),
            header=None,
            usecols=[i for i, name in enumerate(names) if name in wanted],
            dtype=str,
            na_filter=False,
            quoting=csv.QUOTE_NONE,
            chunksize=_ROWS,
        ):
            if (rows.to_numpy() == "").any():
                raise ValueError("a row has too few columns")
            yield rows.set_axis([names[i] for i in rows.columns], axis=1)


def _read_variants(path: Path) -> Iterator[pd.DataFrame]:
    for rows in _read_table(path, _BIM, [*_ROLES, "FILTER", "INFO"]):
        with reading(path, "PLINK's table of variants"):
            records = rows.rename(columns=_ROLES)[COLUMNS].astype({"position": np.int64})
        if "FILTER" in rows or "INFO" in rows:
            stated = rows.reindex(columns=["FILTER", "INFO"], fill_value=".")
            quality = stated_quality(*(pa.array(values) for _, values in stated.items()))
            records = records.assign(**{name: np.asarray(each) for name, each in quality.items()})
        # PLINK writes 0 for no allele.
        yield records.assign(alt=records["alt"].replace("0", "."))


def _named_variants(path: Path, numbering: Numbering) -> Iterator[pd.DataFrame]:
    rename = partial(numbering, plink=True)
    for records in _read_variants(path):
        yield records.assign(chromosome=rename_chromosomes(records["chromosome"], rename))


def _pieces(
    path: Path, variants: _Variants, samples: list[str], alleles: AlleleCounts, regions: Regions
) -> list[Piece]:
    size = max(alleles.n_records // _PIECES, 1000)
    # Arrow strings take a fraction of the memory of Python's.
    compact = dict.fromkeys(["variant", "chromosome", "ref", "alt"], "string[pyarrow]")
    pieces: list[Piece] = []
    for records in variants():
        records = records[
            in_regions(records["chromosome"], records["position"].to_numpy(), regions)
        ]
        for first in range(0, len(records), size):
            some = records.iloc[first : first + size].astype(compact)
            pieces.append(PlinkPiece(path, samples, alleles, some))
    return pieces


def _spread(
    path: Path, variants: _Variants, samples: list[str], alleles: AlleleCounts, wanted: int
) -> list[Piece]:
    some = [
        records[evenly(records.index.to_numpy(), alleles.n_records, wanted)]
        for records in variants()
    ]
    return [PlinkPiece(path, samples, alleles, pd.concat(some))]
