"""Common variants from all over the genome, standardised so that products are relationships."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from varqtl import interrupts
from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.calls import MISSING

WANTED = 10_000
FEWEST = 1_000
_MAF = 0.05
_CALL_RATE = 0.8
# With more of the markers than this on one chromosome, sharing says little of the genome.
_ONE_CHROMOSOME = 0.4
_TILE = 1024


def _counts(calls: IntArray) -> tuple[IntArray, FloatArray]:
    """Return each variant's number of calls, and its ALT frequency."""
    missing = np.count_nonzero(calls == MISSING, axis=1) if calls.max(initial=0) == MISSING else 0
    called = np.full(len(calls), calls.shape[1]) - missing
    return called, (calls.sum(axis=1, dtype=np.int32) - MISSING * missing) / np.fmax(2 * called, 1)


def are_common(calls: IntArray) -> BoolArray:
    called, frequencies = _counts(calls)
    return (
        (called >= _CALL_RATE * calls.shape[1])
        & (np.abs(frequencies - 0.5) <= 0.5 - _MAF)
        & (calls.min(axis=1) < calls.max(axis=1))
    )


@dataclass(frozen=True)
class Markers:
    """Two halves that share no chromosome: what they agree on cannot come from linkage."""

    values: FloatArray  # (markers, samples), centred, with 0 for a missing call
    split: int
    squares: FloatArray  # each sample's sum of squares
    heterozygosity: FloatArray  # and its sum over heterozygous calls of the squared scale
    genome_wide: bool

    @classmethod
    def of(cls, calls: IntArray, chromosomes: IntArray) -> "Markers":
        """Take the calls (variants, samples) of common variants, and a code for each chromosome."""
        sizes = np.bincount(chromosomes)
        second, lead = np.zeros(len(sizes), bool), 0
        for code in np.argsort(-sizes, kind="stable"):
            second[code] = lead > 0
            lead += -sizes[code] if second[code] else sizes[code]
        calls = calls[np.argsort(second[chromosomes], kind="stable")]
        frequencies = _counts(calls)[1].astype(np.float32)[:, None]
        scales = (2 * frequencies * (1 - frequencies)) ** np.float32(-0.5)
        values = np.empty(calls.shape, np.float32)
        heterozygosity = np.zeros(calls.shape[1])
        step = max(2**17 // calls.shape[1], 1)  # stays in the cache
        for rows in (slice(first, first + step) for first in range(0, len(calls), step)):
            np.subtract(calls[rows], 2 * frequencies[rows], out=values[rows])
            values[rows] *= scales[rows]
            values[rows][calls[rows] == MISSING] = 0
            heterozygosity += scales[rows, 0] ** 2 @ (calls[rows] == 1)
        genome_wide = bool(sizes.max() <= _ONE_CHROMOSOME * len(calls))
        split = int(sizes[~second].sum())
        return cls(values, split, sums_of_squares(values), heterozygosity, genome_wide)

    @property
    def halves(self) -> tuple[FloatArray, FloatArray]:
        return self.values[: self.split], self.values[self.split :]


def sums_of_squares(values: FloatArray) -> FloatArray:
    return np.maximum(np.einsum("mi,mi->i", values, values), 1e-6)


def tiles(values: FloatArray) -> Iterator[tuple[slice, slice, FloatArray]]:
    """Yield the samples' products on and above the diagonal, a square at a time."""
    spans = [slice(first, first + _TILE) for first in range(0, values.shape[1], _TILE)]
    for number, rows in enumerate(spans):
        for columns in spans[number:]:
            interrupts.check()
            yield rows, columns, values[:, rows].T @ values[:, columns]
