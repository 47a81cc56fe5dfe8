"""What a cohort tells of a variant, and how cohorts are pooled (docs/methods/meta.md)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.permutation.evidence import FLAT_SHARE
from varqtl.stats.regression.effects import Effects, modest_se
from varqtl.stats.regression.interval import CHANCE, HARMLESS, opened, span_of
from varqtl.stats.regression.null_model import LARGEST_R2, NullModel, Regressors

# The correction for skewness sets in between the first two |z|, and grows no more beyond the last.
_SKEWED_FROM, _SKEWED_BY, _SKEWED_UNTIL = 2.0, 2.5, 6.0
# Nearer to 1, one p-value would cancel the evidence of all the others.
_LARGEST_P = 0.99


class Scores(NamedTuple):
    """One cohort's tests of some variants. Each is a sum over all its donors."""

    beta: FloatArray
    se: FloatArray  # the plain one
    weight: FloatArray  # 1 / the standard error of `beta`, were there no effect
    overlap: FloatArray  # the variance of `z` that the donors' own residuals suggest, or 1
    overlap_noise: FloatArray  # the variance of that, were the genotypes shuffled
    # The rest change their sign with the allele.
    z: FloatArray  # the plain score over its null standard deviation
    skew: FloatArray  # of `z` under the null
    # What foreign RNA could add to `z`, in the direction of the variant's effect on the mean and
    # against it; and the t of that effect.
    along: FloatArray
    against: FloatArray
    mean_t: FloatArray
    # Likewise for the largest leak from another group.
    leak: FloatArray
    leak_t: FloatArray

    def signed(self, signs: FloatArray) -> "Scores":
        unsigned = ("se", "weight", "overlap", "overlap_noise")
        return Scores(*(v if k in unsigned else v * signs for k, v in self._asdict().items()))

    def span(self) -> FloatArray:
        """Return the lowest and highest `z` that RNA of other cells could give."""
        chance = CHANCE / np.maximum(self.leak_t**2, CHANCE)
        harmless = HARMLESS / np.maximum(self.leak**2, HARMLESS)
        leak = self.leak * (1 - np.maximum(chance, harmless))
        foreign = opened(np.array([self.along, self.against]), self.mean_t**2)
        return span_of(foreign) + span_of(leak[None])


def summarise(null: NullModel, regressors: Regressors, effects: Effects, stretch: float) -> Scores:
    """Take a window's `effects`, which are `stretch` times those of least squares."""
    units, n, dof = regressors.units, len(null.residuals), null.dof
    length = np.linalg.norm(null.residuals)
    residuals, to_z, squares = null.residuals / length, np.sqrt(dof + 1) / length, units * units
    along, against, mean_t, leak, leak_t, skew, noise = np.zeros((7, len(units)))
    overlap = np.ones(len(units))
    if interval := null.interval:
        products, first = interval.rows @ units.T, len(interval.rows) - interval.n_leaks
        left = np.vecdot(interval.rows, interval.rows)[:, None] - products**2
        t = products * np.sqrt(dof / np.maximum(left, 1e-12))
        mean_t, side = t[0], np.sign(t[0])
        against, along = to_z * side * span_of(side * products[1:first])
        if interval.n_leaks:
            largest = first + np.abs(products[first:]).argmax(axis=0), np.arange(len(units))
            leak, leak_t = to_z * products[largest], t[largest]
    if not null.unweighted:
        skew = np.sqrt(n) * np.vecdot(squares, units) * np.sum(residuals**3)
    if null.guarded:
        overlap = n * squares @ residuals**2
        noise = (n * np.vecdot(squares, squares) - 1) * (n * np.sum(residuals**4) - 1) / n
    return Scores(
        effects.beta,
        effects.plain_se,
        to_z * null.scale * regressors.lengths / stretch,
        overlap,
        noise,
        to_z * units @ null.residuals,
        *(skew, along, against, mean_t, leak, leak_t),
    )


@dataclass(frozen=True)
class Pooled:
    effects: Effects
    kept: FloatArray  # the share of the plain score that is left as evidence
    n_cohorts: IntArray
    heterogeneity: FloatArray  # Cochran's Q

    def columns(self) -> dict[str, FloatArray]:
        effects, others = self.effects, np.where(self.n_cohorts > 1, self.n_cohorts - 1, np.nan)
        t = self.kept * effects.beta / effects.plain_se
        return effects.columns() | {
            "se": modest_se(effects.beta, effects.plain_se, t),
            "plain_se": effects.plain_se,
            "n_cohorts": self.n_cohorts,
            "p_heterogeneity": special.chdtrc(others, self.heterogeneity),
        }


