"""The gene-level null: the best statistic of a window under permuted residuals."""

from dataclasses import dataclass

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.association.least_squares import project_out
from varqtl.association.pvalues import count_as_large, lower_bound
from varqtl.association.regression import NullModel
from varqtl.jit import kernel

FIRST_BATCH = 100
BATCH = 300
# Permuting stops once the gene-level p-value is shown to lie above this.
CLEARLY_NULL = 0.1
STRATA = 4
_FEWEST_IN_STRATUM = 5


def permuted_maxima(
    null: NullModel, units: FloatArray, observed: float, permutations: int, rng: np.random.Generator
) -> FloatArray:
    """Return the largest r² over the rows of `units` for each permutation that was needed."""
    units = np.ascontiguousarray(units, dtype=np.float32)
    basis = null.basis.astype(np.float32)
    strata = _Strata.of(null.residuals, null.whitening.roots)
    maxima = np.empty(permutations)
    done = 0
    while done < permutations:
        size = min(BATCH if done else FIRST_BATCH, permutations - done)
        residuals = project_out(strata.draw(size, rng), basis)
        maxima[done : done + size] = _maxima(residuals @ units.T, residuals, units, null.guarded)
        done += size
        if lower_bound(count_as_large(observed, maxima[:done]), done) > CLEARLY_NULL:
            break
    return np.minimum(maxima[:done], 1 - 1e-7)


@dataclass(frozen=True)
class _Strata:
    """Donors of like weight, who exchange residuals only among themselves.

    Residuals of donors with few molecules are far more skewed than the rest, and in the place of a
    well-measured donor they would make the null too narrow. But weights can follow genotype, and
    then the strata's averages hold a true effect. So those are drawn afresh.
    """

    donors: IntArray  # by weight
    bounds: IntArray
    values: FloatArray  # in that order, less their stratum's average
    errors: FloatArray  # the standard errors of those averages

    @classmethod
    def of(cls, residuals: FloatArray, weights: FloatArray) -> "_Strata":
        n, donors = len(residuals), np.argsort(weights, kind="stable")
        values = residuals[donors] / np.linalg.norm(residuals)
        if weights[donors[0]] == weights[donors[-1]]:
            return cls(donors, np.array([0, n]), values, np.zeros(1))
        n_strata = min(STRATA, max(n // _FEWEST_IN_STRATUM, 1))
        bounds = np.arange(n_strata + 1) * n // n_strata
        sizes = np.diff(bounds)
        values -= np.repeat(np.add.reduceat(values, bounds[:-1]) / sizes, sizes)
        squares = np.add.reduceat(values**2, bounds[:-1])
        return cls(donors, bounds, values, np.sqrt(squares / (sizes * (sizes - 1))))

    def draw(self, size: int, rng: np.random.Generator) -> FloatArray:
        draws = rng.bit_generator.random_raw((size, (len(self.donors) + 1) // 2)).view(np.uint32)
        averages = rng.standard_normal((size, len(self.errors))) * self.errors
        return _shuffle(self.donors, self.bounds, self.values, averages, draws)


@kernel
def _shuffle(
    donors: IntArray, bounds: IntArray, values: FloatArray, averages: FloatArray, draws: IntArray
) -> FloatArray:
    """Return one Fisher-Yates shuffle within strata for each row of 32-bit random numbers."""
    shuffled = np.empty((len(draws), len(values)), np.float32)
    dealt = np.empty(len(values), np.float32)
    for row in range(len(draws)):
        for stratum in range(len(bounds) - 1):
            own = slice(bounds[stratum], bounds[stratum + 1])
            source, target, random = values[own], dealt[own], draws[row, own]
            for i in range(len(source)):
                j = (np.uint64(random[i]) * np.uint64(i + 1)) >> np.uint64(32)
                target[i] = target[j]
                target[j] = source[i] + averages[row, stratum]
        for i in range(len(donors)):
            shuffled[row, np.uint64(donors[i])] = dealt[i]
    return shuffled


@kernel
def _maxima(
    products: FloatArray, residuals: FloatArray, units: FloatArray, guarded: bool
) -> FloatArray:
    """Return each permutation's largest r², from its products x'e (permutations, variants)."""
    n_donors = residuals.shape[1]
    maxima = np.zeros(len(products))
    for row in range(len(products)):
        product, residual = products[row], residuals[row]
        total = np.float32(1e-12)
        for i in range(n_donors):
            total += residual[i] * residual[i]
        best = 0.0
        for variant in range(len(product)):
            square = float(product[variant] * product[variant])
            # The guard only lowers a statistic, so only a new leader needs it.
            if square > best:
                if guarded:
                    unit = units[variant]
                    overlap = np.float32(0)
                    for i in range(n_donors):
                        overlap += (unit[i] * residual[i]) ** 2
                    square /= max(1.0, float(n_donors * overlap / total))
                best = max(best, square)
        maxima[row] = best / total
    return maxima
