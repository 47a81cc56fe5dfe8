"""The gene-level null: a window's statistic under permuted residuals."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from varqtl.arrays import FloatArray, IntArray
from varqtl.association.evidence import POWER_BITS, Evidence
from varqtl.association.pvalues import count_as_large
from varqtl.association.regression import NullModel
from varqtl.jit import kernel

FIRST_BATCH = 100
LARGEST_BATCH = 300
# Permuting stops once the gene-level p-value is shown to lie above this.
CLEARLY_NULL = 0.1
STRATA = 4
_FEWEST_IN_STRATUM = 5
_ROTATIONS = 25
# Rows of this many numbers leave no remainder for a scalar loop.
_LANES = 64


def permuted_statistics(
    null: NullModel,
    units: FloatArray,
    evidence: Evidence,
    observed: float,
    permutations: int,
    rng: np.random.Generator,
) -> FloatArray:
    """Return the statistic of the rows of `units` for each permutation that was needed."""
    strata = _Strata.of(null.residuals, null.whitening.roots, rng)
    n_variants = len(units)
    # The units are free of the covariates, so only a residual's length and the guard need those.
    columns = np.empty((n_variants + null.basis.shape[1], len(strata.donors)), np.float32)
    _reorder(np.ascontiguousarray(units), strata.donors, columns[:n_variants])
    columns[n_variants:] = null.basis[strata.donors].T
    weights, r2 = np.zeros((2, n_variants + -n_variants % _LANES), np.float32)
    weights[:n_variants] = evidence.weights
    window = (columns, n_variants, weights, evidence.power, evidence.guard_from, null.guarded)
    statistics = np.empty(permutations)
    done = as_large = 0
    while done < permutations and (not done or as_large < _enough(done)):
        batch = statistics[done : done + min(max(done, FIRST_BATCH), LARGEST_BATCH)]
        residuals = strata.draw(len(batch), rng)
        products = residuals @ columns.T
        if null.guarded:
            residuals -= products[:, n_variants:] @ columns[n_variants:]
        _summarise(products, residuals, *window, r2, r2.view(np.int32), batch)
        done += len(batch)
        as_large += count_as_large(observed, batch)
    return statistics[:done]


@cache
def _enough(done: int) -> int:
    """Return how many of `done` permutations show, with 99.9% confidence, that a gene is null."""
    return 1 + int(np.count_nonzero(special.bdtrc(np.arange(done), done, CLEARLY_NULL) >= 1e-3))


@dataclass(frozen=True)
class _Strata:
    """Donors of like weight, who exchange residuals only among themselves.

    Residuals of donors with few molecules are far more skewed than the rest, and in the place of a
    well-measured donor they would make the null too narrow. But weights can follow genotype, and
    then the strata's averages hold a true effect. So those are drawn afresh.
    """

    donors: IntArray  # by stratum, and in random order within it
    bounds: IntArray
    values: FloatArray  # in that order, less their stratum's average
    errors: FloatArray  # the standard errors of those averages

    @classmethod
    def of(cls, residuals: FloatArray, weights: FloatArray, rng: np.random.Generator) -> "_Strata":
        n, by_weight = len(residuals), weights.argsort(kind="stable")
        n_strata = min(STRATA, max(n // _FEWEST_IN_STRATUM, 1))
        if equal := weights[by_weight[0]] == weights[by_weight[-1]]:
            n_strata = 1
        bounds = np.arange(n_strata + 1) * n // n_strata
        strata = cls(np.empty(n, np.int64), bounds, np.empty(n, np.float32), np.zeros(n_strata))
        draws = _draws(1, n, rng)[0]
        _stratify(residuals, by_weight, draws, not equal, *vars(strata).values())
        return strata

    def draw(self, size: int, rng: np.random.Generator) -> FloatArray:
        """Return permuted residuals (size, donors), with the donors in the order of `donors`."""
        n = len(self.donors)
        rotations = min(_ROTATIONS, int(self.bounds[1]))
        draws = _draws(-(-size // rotations), n, rng)
        averages = rng.standard_normal((size, len(self.errors))) * self.errors
        permuted, dealt = np.empty((size, n), np.float32), np.empty(n + rotations, np.float32)
        _shuffle(self.bounds, self.values, averages, draws, rotations, dealt, permuted)
        return permuted


def _draws(rows: int, n: int, rng: np.random.Generator) -> IntArray:
    """Return rows of at least n random 32-bit numbers."""
    return rng.bit_generator.random_raw((rows, (n + 1) // 2)).view(np.uint32)


@kernel
def _stratify(
    residuals: FloatArray,
    by_weight: IntArray,
    draws: IntArray,
    centred: bool,
    donors: IntArray,
    bounds: IntArray,
    values: FloatArray,
    errors: FloatArray,
) -> None:
    """Fill the fields of `_Strata`, with the residuals at unit length."""
    total = 0.0
    for donor in range(len(donors)):
        total += residuals[donor] * residuals[donor]
    for stratum in range(len(errors)):
        start, stop = bounds[stratum], bounds[stratum + 1]
        for rank in range(start, stop):
            values[by_weight[rank]] = stratum
    for stratum in range(len(errors)):
        # Donors join by number, so that rounding in the weights does not change the draws.
        start = stop = bounds[stratum]
        for donor in range(len(donors)):
            if values[donor] == stratum:
                place = start + (np.int64(draws[donor]) * (stop - start + 1) >> 32)
                donors[stop] = donors[place]
                donors[place] = donor
                stop += 1
    for stratum in range(len(errors)):
        start, stop = bounds[stratum], bounds[stratum + 1]
        average = squares = 0.0
        for place in range(start, stop):
            average += residuals[donors[place]] * centred / (stop - start)
        for place in range(start, stop):
            value = (residuals[donors[place]] - average) / np.sqrt(total)
            values[place] = value
            squares += value * value
        errors[stratum] = np.sqrt(squares * centred / ((stop - start) * (stop - start - 1)))


@kernel
def _reorder(rows: FloatArray, donors: IntArray, out: FloatArray) -> None:
    for row in range(len(rows)):
        for place in range(len(donors)):
            out[row, place] = rows[row, np.uint64(donors[place])]


@kernel
def _shuffle(
    bounds: IntArray,
    values: FloatArray,
    averages: FloatArray,
    draws: IntArray,
    rotations: int,
    dealt: FloatArray,
    out: FloatArray,
) -> None:
    """Fill `out` with permutations within strata: for each row of `draws`, a shuffle's rotations.

    A rotation of a shuffle is as random as the shuffle, and costs only a copy. With the donors in
    random order, the scores of two rotations are uncorrelated.
    """
    for shuffle in range(len(draws)):
        for stratum in range(len(bounds) - 1):
            start, size = bounds[stratum], bounds[stratum + 1] - bounds[stratum]
            for i in range(size):
                j = np.uint64(np.int64(draws[shuffle, start + i]) * (i + 1) >> 32)
                dealt[i] = dealt[j]
                dealt[j] = values[start + i]
            for i in range(rotations):
                dealt[size + i] = dealt[i]
            for turn in range(rotations):
                row = shuffle * rotations + turn
                if row < len(out):
                    average = np.float32(averages[row, stratum])
                    for i in range(size):
                        out[row, np.uint64(start + i)] = dealt[np.uint64(turn + i)] + average


@kernel
def _summarise(
    products: FloatArray,
    residuals: FloatArray,
    units: FloatArray,
    n_variants: int,
    weights: FloatArray,
    power: int,
    guard_from: float,
    guarded: bool,
    r2: FloatArray,
    bits: IntArray,
    out: FloatArray,
) -> None:
    """Do as `Evidence.statistic` does for each row of `products`, x'e and then the covariates'.

    `residuals` are free of the covariates if `guarded`. `bits` is a view of the workspace `r2`.
    """
    one, n_donors = np.float32(1), residuals.shape[1]
    for row in range(len(products)):
        total = np.float32(1e-6)
        for i in range(n_donors):
            total += residuals[row, i] * residuals[row, i]
        for column in range(n_variants, n_variants if guarded else products.shape[1]):
            total -= products[row, np.uint64(column)] * products[row, np.uint64(column)]
        inverse = one / total if total > 0 else one
        for variant in range(n_variants):
            r2[variant] = products[row, variant] * products[row, variant] * inverse
        floor = np.float32(guard_from)
        for variant in range(n_variants if guarded else 0):
            if r2[variant] > floor:
                overlap = np.float32(0)
                for i in range(n_donors):
                    term = units[variant, i] * residuals[row, i]
                    overlap += term * term
                guard = n_donors * overlap * inverse
                if guard > 1:
                    r2[variant] = r2[variant] / guard if r2[variant] > floor * guard else floor
                # The guard only lowers a statistic, so of the best only a new leader needs it.
                if power == 0:
                    floor = r2[variant]
        # Positive floats are ordered as their bits are, and only integers have a vector maximum.
        best = np.int32(0)
        for variant in range(len(bits)):
            best = np.int32(bits[variant] if bits[variant] > best else best)
        top = np.int32(best).view(np.float32)
        out[row] = top if top < 1 - 1e-7 else 1 - 1e-7
        if power == 0:
            continue
        # Bayes factors as shares of the best one. Those that would underflow count for nothing.
        left, least = np.float32(1 - out[row]), np.float32(np.exp(-60 / power))
        summed = np.float32(0)
        for variant in range(len(r2)):
            base, factor = left / (one - r2[variant]), one
            base = (base if base < one else one) if base > least else least
            for bit in range(POWER_BITS - 1, -1, -1):
                factor *= factor * (base if power >> bit & 1 else one)
            summed += weights[variant] * factor
        out[row] = 1 - left * np.exp(-np.log(np.float64(summed)) / power)
