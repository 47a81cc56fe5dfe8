"""A window's evidence as one number: its best variant, or the sum over all of them."""

from dataclasses import dataclass

import numpy as np

from varqtl.arrays import FloatArray, IntArray

# A variant's prior weight is 1 / (distance + this), but for a share that all variants get alike.
NEAR_TSS = 5000
FLAT_SHARE = 0.1
# The share of a true effect's t² that is signal, where effects have an SD of 3 standard errors.
SIGNAL_SHARE = 0.9
# The guard costs a pass over the donors, which weak variants are not worth.
GUARD_FROM_T2 = 4


@dataclass(frozen=True)
class Evidence:
    """How the r² of each test's distinct variants make its statistic, which is itself an r²."""

    owners: IntArray  # each distinct variant's test, in ascending order
    weights: FloatArray  # which sum to 1 in each test
    # By test. A variant's Bayes factor is (1 − r²) to minus this power. At 0, only the best counts.
    powers: IntArray
    guard_from: FloatArray  # by test: the guard lowers no r² below this

    @classmethod
    def best(cls, owners: IntArray) -> "Evidence":
        nothing = np.zeros(owners[-1] + 1)
        return cls(owners, np.zeros(len(owners)), nothing.astype(int), nothing)

    @classmethod
    def summed(
        cls, owners: IntArray, distances: IntArray, patterns: IntArray, dof: FloatArray
    ) -> "Evidence":
        """Take each variant's distance to the TSS, and which of the distinct variants it is."""
        near, tests = 1 / (distances + NEAR_TSS), owners[patterns]
        weights = (1 - FLAT_SHARE) * near / np.bincount(tests, near)[tests]
        weights += FLAT_SHARE / np.bincount(tests)[tests]
        powers = np.maximum(np.rint(SIGNAL_SHARE * dof / 2).astype(int), 1)
        distinct = np.bincount(patterns, weights, len(owners)).astype(float, copy=False)
        return cls(owners, distinct, powers, GUARD_FROM_T2 / dof)

    def statistics(self, r2: FloatArray, guard: FloatArray) -> FloatArray:
        """Return the r² whose Bayes factor is each window's weighted mean (equation "Evidence").

        `r2` has been divided by `guard`.
        """
        owners, powers = self.owners, self.powers
        firsts = owners.searchsorted(np.arange(len(powers)))
        if not powers.any():
            return np.maximum.reduceat(r2, firsts)
        left = 1 - np.maximum(r2, np.minimum(r2 * guard, self.guard_from[owners]))
        least = np.minimum.reduceat(left, firsts)
        means = np.add.reduceat(self.weights * (least[owners] / left) ** powers[owners], firsts)
        return 1 - least * np.where(means > 0, means, 1) ** (-1 / powers)
