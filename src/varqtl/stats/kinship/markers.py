"""Common variants from all over the genome, and the components of ancestry that they show."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse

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


MAX_COMPONENTS = 10
# A direction from one half of the genome must vary in the other half by this many standard errors
# more than noise does, and by this factor.
_STANDARD_ERRORS = 5
_LEAST_FACTOR = 1.1
_SPARE_DIRECTIONS = 6
_ROUNDS = 3


def ancestry_components(
    markers: Markers, unrelated: BoolArray, relatives: scipy.sparse.csr_array, noise: float
) -> FloatArray:
    """Return the components (samples, k) that both halves of the genome show, at unit length.

    `relatives` holds twice the kinship of close pairs, and `noise` is its standard error.
    """
    halves = [_Half(values, unrelated) for values in markers.halves]
    found = [other.confirms(own.leading(), 2 * noise) for own, other in (halves, reversed(halves))]
    k = max(each.shape[1] for each in found)
    if k == 0:
        return np.empty((len(unrelated), 0))

    def times(vectors: FloatArray) -> FloatArray:
        return (halves[0].times(vectors) + halves[1].times(vectors)) / 2

    span = np.linalg.qr(times(np.hstack(found)))[0]
    variances, turn = np.linalg.eigh(span.T @ times(span))
    variances, vectors = variances[::-1][:k], span @ turn[:, ::-1][:, :k]
    level = (unrelated.sum() - variances.sum()) / (unrelated.sum() - 1 - k)
    # Plain projection would pull relatives toward 0: a sample helps to make the component that it
    # is part of. So each is placed by the samples outside its family, and that pull is undone.
    placed = sum(half.times(vectors, everyone=True) for half in halves) / 2
    placed = (placed - level * (relatives @ vectors)) / np.maximum(variances - level, 0.1)
    scores = np.where(unrelated[:, None], vectors, placed).astype(np.float64)
    scores -= scores.mean(axis=0)
    scores *= np.sign(scores[np.abs(scores).argmax(axis=0), np.arange(k)])
    return scores / np.linalg.norm(scores, axis=0)


class _Half:
    """The unrelated samples' correlations in one half of the markers, never held as a matrix."""

    def __init__(self, values: FloatArray, unrelated: BoolArray) -> None:
        self.values, self.mask = values, unrelated[:, None].astype(np.float32)
        self.n = int(unrelated.sum())
        # At unit length, a sample with few calls or much homozygosity is no component.
        self.scales = sums_of_squares(values)[:, None] ** np.float32(-0.5)

    def times(self, vectors: FloatArray, everyone: bool = False) -> FloatArray:
        centred = self.mask * (vectors - self.mask.T @ vectors / self.n)
        product = self.scales * (self.values.T @ (self.values @ (self.scales * centred)))
        product -= self.mask.T @ product / self.n
        return product if everyone else product * self.mask

    def leading(self) -> FloatArray:
        """Return the leading eigenvectors, by subspace iteration."""
        k = min(MAX_COMPONENTS, self.n // 4)
        shape = (len(self.mask), min(k + _SPARE_DIRECTIONS, self.n - 1))
        product = self.times(np.random.default_rng(0).standard_normal(shape, np.float32))
        for _ in range(_ROUNDS):
            span = np.linalg.qr(product)[0]
            product = self.times(span)
            # Taking away most of the noise's own variance makes weak components converge sooner.
            product -= np.float32(0.5) * span
        return span @ np.linalg.eigh(span.T @ product)[1][:, ::-1][:, :k]

    def confirms(self, vectors: FloatArray, error: float) -> FloatArray:
        """Return those of the other half's directions that stand above the noise in this one."""
        variances = np.einsum("ik,ik->k", vectors, self.times(vectors))
        factor = max(1 + _STANDARD_ERRORS * error, _LEAST_FACTOR)
        kept = np.zeros(len(variances), bool)
        for _ in variances:
            level = (self.n - variances[kept].sum()) / (self.n - 1 - kept.sum())
            kept = variances > factor * level
        return vectors[:, kept]
