"""Where the search for one donor's optimum starts, and where it starts again."""

import math

from varqtl.arrays import FloatArray
from varqtl.jit import larger, smaller, subroutine
from varqtl.stats.model.counts import GREATEST, LEAST
from varqtl.stats.model.donor import COUNT, SIZE, ZERO_SIZE, ZERO_WEIGHT, Donor, padded
from varqtl.stats.model.elementary import exp, log, log1p_ratio
from varqtl.stats.model.likelihood import Point
from varqtl.stats.model.newton import SAME_MAXIMUM, TOLERANCE, Optimum, maximise

_UNEVEN_SIZES = math.exp(4.0)
_FEW_CELLS = 8
_NEARLY_POISSON = 1.0  # in c


@subroutine
def moment_start(scratch: FloatArray, donor: Donor, inflated: bool) -> Point:
    """Match two moments, counting only the share of zeros that sampling would explain."""
    size = size2 = cross = falling = n_zero = zero_size = zero_size2 = 0.0
    for j in range(padded(donor.n_positive)):
        s, y = scratch[SIZE, j], scratch[COUNT, j]
        size += s
        size2 += s * s
        cross += s * y
        falling += y * (y - 1.0)
    for j in range(padded(donor.n_zero)):
        s, weight = scratch[ZERO_SIZE, j], scratch[ZERO_WEIGHT, j]
        n_zero += weight
        zero_size += weight * s
        zero_size2 += weight * s * s
    mu, phi, share = donor.molecules / (size + zero_size), 0.0, 1.0
    mixed = inflated and donor.n_zero > 0
    for _ in range(2 if mixed else 1):
        if mixed:
            m = mu * zero_size / n_zero
            p_zero = exp(larger(-m * log1p_ratio(m * phi), -50.0))
            share = smaller(donor.n_positive * p_zero / (n_zero * (1.0 + 1e-12 - p_zero)), 1.0)
        mu = donor.molecules / (size + share * zero_size)
        phi = larger(
            (falling - 2.0 * mu * cross) / (mu * mu * (size2 + share * zero_size2)) + 1.0, 0.0
        )
    n_cells = donor.n_positive + n_zero
    # From pi = 0, one unlikely zero would let Newton's method do no more than double pi.
    excess = larger((1.0 - share) * n_zero, 0.5) if mixed else 0.0
    return Point(log(mu), log(1.0 + donor.phi_scale * phi), log(n_cells / (n_cells - excess)))


@subroutine
def may_be_local(
    donor: Donor, point: Point, moments: FloatArray, factors: FloatArray, first: int, last: int
) -> bool:
    """Return whether a higher maximum may lie at a greater phi; the strata are first:last.

    Near phi = 0 the largest cells outweigh the rest. If they happen to agree, they make a local
    maximum there, whatever the small cells say.
    """
    if donor.n_positive <= _FEW_CELLS and donor.phi_scale > 1.0:
        return True
    least, greatest = math.inf, 0.0
    for stratum in range(first, last if point.c < _NEARLY_POISSON else first):
        least = smaller(least, factors[stratum] * moments[LEAST, stratum])
        greatest = larger(greatest, factors[stratum] * moments[GREATEST, stratum])
    return greatest > _UNEVEN_SIZES * least


@subroutine
def try_high_phi(scratch: FloatArray, donor: Donor, best: Optimum, inflated: bool) -> Optimum:
    """Search again from a high phi, and keep the better maximum."""
    total = 0.0
    for j in range(donor.n_positive):
        total += scratch[COUNT, j] / scratch[SIZE, j]
    n_cells = donor.n_positive + donor.n_zero
    mean, phi = total / n_cells, 4.0 * n_cells / donor.n_positive
    b = 0.5 * best.point.b
    start = Point(log(mean) + b, log(1.0 + donor.phi_scale * phi), b)
    other = maximise(scratch, donor, start, inflated, TOLERANCE)
    return other if other.value > best.value + SAME_MAXIMUM else best
