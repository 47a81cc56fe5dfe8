"""The correlation that groups' scores have with no effect, as the groups share donors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from varqtl.arrays import BoolArray, FloatArray

# A true effect would pass for noise that groups share, so a lead with this |z| (p < 0.0001) is
# taken out first. Taking one out of every gene would make that noise too small.
CLEAR_Z = 3.9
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


def noise_correlation(parts: FloatArray, z: FloatArray, dosages: FloatArray) -> FloatArray:
    """Return one gene's, with NaN for a group that has no z (groups, variants)."""
    sizes, tested = np.nan_to_num(np.abs(z)).max(axis=0), np.isfinite(z).any(axis=1)
    parts, correlation = parts[tested], np.full((len(z), len(z)), np.nan)
    if sizes.max() > CLEAR_Z:
        lead = dosages[[sizes.argmax()]]
        parts = without(parts, np.where(np.isnan(lead), np.nanmean(lead), lead))
    correlation[np.ix_(tested, tested)] = Noise.of(parts).correlation
    return correlation


def without(parts: FloatArray, dosages: FloatArray) -> FloatArray:
    """Take some variants (variants, donors) out of each group's parts, among its own donors."""
    used = parts != 0
    own = dosages[:, None] * used
    own -= own.sum(axis=2, keepdims=True) / used.sum(axis=1, keepdims=True) * used
    for index, variant in enumerate(own):
        variant /= np.maximum(np.linalg.norm(variant, axis=1, keepdims=True), 1e-6)
        parts = parts - np.vecdot(parts, variant)[:, None] * variant
        own[index + 1 :] -= np.vecdot(own[index + 1 :], variant)[..., None] * variant
    return parts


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
