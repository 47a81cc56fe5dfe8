"""Genotype components: found among unrelated samples, and carried over to their relatives."""

import numpy as np
import scipy.sparse

from varqtl.arrays import BoolArray, FloatArray
from varqtl.relatedness.markers import Markers, sums_of_squares

MAX_COMPONENTS = 10
# A direction from one half of the genome must vary in the other half by this many standard errors
# more than noise does, and by this factor.
_STANDARD_ERRORS = 5
_LEAST_FACTOR = 1.1
_SPARE_DIRECTIONS = 6
_ROUNDS = 3


def components(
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
