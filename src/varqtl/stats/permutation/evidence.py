"""A window's evidence as one number: its best variant, or the sum over all of them.

That number is the r² whose Bayes factor is the window's weighted mean:

    B = Σ w (1 − r²)⁻ᵐ          m = 0.9 dof / 2, rounded          w = 0.9 u / Σ u + 0.1 / variants

Here u is a variant's nearness to the TSS. A trait without sampling variances is clipped for the
sum, since one wild value would otherwise hide a gene. Its nominal statistics are not clipped.
"""

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.jit import smaller, subroutine
from varqtl.stats.permutation.lanes import load, store, zeros

# The share of the prior weight that all variants get alike, whatever a study's eQTLs show.
FLAT_SHARE = 0.1
# The share of a true effect's t² that is signal, where effects have an SD of 3 standard errors.
SIGNAL_SHARE = 0.9
# The guard costs a pass over the donors, which weak variants are not worth.
GUARD_FROM_T2 = 4


def powers(dof: IntArray) -> IntArray:
    """Return m, where a Bayes factor is (1 − r²)⁻ᵐ. At a power of 0, only the best counts."""
    return np.maximum(np.rint(SIGNAL_SHARE * dof / 2).astype(int), 1)


def guard_floors(dof: IntArray) -> FloatArray:
    """Return the r² below which the guard lowers none in a sum."""
    return GUARD_FROM_T2 / dof


@subroutine
def weigh(twins: IntArray, nearness: FloatArray, lengths: FloatArray, weights: FloatArray) -> None:
    """Set the prior weights of a window's distinct variants, which are 0 for collinear ones."""
    near = count = 0.0
    for variant in range(len(twins)):
        if lengths[variant] < np.inf:
            near, count = near + nearness[variant], count + twins[variant]
    for variant in range(len(twins)):
        weight = (1 - FLAT_SHARE) * nearness[variant] / near + FLAT_SHARE * twins[variant] / count
        weights[variant] = weight if lengths[variant] < np.inf else 0


@subroutine
def statistic(best: float, share: float, power: int) -> float:
    """Take the best r², and the mean Bayes factor as a share of that one's."""
    return 1 - (1 - best) * np.exp(-np.log(share) / power) if power else best


@subroutine
def observed_statistic(r2: FloatArray, weights: FloatArray, n_variants: int, power: int) -> float:
    least, share = 1.0, 0.0
    for variant in range(n_variants):
        least = smaller(least, 1 - r2[variant])
    for variant in range(n_variants):
        share += weights[variant] * np.exp(power * np.log(least / (1 - r2[variant])))
    return statistic(1 - least, share, power)


@subroutine
def sum_lanes(
    r2: FloatArray, weights: FloatArray, n_variants: int, power: int, out: FloatArray
) -> None:
    """Set the two rows of `out` to what `statistic` takes, for each lane of `r2`."""
    tops = shares = zeros(r2)
    for variant in range(n_variants):
        tops = max(tops, load(r2, variant, 0))
    # Factors that would underflow count for nothing.
    least = np.exp(-60 / power)
    for variant in range(n_variants if power else 0):
        base = max((1 - tops) / (1 - load(r2, variant, 0)), least)
        factors, bits = zeros(r2) + weights[variant], power
        while bits > 1:
            if bits & 1:
                factors *= base
            base, bits = base * base, bits >> 1
        shares += factors * base
    store(out, 0, 0, tops)
    store(out, 1, 0, shares)