def pool(
    own: Scores,
    dof: IntArray,
    tests: IntArray,
    related: Iterable[tuple[BoolArray, BoolArray, float]] = (),
) -> Pooled:
    """Pool the cohorts' rows that have the same number in `tests`.

    Two cohorts that share donors are `related`: their rows, and the correlation of their errors.
    """

    def total(values: FloatArray) -> FloatArray:
        return np.asarray(np.bincount(tests, values), float)

    precisions = np.maximum(own.se, 1e-6 / own.weight) ** -2
    beta = total(precisions * own.beta) / (precision := total(precisions))
    weight = np.sqrt(total(own.weight**2))
    shares = own.weight / weight[tests]
    sums = {name: total(shares * getattr(own, name)) for name in Scores._fields[-5:]}
    overlap, skew = total(shares**2 * own.overlap), total(shares**3 * own.skew)
    noise, z = total(shares**4 * own.overlap_noise), total(shares * own.z)
    inflation = 1 + sum(2 * r * total(shares * a) * total(shares * b) for a, b, r in related)
    both = Scores(beta, np.sqrt(inflation / precision), weight, overlap, noise, z, skew, **sums)
    # Foreign RNA errs the same way in every cohort, though each may be too small to show it.
    (low, high), (own_low, own_high) = both.span(), (total(shares * each) for each in own.span())
    low, high = np.minimum(low, own_low), np.maximum(high, own_high)
    left, size = _unskewed(z - np.clip(z, low, high), skew), total(dof + 1.0)
    # With no permutations to make up for it, only the overlap that chance cannot explain counts.
    excess = np.maximum(overlap - 1 - np.maximum(skew * z, 0), 0)
    guard = 1 + opened(excess, excess**2 / np.maximum(noise, 1e-12))
    r2 = np.minimum(left**2 / (guard * inflation * size), LARGEST_R2)
    return Pooled(
        Effects(beta, both.se, low / weight, high / weight, r2, size.astype(int) - 1),
        np.divide(left, z, out=np.ones(len(z)), where=z != 0),
        np.bincount(tests),
        total(precisions * (own.beta - beta[tests]) ** 2),
    )


def _unskewed(z: FloatArray, skew: FloatArray) -> FloatArray:
    """Lower a score on its heavy side, to the normal quantile of a gamma's (Wilson-Hilferty)."""
    size, skew = np.minimum(np.abs(z), _SKEWED_UNTIL), np.maximum(np.sign(z) * skew, 1e-9)
    excess = size - 6 / skew * np.expm1(np.log1p(skew * size / 2) / 3) - skew / 6
    onset = np.interp(size, (_SKEWED_FROM, _SKEWED_BY), (0, 1))
    return z - np.sign(z) * onset * np.maximum(excess, 0)


def unguarded(pvalues: FloatArray) -> FloatArray:
    """Raise Cauchy's small p-values by a quarter, as real LD makes them about that much too common.

    Tests with a guard are conservative enough without this.
    """
    return pvalues * (1 + (1 - pvalues) ** 2 / 4)


def gene_pvalues(
    pooled: Pooled, pvalues: FloatArray, nearness: FloatArray, donors: IntArray, genes: IntArray
) -> FloatArray:
    """Combine each window's p-values by Cauchy's rule, which holds under any LD (Liu and Xie 2020).

    The weights are those of the summed test, and favour variants that more `donors` have.
    """
    near = donors * nearness
    weights = (1 - FLAT_SHARE) * near / np.bincount(genes, near)[genes]
    weights += FLAT_SHARE * donors / np.bincount(genes, donors)[genes]
    # Where foreign RNA explains a score, its p-value is 1. That says nothing against the others.
    plain = special.erfc(np.sqrt(pooled.effects.plain_t2 / 2))
    counted = np.minimum(
        pvalues, np.where(pooled.kept < 1, plain.clip(0.5, _LARGEST_P), _LARGEST_P)
    )
    return np.arctan2(1, np.bincount(genes, weights / np.tan(np.pi * counted))) / np.pi
