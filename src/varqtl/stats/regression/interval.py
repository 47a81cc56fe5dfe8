"""The interval null: a score counts only beyond what RNA of other cells could give."""

import math
from dataclasses import dataclass

import numpy as np

from varqtl.arrays import FloatArray

# Up to this t², a variant's link with a mean is chance, which the null allows for already.
CHANCE = 4.0
# A leak that moves t² from 0 to this is ignored. Allowing for it would cost every shared eQTL.
HARMLESS = 0.25


def move_scores(scores: FloatArray, bounds: FloatArray, t2: FloatArray) -> FloatArray:
    """Move scores toward 0 by the part that lies between 0 and the `bounds` (curves, ...).

    The interval opens with `t2`, the squared t of an effect on the mean, since the permutations
    allow for a chance link already. They are not moved, which is conservative.
    """
    return scores - np.clip(scores, *span_of(opened(bounds, t2)))


def opened(bounds: FloatArray, t2: FloatArray) -> FloatArray:
    return bounds * (1 - CHANCE / np.maximum(t2, CHANCE))


def span_of(bounds: FloatArray) -> FloatArray:
    """Return the lowest and the highest of 0 and the `bounds` (curves, ...)."""
    return np.array([bounds.min(axis=0, initial=0), bounds.max(axis=0, initial=0)])


@dataclass(frozen=True)
class Interval:
    """What a null model knows of RNA from other cells. Its rows are whitened like the residuals."""

    # First the ln means, at unit length. Then each course that foreign RNA would give the trait, at
    # the most, if only those differed. Last the courses that other groups' leaks would give it.
    rows: FloatArray
    n_leaks: int = 0
    is_open: bool = False  # to foreign RNA at every variant, whatever its effect on the mean

    @classmethod
    def of(cls, rows: FloatArray, n_leaks: int = 0) -> "Interval | None":
        """Take the rows at any length of the first; None if the means do not differ."""
        if not (length := math.sqrt(rows[0] @ rows[0])):
            return None
        rows = rows.copy()
        rows[0] /= length
        return cls(rows, n_leaks)

    def span(self, units: FloatArray, squared: float, dof: float) -> FloatArray:
        """Return the lowest and highest x'e that the null allows, for unit-length x and e'e."""
        products, first_leak = self.rows @ units.T, len(self.rows) - self.n_leaks
        shared, leaks = products[0] ** 2, products[first_leak:]
        t2 = np.where(self.is_open, np.inf, dof * shared / np.maximum(1 - shared, 1e-12))
        foreign = opened(products[1:first_leak], t2)
        left = np.vecdot(self.rows, self.rows)[first_leak:, None] - leaks**2
        ignored = np.maximum(CHANCE * left, HARMLESS * squared) / dof
        return span_of(foreign) + span_of(leaks * (1 - ignored / np.maximum(leaks**2, ignored)))
