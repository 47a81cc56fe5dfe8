"""A window's evidence as one number: its best variant, or the sum over all of them."""

from dataclasses import dataclass, field

import numpy as np

from varqtl.arrays import FloatArray, IntArray

# A variant's prior weight is 1 / (distance + this), but for a share that all variants get alike.
NEAR_TSS = 5000
FLAT_SHARE = 0.1
# The share of a true effect's t² that is signal, where effects have an SD of 3 standard errors.
SIGNAL_SHARE = 0.9
# The guard costs a pass over the donors, which weak variants are not worth.
GUARD_FROM_T2 = 4
POWER_BITS = 15


@dataclass(frozen=True)
class Evidence:
    """How the r² of a window's distinct variants make its statistic, which is itself an r²."""

    weights: FloatArray = field(default_factory=lambda: np.empty(0))  # which sum to 1
    # A variant's Bayes factor is (1 − r²) to minus this power. At 0, only the best counts.
    power: int = 0
    # The guard lowers no r² below this.
    guard_from: float = 0.0

    @classmethod
    def summed(
        cls, distances: IntArray, patterns: IntArray, n_distinct: int, dof: int
    ) -> "Evidence":
        """Take each variant's distance to the TSS, and which of the distinct variants it is."""
        near = 1 / (distances + NEAR_TSS)
        weights = near * ((1 - FLAT_SHARE) / near.sum()) + FLAT_SHARE / len(near)
        power = min(max(round(SIGNAL_SHARE * dof / 2), 1), 2**POWER_BITS - 1)
        distinct = np.bincount(patterns, weights, n_distinct).astype(float, copy=False)
        return cls(distinct, power, GUARD_FROM_T2 / dof)

    def statistic(self, r2: FloatArray, guard: FloatArray) -> float:
        """Return the r² whose Bayes factor is the window's weighted mean (equation "Evidence").

        `r2` has been divided by `guard`.
        """
        if not self.power:
            return float(r2.max())
        left = 1 - np.maximum(r2, np.minimum(r2 * guard, self.guard_from))
        least = left.min()
        return float(1 - least * (self.weights @ (least / left) ** self.power) ** (-1 / self.power))
