"""How a variant's chance of being the causal one falls with its distance to the TSS."""

from typing import NamedTuple

import numpy as np

from varqtl.arrays import FloatArray, IntArray

_NEAR_TSS = 5000


class DistancePrior(NamedTuple):
    """Where eQTLs lie: a share `anywhere` in the window, and the rest by a power of distance."""

    decay: float = 1.0
    anywhere: float = 0.0

    def nearness(self, distances: IntArray) -> FloatArray:
        """Return the relative weights of one window's variants."""
        near = np.add(distances, _NEAR_TSS) ** -self.decay
        if not (self.anywhere and near.size):
            return near
        return (1 - self.anywhere) * near + self.anywhere * near.mean()


FIXED_PRIOR = DistancePrior()
