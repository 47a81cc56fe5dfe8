"""What every genotype format is read into: blocks of variants, with their dosages and quality."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.calls import CallsOrDosages, as_dosages
from varqtl.readers.genome import Extents

BLOCK_DOSAGES = 4_000_000
FAR = 2**62  # Beyond the end of any chromosome.
COLUMNS = ["variant", "chromosome", "position", "ref", "alt"]
_SCHEMA = pa.schema({name: pa.int64() if name == "position" else pa.string() for name in COLUMNS})
_NO_ALT = pa.array([".", "", "<NON_REF>", "<*>"])
_UNNAMED = pa.array([".", ""])
_NONE_SKIPPED = pd.DataFrame(columns=[*COLUMNS, "reason"]).astype({"position": np.int64})

# For each chromosome, sorted and disjoint intervals of shape (k, 2), 1-based and inclusive.
Regions = dict[str, IntArray]
MIN_R2 = 0.3
_MIN_SAMPLES = 10  # Fewer may all have one genotype by chance.
# Minimac also says in FILTER where a variant came from.
_PASSED = {"PASS", ".", "0", "GENOTYPED", "GENOTYPED_ONLY", "TYPED", "TYPED_ONLY", "IMPUTED"}
# As Minimac, Beagle, IMPUTE and GLIMPSE, MaCH, and QCTOOL name it.
_R2 = r"(?:^|;)(?:R2|DR2|INFO|RSQ|INFO_SCORE)=(?P<r2>[-+.,\deE]*)"


class _Everywhere(Regions):
    def get(self, chromosome: str, default: object = None, /) -> IntArray:
        return np.array([[0, FAR]])


EVERYWHERE = _Everywhere()


@dataclass(frozen=True)
class VariantBlock:
    """Variants of one chromosome. `values` (variants, samples) counts ALT."""

    table: pa.Table
    values: CallsOrDosages
    skipped: pd.DataFrame
    passed: BoolArray  # each variant's filter
    r2: FloatArray  # its imputation quality, or NaN if only its dosages can say

    @cached_property
    def variants(self) -> pd.DataFrame:
        return self.table.to_pandas(use_threads=False)

    @cached_property
    def dosages(self) -> NDArray[np.float32]:
        return as_dosages(self.values)

    def without(self, faults: dict[str, BoolArray]) -> "VariantBlock":
        """Move the variants that have a fault to `skipped`, with the first as their reason."""
        if not any(rows.any() for rows in faults.values()):
            return self
        found = np.array(list(faults.values()))
        kept = ~found.any(axis=0)
        lost = self.table.filter(~kept).to_pandas(use_threads=False)
        lost["reason"] = np.array(list(faults), object)[found[:, ~kept].argmax(axis=0)]
        return VariantBlock(
            self.table.filter(kept),
            self.values[kept],
            pd.concat([self.skipped, lost], ignore_index=True),
            self.passed[kept],
            self.r2[kept],
        )


class Piece(Protocol):
    """A picklable, independent unit of decoding."""

    def read(self, samples: Sequence[str]) -> Iterator[VariantBlock]: ...


@dataclass(frozen=True)
class GenotypeFile:
    files: list[Path]
    samples: list[str]
    pieces: Callable[[Regions], list[Piece]]
    chromosomes: set[str] | None
    build: str | None
    notes: list[str] = field(default_factory=list)
    lengths: dict[str, int] = field(default_factory=dict)
    extents: Extents = field(default_factory=dict)  # as far as opening the file shows them
    aliases: dict[str, str] = field(default_factory=dict)
    sexes: dict[str, str] = field(default_factory=dict)  # as the file codes them, if it does
    chr_prefix: bool = False
    shows_ploidy: bool = True
    # The chromosome and the first and last position, of a file that is known to have only one.
    span: tuple[str, int, int] | None = None
    # Gives about so many records from all over the file, or all of them if it has clearly fewer.
    spread: Callable[[int], list[Piece]] = lambda _: []


def evenly(rows: IntArray, total: int, wanted: int) -> BoolArray:
    """Tell which rows are among `wanted` evenly spaced ones of `total`."""
    return rows * wanted // total > (rows - 1) * wanted // total


def _factorize(values: pa.Array | pd.Series) -> tuple[IntArray, list]:
    encoded = pc.dictionary_encode(pa.table([values], ["values"])[0], "encode").combine_chunks()
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def in_regions(
    chromosomes: pa.Array | pd.Series, positions: IntArray, regions: Regions
) -> BoolArray:
    inside = np.zeros(len(positions), bool)
    codes, names = _factorize(chromosomes)
    for code, name in enumerate(names):
        if len(intervals := regions.get(name, np.empty(0, int))):
            rows = np.flatnonzero(codes == code)
            before = np.searchsorted(intervals[:, 0], positions[rows], "right") - 1
            inside[rows] = (before >= 0) & (positions[rows] <= intervals[before, 1])
    return inside


def sample_columns(in_file: Sequence[str], wanted: Sequence[str]) -> IntArray:
    position = {sample: i for i, sample in enumerate(in_file)}
    return np.array([position[sample] for sample in wanted], np.int64)


def one_row_per_alt(records: pd.DataFrame) -> pd.DataFrame:
    """Split records at the commas of `alt`, and of any `r2`. Each row keeps its record's index."""
    if "," not in "".join(records["alt"].tolist()):
        return records
    rows = records.assign(alt=records["alt"].str.split(",")).explode("alt")
    if "r2" in rows:
        places = zip(rows["r2"], rows.groupby(level=0).cumcount(), strict=True)
        rows["r2"] = [r2.split(",")[min(alt, r2.count(","))] for r2, alt in places]
    return rows


