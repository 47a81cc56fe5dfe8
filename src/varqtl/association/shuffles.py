"""Permutations of a trait's residuals, within strata of donors."""

from dataclasses import dataclass

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.jit import compact_kernel, smaller

STRATA = 4
_FEWEST_IN_STRATUM = 5
_ROTATIONS = 25
# Arrays have a column for each permutation, and rows that are whole cache lines of this many.
LINE = 16
_WRITTEN = 2 * LINE


@dataclass(frozen=True)
class Strata:
    """Donors of like weight, who exchange residuals only among themselves.

    Residuals of donors with few molecules are far more skewed than the rest, and in the place of a
    well-measured donor they would make the null too narrow. But weights can follow genotype, and
    then the strata's averages hold a true effect. So those are drawn afresh.
    """

    donors: IntArray  # by stratum, and in random order within it
    values: FloatArray  # in that order, less their stratum's average, at a total length of 1
    errors: FloatArray  # the standard errors of those averages
    rotations: int  # the permutations that one shuffle gives

    @classmethod
    def of(cls, residuals: FloatArray, weights: FloatArray, rng: np.random.Generator) -> "Strata":
        n, ranked = len(residuals), np.sort(weights)
        equal = ranked[0] == ranked[-1]
        n_strata = 1 if equal else min(STRATA, max(n // _FEWEST_IN_STRATUM, 1))
        fields = np.empty(n, np.uint32), np.zeros(n, np.float32), np.empty(n_strata)
        draws = rng.bit_generator.random_raw((n + 1) // 2).view(np.uint32)
        _stratify(residuals, weights, ranked, draws, not equal, *fields)
        return cls(*fields, min(_ROTATIONS, n // n_strata))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[IntArray, FloatArray]:
        """Return the random numbers of some permutations: a row a shuffle, a row a permutation."""
        shape = -(-size // self.rotations), (len(self.donors) + 1) // 2
        draws = rng.bit_generator.random_raw(shape).view(np.uint32)
        return draws, rng.standard_normal((size, len(self.errors)))

    def width(self, shuffles: int) -> int:
        """Return the columns that `deal` needs. Those after the permutations are spare."""
        return -(-((shuffles - 1) * self.rotations + _WRITTEN) // LINE) * LINE

    def deal(self, draws: IntArray, normals: FloatArray, out: FloatArray) -> None:
        """Fill `out` (donors, width) with permuted residuals."""
        dealt = np.zeros((2, len(self.donors) + _WRITTEN), np.float32)
        _deal(self.donors, self.values, self.errors, self.rotations, draws, normals, dealt, out)


@compact_kernel
def _stratify(
    residuals: FloatArray,
    weights: FloatArray,
    ranked: FloatArray,
    draws: IntArray,
    centred: bool,
    donors: IntArray,
    values: FloatArray,
    errors: FloatArray,
) -> None:
    """Fill the fields of `Strata`. Meanwhile `values` holds strata, and `errors` their ends."""
    n, n_strata, total = len(donors), len(errors), 0.0
    for donor in range(n):
        total += residuals[donor] * residuals[donor]
    errors[0] = 0
    for stratum in range(1, n_strata):
        start = below = stratum * n // n_strata
        errors[stratum], cut = start, ranked[start]
        while below and ranked[below - 1] == cut:
            below -= 1
        for donor in range(n):
            tied = weights[donor] == cut
            values[donor] += (weights[donor] > cut) | (tied & (below >= start))
            below += tied
    # Donors join by number, so that rounding in the weights does not change the draws.
    for donor in range(n):
        own = int(values[donor])
        first, end = own * n // n_strata, int(errors[own])
        chosen = first + (np.int64(draws[donor]) * (end - first + 1) >> 32)
        donors[end] = donors[chosen]
        donors[chosen] = donor
        errors[own] += 1
    scale = 1 / np.sqrt(total)
    for stratum in range(n_strata):
        start, stop = stratum * n // n_strata, (stratum + 1) * n // n_strata
        average = squares = 0.0
        for place in range(start, stop):
            average += residuals[donors[place]]
        average *= centred / (stop - start)
        for place in range(start, stop):
            value = (residuals[donors[place]] - average) * scale
            values[place] = value
            squares += value * value
        errors[stratum] = np.sqrt(squares * centred / ((stop - start) * (stop - start - 1)))


@compact_kernel
def _deal(
    donors: IntArray,
    values: FloatArray,
    errors: FloatArray,
    rotations: int,
    draws: IntArray,
    normals: FloatArray,
    dealt: FloatArray,
    out: FloatArray,
) -> None:
    """Shuffle each stratum for each row of `draws`, and write that shuffle's rotations.

    A rotation of a shuffle is as random as the shuffle, and costs only a copy. With the donors in
    random order, the scores of two rotations are uncorrelated.
    """
    n, n_strata, written = len(donors), len(errors), dealt.shape[1] - len(donors)
    for donor in range(n):
        for column in range(len(draws) * rotations, out.shape[1]):
            out[donor, np.uint64(column)] = 0
    for stratum in range(n_strata):
        start = stratum * n // n_strata
        size = (stratum + 1) * n // n_strata - start
        for shuffle in range(len(draws)):
            first = shuffle * rotations
            for i in range(size):
                j = np.uint64(np.int64(draws[shuffle, np.uint64(start + i)]) * (i + 1) >> 32)
                dealt[0, i] = dealt[0, j]
                dealt[0, j] = values[np.uint64(start + i)]
            for turn in range(rotations):
                dealt[0, size + turn] = dealt[0, turn]
                dealt[1, turn] = (
                    normals[smaller(first + turn, len(normals) - 1), stratum] * errors[stratum]
                )
            for i in range(size):
                donor = donors[np.uint64(start + i)]
                # Whole vectors are written, and the next shuffle overwrites what is too much.
                for turn in range(written):
                    out[donor, np.uint64(first + turn)] = (
                        dealt[0, np.uint64(i + turn)] + dealt[1, turn]
                    )
