"""What every genotype format is read into: blocks of variants with their dosages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varqtl.arrays import BoolArray, FloatArray, IntArray

BLOCK_DOSAGES = 4_000_000
FAR = 2**62  # Beyond the end of any chromosome.
COLUMNS = ["variant", "chromosome", "position", "ref", "alt"]
_NONE_SKIPPED = pd.DataFrame(columns=[*COLUMNS, "reason"]).astype({"position": np.int64})

# For each chromosome, sorted and disjoint intervals of shape (k, 2), 1-based and inclusive.
Regions = dict[str, IntArray]


class _Everywhere(Regions):
    def get(self, chromosome: str, default: object = None, /) -> IntArray:
        return np.array([[0, FAR]])


EVERYWHERE = _Everywhere()


@dataclass(frozen=True)
class VariantBlock:
    """Variants of one chromosome. `dosages` (variants, samples) counts ALT; NaN is missing."""

    variants: pd.DataFrame
    dosages: NDArray[np.float32]
    skipped: pd.DataFrame
    passed: BoolArray  # each variant's filter
    r2: FloatArray  # its imputation quality, or NaN if only its dosages can say

    def without(self, reasons: np.ndarray) -> "VariantBlock":
        """Move the variants that have a reason to `skipped`."""
        if (kept := reasons == "").all():
            return self
        lost = self.variants[~kept].assign(reason=reasons[~kept])
        return VariantBlock(
            self.variants[kept].reset_index(drop=True),
            self.dosages[kept],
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


def in_regions(chromosomes: pd.Series, positions: IntArray, regions: Regions) -> BoolArray:
    inside = np.zeros(len(positions), bool)
    codes, names = pd.factorize(chromosomes)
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
    variants: pd.DataFrame | dict[str, np.ndarray],
    dosages: NDArray[np.float32],
    reasons: np.ndarray | None = None,
) -> Iterator[VariantBlock]:
    """Name the unnamed variants, set aside those that cannot be used, and part chromosomes.

    This works on arrays, since pandas would take longer over a block than its decoding does.
    """
    n = len(dosages)
    table = {name: np.array(variants[name]) for name in COLUMNS}
    passed = np.asarray(variants.get("passed", np.ones(n)), bool)
    stated = np.asarray(variants.get("r2", np.full(n, np.nan)))
    codes, stated = pd.factorize(stated, use_na_sentinel=False)
    r2 = np.asarray(pd.to_numeric(stated, errors="coerce"), float)[codes]
    reasons = np.full(n, "", object) if reasons is None else reasons.astype(object)
    reasons[[alt in (".", "", "<NON_REF>", "<*>") for alt in table["alt"]]] = "no_alt"
    for row in np.flatnonzero((table["variant"] == ".") | (table["variant"] == "")):
        table["variant"][row] = "_".join(str(table[name][row]) for name in COLUMNS[1:])
    codes, names = pd.factorize(table["chromosome"])
    for code in range(len(names)):
        rows = slice(None) if len(names) == 1 else codes == code
        own = pd.DataFrame({name: values[rows] for name, values in table.items()}, copy=False)
        block = VariantBlock(own, dosages[rows], _NONE_SKIPPED, passed[rows], r2[rows])
        yield block.without(reasons[rows])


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
