"""The interval null: a score counts only beyond what foreign RNA and a mean effect could give."""

import math
from dataclasses import dataclass

import numpy as np

from varqtl.arrays import FloatArray

# Up to this t², a variant's link with the mean is chance, which the null allows for already.
CHANCE = 4.0


def move_scores(scores: FloatArray, bounds: FloatArray, t2: FloatArray) -> FloatArray:
    """Move scores toward 0 by the part that lies between 0 and the `bounds` (curves, ...).

    The interval opens with `t2`, the squared t of an effect on the mean (equation "Interval null").
    """
    opening = 1 - CHANCE / np.maximum(t2, CHANCE)
    low, high = bounds.min(axis=0, initial=0), bounds.max(axis=0, initial=0)
    return scores - np.minimum(np.maximum(scores, opening * low), opening * high)


@dataclass(frozen=True)
class Interval:
    """What a null model knows of foreign RNA. Its rows are whitened and free of the covariates."""

    # (1 + curves, donors). First the ln means, at unit length. Then each course that the trait
    # would take, at the most, if only the means differed; these are on the residuals' scale.
    rows: FloatArray
    is_open: bool = False  # at every variant, whatever its effect on the mean

    @classmethod
    def of(cls, rows: FloatArray) -> "Interval | None":
        """Take the rows at any length of the first; None if the means do not differ."""
        if not (length := math.sqrt(rows[0] @ rows[0])):
            return None
        rows = rows.copy()
        rows[0] /= length
        return cls(rows)

    def move(self, scores: FloatArray, products: FloatArray, dof: float) -> FloatArray:
        """Move the scores x'e of unit-length x, given their `products` with the rows."""
        shared = products[0] ** 2
        t2 = np.where(self.is_open, np.inf, dof * shared / np.maximum(1 - shared, 1e-12))
        return move_scores(scores, products[1:], t2)
