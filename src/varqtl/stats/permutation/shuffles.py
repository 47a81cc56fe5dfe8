"""Permutations of a trait's residuals, within strata of donors."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from varqtl.arrays import FloatArray, IntArray
from varqtl.jit import larger, smaller, subroutine
from varqtl.stats.permutation.lanes import WIDTH, load, store

STRATA = 4
_FEWEST_IN_STRATUM = 5
_NORMALS = 2**14


class Strata(NamedTuple):
    """Donors of like weight, who exchange residuals only among themselves.

    Residuals of donors with few molecules are far more skewed than the rest, and in the place of a
    well-measured donor they would make the null too narrow. But weights can follow genotype, and
    then the strata's averages hold a true effect. So those are drawn afresh.
    """

    bounds: IntArray  # of each stratum in `donors`; those that are not needed are empty
    donors: IntArray  # by stratum, and in random order within it
    values: FloatArray  # in that order, less their stratum's average, at a total length of 1
    errors: FloatArray  # the standard errors of those averages
    normals: FloatArray  # evenly spaced quantiles, to draw from
    dealt: FloatArray  # room for a stratum's shuffles, and for its averages

    @classmethod
    def room(cls, n_donors: int) -> "Strata":
        donors, values = np.zeros(n_donors, np.uint32), np.empty(n_donors, np.float32)
        dealt = np.zeros((2, n_donors + 3 * WIDTH), np.float32)
        return cls(np.empty(STRATA + 1, int), donors, values, np.empty(STRATA), _normals(), dealt)


@cache
def _normals() -> FloatArray:
    return special.ndtri((np.arange(_NORMALS) + 0.5) / _NORMALS).astype(np.float32)


@subroutine
def _draw(seed: int, position: int, choices: int) -> np.uint64:
    """Return a number below `choices`, from one position of the seed's SplitMix64 sequence."""
    bits = np.uint64(seed) + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return (bits >> np.uint64(32)) * np.uint64(choices) >> np.uint64(32)


@subroutine
def stratify(
    residuals: FloatArray,
    weights: FloatArray,
    ranked: FloatArray,
    n: int,
    seed: int,
    strata: Strata,
) -> None:
    """Make the strata of the first `n` donors. The others' weights are 0, and `ranked` first."""
    bounds, donors, values, errors, _, _ = strata
    absent, total = len(ranked) - n, 0.0
    centred = ranked[absent] < ranked[-1]
    n_strata = smaller(STRATA, larger(n // _FEWEST_IN_STRATUM, 1)) if centred else 1
    # Meanwhile `values` holds each donor's stratum, and `errors` how far each is filled.
    for donor in range(n):
        total += residuals[donor] * residuals[donor]
        values[donor] = 0
    for stratum in range(STRATA + 1):
        bounds[stratum] = smaller(stratum * n // n_strata, n)
    errors[0] = 0
    for stratum in range(1, n_strata):
        start = below = bounds[stratum]
        errors[stratum], cut = start, ranked[absent + start]
        while below and ranked[absent + below - 1] == cut:
            below -= 1
        for donor in range(n):
            tied = weights[donor] == cut
            values[donor] += (weights[donor] > cut) | (tied & (below >= start))
            below += tied
    # Donors join by number, so that rounding in the weights does not change the draws.
    for donor in range(n):
        own = int(values[donor])
        end = int(errors[own])
        chosen = bounds[own] + np.int64(_draw(seed, donor, end - bounds[own] + 1))
        donors[end] = donors[chosen]
        donors[chosen] = donor
        errors[own] += 1
    scale = 1 / np.sqrt(total)
    for stratum in range(n_strata):
        start, stop = bounds[stratum], bounds[stratum + 1]
        average = squares = 0.0
        for place in range(start, stop):
            average += residuals[donors[place]]
        average *= centred / (stop - start)
        for place in range(start, stop):
            value = (residuals[donors[place]] - average) * scale
            values[place] = value
            squares += value * value
        errors[stratum] = np.sqrt(squares * centred / ((stop - start) * (stop - start - 1)))


@subroutine
def deal(strata: Strata, seed: int, done: int, out: FloatArray) -> None:
    """Fill `out` (donors, lanes) with the permutations that follow the first `done`.

    A rotation of a shuffle is as random as the shuffle, and costs only a copy. With the donors in
    random order, the scores of two rotations are uncorrelated. A stratum with fewer donors than
    lanes takes several shuffles, which are interleaved.
    """
    bounds, donors, values, errors, normals, dealt = strata
    position = done + WIDTH << 32
    for stratum in range(STRATA):
        start, size, shuffles = bounds[stratum], bounds[stratum + 1] - bounds[stratum], 1
        if not size:
            return
        while size * shuffles < WIDTH:
            shuffles *= 2
        for shuffle in range(shuffles):
            for i in range(size):
                position += 1
                j = _draw(seed, position, i + 1) * np.uint64(shuffles) + np.uint64(shuffle)
                dealt[0, np.uint64(i * shuffles + shuffle)] = dealt[0, j]
                dealt[0, j] = values[np.uint64(start + i)]
        for lane in range(WIDTH):
            position += 1
            dealt[1, lane] = normals[_draw(seed, position, _NORMALS)] * errors[stratum]
        store(dealt, 0, size * shuffles, load(dealt, 0, 0))
        averages = load(dealt, 1, 0)
        for i in range(size):
            store(out, donors[np.uint64(start + i)], 0, load(dealt, 0, i * shuffles) + averages)
