"""The correlation that groups' scores have with no effect, as the groups share donors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from varqtl.arrays import BoolArray, FloatArray

_LEAST_EIGENVALUE = 0.05
# How far a group's part in the correlations may differ between genes, as a variance of its factor.
_GROUP_VARIANCE = 0.1


@dataclass(frozen=True)
class Noise:
    """What one gene's donors show."""

    correlation: FloatArray
    variance: float  # the sampling variance of a typical entry

    @classmethod
    def of(cls, parts: FloatArray) -> "Noise":
        """Take each donor's part in the scores (groups, donors)."""
        units, k = parts / np.linalg.norm(parts, axis=1, keepdims=True), len(parts)
        correlation, squares = units @ units.T, units * units
        variances = squares @ squares.T * (1 - correlation**2) ** 2 / (1 + 2 * correlation**2)
        return cls(correlation, float(variances.sum() / max(k * (k - 1), 1)) + 1e-9)

    def among(self, groups: BoolArray) -> "Noise":
        return Noise(self.correlation[groups][:, groups], self.variance)

    def alone(self) -> FloatArray:
        """Return a correlation that is safe to invert, with no help from other genes."""
        return _raised(self.correlation, self.variance)

    def toward(self, usual: FloatArray, n_genes: int) -> FloatArray:
        """Shrink toward the mean correlation of `n_genes`, scaled in each group to suit this gene.

        Inverting a gene's own estimate would find directions that only seem to have no noise.
        """
        identity = np.eye(k := len(usual))
        own, usual = self.correlation - identity, usual * (1 - identity)
        ridge = self.variance / _GROUP_VARIANCE
        level = max((np.vdot(own, usual) + ridge) / (np.vdot(usual, usual) + ridge), 0.01) ** 0.5
        factors = np.full(k, level)
        for _ in range(3):
            slopes = usual * factors
            fitted = (np.vecdot(own, slopes) + ridge * level) / (np.vecdot(slopes, slopes) + ridge)
            factors = (factors + fitted) / 2
        rest = own - usual * factors * factors[:, None]
        pull = min(self.variance * k * max(k - 3, 0) / (np.vdot(rest, rest) + 1e-12), 1)
        return _raised(self.correlation - pull * rest, self.variance * (1 - pull + pull / n_genes))


def _raised(correlation: FloatArray, variance: float) -> FloatArray:
    """Raise the small eigenvalues, which sampling makes too small. None is ever lowered."""
    values, vectors = np.linalg.eigh(correlation)
    doubt = min(3 * len(values) * variance, 1)
    values += doubt * np.maximum(values[len(values) // 2] - values, 0)
    return (vectors * np.maximum(values, _LEAST_EIGENVALUE)) @ vectors.T


def usual_correlation(noises: Sequence[Noise], tested: Sequence[BoolArray]) -> FloatArray:
    """Return the mean over genes, with NaN for two groups that have no gene in common."""
    sums, counts = np.zeros((2, len(tested[0]), len(tested[0])))
    for noise, groups in zip(noises, tested, strict=True):
        sums[np.ix_(groups, groups)] += noise.correlation
        counts += np.outer(groups, groups)
    return np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)
