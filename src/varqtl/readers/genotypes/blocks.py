"""What every genotype format is read into: blocks of variants with their dosages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from varqtl.arrays import BoolArray, IntArray

BLOCK_DOSAGES = 4_000_000
FAR = 2**62  # Beyond the end of any chromosome.
COLUMNS = ["variant", "chromosome", "position", "ref", "alt"]
# Whether a variant passed its filter, and its imputation quality: NaN if only its dosages can say.
QUALITY = ["passed", "r2"]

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
    variants: pd.DataFrame, dosages: NDArray[np.float32], reasons: np.ndarray | None = None
) -> Iterator[VariantBlock]:
    """Name the unnamed variants, set aside those that cannot be used, and part chromosomes."""
    r2 = pd.to_numeric(variants.get("r2", np.nan), errors="coerce")
    variants = variants.assign(passed=variants.get("passed", True), r2=r2)
    variants = variants[COLUMNS + QUALITY].astype({"passed": bool}).reset_index(drop=True)
    reasons = np.full(len(variants), "", object) if reasons is None else reasons.astype(object)
    reasons[variants["alt"].isin([".", "", "<NON_REF>", "<*>"]).to_numpy()] = "no_alt"
    unnamed = variants["variant"].isin([".", ""]).to_numpy()
    if unnamed.any():
        rows = zip(*(variants[column].to_numpy()[unnamed] for column in COLUMNS[1:]), strict=True)
        variants.loc[unnamed, "variant"] = [f"{c}_{p}_{ref}_{alt}" for c, p, ref, alt in rows]
    usable = reasons == ""
    codes, names = pd.factorize(variants["chromosome"])
    for code in range(len(names)):
        kept, skipped = (codes == code) & usable, (codes == code) & ~usable
        yield VariantBlock(
            variants if kept.all() else variants[kept].reset_index(drop=True),
            dosages if kept.all() else dosages[kept],
            variants.loc[skipped, COLUMNS].assign(reason=reasons[skipped]).reset_index(drop=True),
        )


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
