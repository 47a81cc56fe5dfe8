"""The gene-level null: a window's statistic under permuted residuals."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy import special

from varqtl import interrupts
from varqtl.arrays import BoolArray, FloatArray
from varqtl.association.evidence import POWER_BITS, Evidence
from varqtl.association.linkage import Steps
from varqtl.association.pvalues import count_as_large
from varqtl.association.regression import NullModel, Regressors
from varqtl.association.shuffles import LINE, Strata
from varqtl.jit import compact_kernel, larger, smaller, subroutine

FIRST_BATCH = 100
LARGEST_BATCH = 300
# Permuting stops once the gene-level p-value is shown to lie above this.
CLEARLY_NULL = 0.1
# A variant that the covariates leave far shorter than others would be lost in rounding by steps.
_SHORTEST = 0.01
_BELOW_ONE = np.float32(1 - 1e-7)
_SUMS = 5


class Permutations:
    """One test's permutations, ready to run.

    `linked` holds the dosages that the regressors were made of, and the donors used among them.
    It changes only the time.
    """

    def __init__(
        self,
        null: NullModel,
        regressors: Regressors,
        evidence: Evidence,
        rng: np.random.Generator,
        linked: tuple[Steps, BoolArray] | None = None,
    ) -> None:
        self.strata, self.rng = Strata.of(null.residuals, null.whitening.roots, rng), rng
        self.basis, inverses = null.basis.T.astype(np.float32), 1 / regressors.lengths
        self.multiply: Callable[[FloatArray, FloatArray], object]
        roots, units = regressors.roots, regressors.units
        if linked and roots is not None and _alike(inverses[regressors.testable]):
            self.units = (units if null.guarded else units[:, :0]).astype(np.float32)
            # Steps are limited by the cache, and so do best on few permutations at a time.
            self.multiply, self.tile = linked[0].multiplier(linked[1], roots), FIRST_BATCH
        else:
            self.units, inverses = units.astype(np.float32), np.sign(inverses)
            self.multiply, self.tile = partial(np.matmul, self.units), LARGEST_BATCH
        self.test = (inverses, evidence.weights, evidence.power, evidence.guard_from, null.guarded)

    def run(self, observed: float, most: int) -> FloatArray:
        """Return the window's statistic for each permutation that was needed."""
        statistics = np.empty(most)
        done = as_large = 0
        while done < most and (not done or as_large < _enough(done)):
            batch = statistics[done : done + min(max(done, FIRST_BATCH), LARGEST_BATCH)]
            self._fill(batch)
            done += len(batch)
            as_large += count_as_large(observed, batch) if done < most else 0
        return statistics[:done]

    def _fill(self, batch: FloatArray) -> None:
        strata, n_variants, n = self.strata, len(self.units), len(self.strata.donors)
        draws, normals = strata.draw(len(batch), self.rng)
        shuffles = min(len(draws), -(-self.tile // strata.rotations))
        room = _aligned(n + max(n, n_variants) + _SUMS, strata.width(shuffles))
        residuals, fitted, products = room[:n], room[n : 2 * n], room[n : n + n_variants]
        sums, squares = room[-_SUMS:], np.empty(n, np.float32)
        for first in range(0, len(draws), shuffles):
            interrupts.check()
            own = slice(first * strata.rotations, (first + shuffles) * strata.rotations)
            strata.deal(draws[first : first + shuffles], normals[own], residuals)
            np.dot(self.basis.T, np.dot(self.basis, residuals), fitted)
            _subtract(fitted, residuals, sums)
            self.multiply(residuals, products)
            _summarise(products, residuals, self.units, *self.test, sums, squares, batch[own])


def _alike(inverses: FloatArray) -> bool:
    return bool(inverses.min() >= _SHORTEST * inverses.max())


def _aligned(rows: int, width: int) -> FloatArray:
    room = np.empty(rows * width + LINE, np.float32)
    start = -room.__array_interface__["data"][0] // room.itemsize % LINE
    return room[start : start + rows * width].reshape(rows, width)


@cache
def _enough(done: int) -> int:
    """Return how many of `done` permutations show, with 99.9% confidence, that a gene is null."""
    return 1 + int(np.count_nonzero(special.bdtrc(np.arange(done), done, CLEARLY_NULL) >= 1e-3))


@compact_kernel
def _subtract(fitted: FloatArray, residuals: FloatArray, sums: FloatArray) -> None:
    """Take the fitted values off, and put the squared lengths in the first row of `sums`."""
    for p in range(sums.shape[1]):
        sums[0, p] = 0
    for donor in range(len(residuals)):
        for p in range(sums.shape[1]):
            left = residuals[donor, p] - fitted[donor, p]
            residuals[donor, p] = left
            sums[0, p] += left * left


@subroutine
def _overlap(units: FloatArray, variant: int, squares: FloatArray) -> np.float32:
    """Return Σ x² e², by quarters side by side, so that no addition waits for the last."""
    a = b = c = d = np.float32(0)
    quarter = len(squares) // (4 * LINE) * LINE
    for i in range(quarter):
        j, k, m = np.uint64(i + quarter), np.uint64(i + 2 * quarter), np.uint64(i + 3 * quarter)
        a += units[variant, i] * units[variant, i] * squares[i]
        b += units[variant, j] * units[variant, j] * squares[j]
        c += units[variant, k] * units[variant, k] * squares[k]
        d += units[variant, m] * units[variant, m] * squares[m]
    for i in range(4 * quarter, len(squares)):
        j = np.uint64(i)
        a += units[variant, j] * units[variant, j] * squares[j]
    return a + b + c + d


@compact_kernel
def _summarise(
    r2: FloatArray,
    residuals: FloatArray,
    units: FloatArray,
    factors: FloatArray,
    weights: FloatArray,
    power: int,
    guard_from: float,
    guarded: bool,
    sums: FloatArray,
    squares: FloatArray,
    out: FloatArray,
) -> None:
    """Do as `Evidence.statistic` does for each permutation.

    `r2` arrives as the products, and the first of the `sums` as the residuals' squared lengths.
    """
    one, (n_variants, n_donors), width = np.float32(1), units.shape, r2.shape[1]
    inverses, tops, summed, bases, powers = sums[0], sums[1], sums[2], sums[3], sums[4]
    for p in range(width):
        inverses[p], tops[p], summed[p] = one / (inverses[p] + np.float32(1e-6)), 0, 0
    for variant in range(n_variants):
        factor = np.float32(factors[variant] * factors[variant])
        for p in range(width):
            square = smaller(r2[variant, p] * r2[variant, p] * factor * inverses[p], _BELOW_ONE)
            r2[variant, p], tops[p] = square, larger(tops[p], square)
    for p in range(len(out) if guarded else 0):
        floor = np.float32(guard_from)
        if tops[p] <= floor:
            continue
        for i in range(n_donors):
            squares[i] = residuals[i, p] * residuals[i, p]
        tops[p] = floor
        for variant in range(n_variants):
            if r2[variant, p] > floor:
                overlap = _overlap(units, variant, squares)
                guard = np.float32(larger(n_donors * overlap * inverses[p], 1.0))
                r2[variant, p] = larger(r2[variant, p] / guard, floor)
                tops[p] = larger(tops[p], r2[variant, p])
                # The guard only lowers a statistic, so of the best only a new leader needs it.
                if power == 0:
                    floor = tops[p]
    # Bayes factors as shares of the best one. Those that would underflow count for nothing.
    least = np.float32(np.exp(-60 / power))
    for variant in range(n_variants if power else 0):
        for p in range(width):
            bases[p] = powers[p] = larger((one - tops[p]) / (one - r2[variant, p]), least)
        for bit in range(POWER_BITS - 2, -1, -1):
            if power >> bit > 1:
                odd = power >> bit & 1
                for p in range(width):
                    powers[p] *= powers[p] * (bases[p] if odd else one)
        weight = np.float32(weights[variant])
        for p in range(width):
            summed[p] += weight * powers[p]
    for p in range(len(out)):
        out[p] = tops[p]
        if power:
            out[p] = 1 - (one - tops[p]) * np.exp(-np.log(np.float64(summed[p])) / power)