def make_blocks(
    variants: pd.DataFrame | dict[str, pa.Array],
    values: CallsOrDosages,
    genotyped: BoolArray | None = None,
) -> Iterator[VariantBlock]:
    """Name the unnamed variants, set aside those that cannot be used, and part chromosomes.

    This works in Arrow, since Python's strings would take longer than a block's decoding does.
    """
    n = len(values)
    table = pa.table({name: variants[name] for name in COLUMNS}, _SCHEMA)
    passed = np.asarray(variants.get("passed", np.ones(n)), bool)
    codes, stated = _factorize(variants.get("r2", np.full(n, np.nan)))
    r2 = np.asarray(pd.to_numeric(np.array(stated, object), errors="coerce"), float)[codes]
    faults = {"no_alt": np.asarray(pc.is_in(table["alt"], _NO_ALT))}
    if genotyped is not None:
        faults["no_genotypes"] = ~genotyped
    if pc.any(unnamed := pc.is_in(table["variant"], _UNNAMED)).as_py():
        sites = pc.binary_join_element_wise(*(table[c].cast("string") for c in COLUMNS[1:]), "_")
        table = table.set_column(0, "variant", pc.if_else(unnamed, sites, table["variant"]))
    codes, names = _factorize(table["chromosome"])
    for code in range(len(names)):
        rows = slice(None) if len(names) == 1 else codes == code
        own = table if len(names) == 1 else table.filter(rows)
        block = VariantBlock(own, values[rows], _NONE_SKIPPED, passed[rows], r2[rows])
        yield block.without({fault: found[rows] for fault, found in faults.items()})


def name_samples(
    families: Sequence[str] | None, individuals: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """Return the sample ids, IID or where that repeats FID_IID, and the other name of each."""
    if families is None:
        return list(individuals), {}
    joined = [f"{family}_{iid}" for family, iid in zip(families, individuals, strict=True)]
    if len(set(individuals)) < len(individuals):
        return joined, {}
    return list(individuals), dict(zip(joined, individuals, strict=True))


def unjoined(samples: Sequence[str]) -> dict[str, str]:
    """Undo PLINK's export of the sample A as A_A or 0_A, where every sample is written so."""
    for pattern in (r"(.+)_\1", r"0_(.+)"):
        found = {m[1]: sample for sample in samples if (m := re.fullmatch(pattern, sample))}
        if len(found) == len(samples):
            return found
    return {}


def stated_quality(filters: pa.Array, infos: pa.Array) -> dict[str, pa.Array]:
    """Read FILTER and INFO. `r2` is text, as it may have a value for each ALT, or none."""
    kinds = filters.dictionary_encode()
    passed = pa.array([set(k.split(";")) <= _PASSED for k in kinds.dictionary.to_pylist()], "bool")
    r2 = pa.repeat("", len(infos))
    # Most files state no quality, which a search of the bytes shows sooner than the pattern.
    text = infos.buffers()[2].to_pybytes()
    if any(key in text for key in (b"R2=", b"INFO", b"RSQ=")):
        found = pc.struct_field(pc.extract_regex(infos, _R2), 0).cast(pa.string())
        r2 = found.fill_null("")
    return {"passed": passed.take(kinds.indices), "r2": r2}


def highest_r2(dosages: FloatArray) -> FloatArray:
    """Return the most that each row's imputation r² can be: 1 for calls, 0 for a constant guess.

    r² is the dosages' share of the genotypes' variance. The rest is the mean variance of a
    genotype given its dosage, which is at least f (1 − f) for a dosage with the fraction f.
    """
    called = ~np.isnan(dosages)
    n = np.maximum(called.sum(axis=1), 1)
    values = np.where(called, dosages, 0)
    fractions = values - np.floor(values)
    doubt = np.einsum("ij,ij->i", fractions, 1 - fractions) / n
    variance = np.einsum("ij,ij->i", values, values) / n - (values.sum(axis=1) / n) ** 2
    return 1 - doubt / np.maximum(variance.clip(0) + doubt, 1e-9)


@dataclass(frozen=True)
class Screened:
    piece: Piece
    min_r2: float
    keep_filtered: bool

    def read(self, samples: Sequence[str]) -> Iterator[VariantBlock]:
        for block in self.piece.read(samples):
            yield block.without(self._faults(block))

    def _faults(self, block: VariantBlock) -> dict[str, BoolArray]:
        faults = {}
        if not self.keep_filtered:
            # It stands for a deletion that starts further up, and has a record of its own.
            faults["spanning_deletion"] = np.asarray(pc.equal(block.table["alt"], "*"))
            faults["failed_filter"] = ~block.passed
        if self.min_r2 > 0:
            r2, unknown = block.r2.copy(), np.isnan(block.r2)
            if unknown.any() and block.values.shape[1] >= _MIN_SAMPLES:
                r2[unknown] = highest_r2(block.dosages[unknown])
            faults["below_min_r2"] = r2 < self.min_r2
        return faults
