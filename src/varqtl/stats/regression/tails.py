"""The far tail, where the t test errs most if a trait is skewed or has outlying donors.

The chance of a correlation is found among all ways to deal the variant's genotypes to the donors,
by Skovgaard's (1987) double saddlepoint approximation.
The dosages are rounded to three genotypes, and the donors' scores to 32 bins.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.jit import borrowed, kernel, larger, smaller, subroutine

# The correction sets in between these normal deviates of the t test. It fades between these of its
# own, which are p-values of 1e-15 and 1e-30: there least squares ranks linked variants better.
_RISE, _FADE = (2.0, 2.5), (8.0, 11.5)
# Donors of like score are binned, so that the search does not grow with their number.
_BINS = 32
# The rows of the scratch matrix: three by bin, two by genotype, and the weights by donor.
_DONORS, _SCORE, _WEIGHT, _COUNT, _DOSAGE, _WEIGHTS = range(6)
# The variance at which a normal density peaks at 1. No count is more certain than that.
_LEAST_VARIANCE = 1 / (2 * math.pi)
_ROUNDS, _TOLERANCE = 50, 0.003


class Tests(NamedTuple):
    """A row for each of some null models. `roots` and `residuals` start with the donors `used`."""

    used: BoolArray
    roots: FloatArray
    residuals: FloatArray
    dof: IntArray


def tail_correlations(
    tests: Tests, owners: IntArray, dosages: FloatArray, rows: IntArray, correlations: FloatArray
) -> FloatArray:
    """Return the r² at which the t test claims no more than dealing the genotypes does.

    Each of the signed `correlations` has one of the `rows` of `dosages`. Its test is in `owners`,
    which are in order.
    """
    r2, halves = correlations**2, tests.dof - 0.5
    (far,) = np.nonzero(r2 > -np.expm1(-(_RISE[0] ** 2) / halves)[owners])
    owners = owners[far]
    # The t statistics as normal deviates, and the correlations that have them with no covariates.
    squares = -halves[owners] * np.log1p(-r2[far])
    plain = np.sqrt(-np.expm1(-squares / (tests.used.sum(axis=1)[owners] - 2.5)))
    room, found = np.empty((6, max(_BINS, dosages.shape[1]))), np.empty((2, len(far)))
    plain, rows = np.copysign(plain, correlations[far]), rows[far].astype(np.int64)
    _deviates(*tests[:3], dosages, owners, rows, plain, room, found)
    z, dealt = np.sqrt(squares), np.clip(found[0], 0, -special.ndtri_exp(-found[1]))
    trust = np.interp(z, _RISE, (0, 1)) * np.interp(dealt, _FADE, (1, 0))
    lowered = -np.expm1(-((z - trust * (z - dealt)) ** 2) / halves[owners])
    r2[far] = np.where((trust > 0) & (dealt < z), lowered, r2[far])
    return r2


@kernel
def _deviates(
    used: BoolArray,
    roots: FloatArray,
    residuals: FloatArray,
    dosages: FloatArray,
    owners: IntArray,
    rows: IntArray,
    correlations: FloatArray,
    room: FloatArray,
    found: FloatArray,
) -> None:
    """Fill `found` with the chances as normal deviates, and with ln of the ways to deal."""
    used, roots, residuals, dosages, room = borrowed((used, roots, residuals, dosages, room))
    n, bins, squared = 0, 0, 0.0
    for index in range(len(rows)):
        test = owners[index]
        if index == 0 or test != owners[index - 1]:
            n = 0
            for donor in range(used.shape[1]):
                room[_WEIGHTS, donor] = roots[test, n] ** 2 if used[test, donor] else 0.0
                n += used[test, donor]
            bins, squared = _bin(roots[test], residuals[test], n, room)
        spread = _tally(dosages[rows[index]], n, room)
        ways, entropy = math.lgamma(n + 1.0), 0.0
        for genotype in range(3):
            count = room[_COUNT, genotype]
            ways -= math.lgamma(count + 1)
            entropy += count * np.log(n / larger(count, 1.0))
        score = correlations[index] * np.sqrt(spread * squared)
        found[0, index], found[1, index] = _deviate(room, bins, n, score, spread, entropy), ways


@subroutine
def _bin(roots: FloatArray, residuals: FloatArray, n: int, room: FloatArray) -> tuple[int, float]:
    """Bin the donors by their scores √w e. Return how many bins have any, and e'e."""
    low, high, total, squares, squared = np.inf, -np.inf, 0.0, 0.0, 0.0
    for donor in range(n):
        score = roots[donor] * residuals[donor]
        low, high = smaller(low, score), larger(high, score)
        total, squares = total + score, squares + score * score
        squared += residuals[donor] * residuals[donor]
    for place in range(_BINS):
        room[_DONORS, place] = room[_SCORE, place] = room[_WEIGHT, place] = 0.0
    for donor in range(n):
        score = roots[donor] * residuals[donor]
        place = int((score - low) * ((_BINS - 0.5) / (high - low)))
        room[_DONORS, place] += 1
        room[_SCORE, place] += score - total / n
        room[_WEIGHT, place] += roots[donor] * roots[donor]
    bins, kept = 0, 0.0
    for place in range(_BINS):
        donors = room[_DONORS, place]
        if donors > 0:
            kept += room[_SCORE, place] * room[_SCORE, place] / donors
            room[_DONORS, bins] = donors
            room[_SCORE, bins] = room[_SCORE, place] / donors
            room[_WEIGHT, bins] = room[_WEIGHT, place] / donors
            bins += 1
    for place in range(bins):
        room[_SCORE, place] *= np.sqrt((squares - total * total / n) / kept)
    return bins, squared


@subroutine
def _tally(dosages: FloatArray, n: int, room: FloatArray) -> float:
    """Round the dosages to three genotypes, and centre those at x. Return Σ w x²."""
    low, high = np.inf, -np.inf
    for donor in range(len(dosages)):
        if room[_WEIGHTS, donor] > 0:
            low, high = smaller(low, dosages[donor]), larger(high, dosages[donor])
    first = second = total = 0.0
    for genotype in range(3):
        start, count, summed, weight = low + (high - low) * (genotype - 0.5) / 2, 0.0, 0.0, 0.0
        stop = low + (high - low) * (genotype + 0.5) / 2
        for donor in range(len(dosages)):
            dosage, own = np.float64(dosages[donor]), room[_WEIGHTS, donor]
            inside = np.float64((dosage >= start) & (dosage < stop) & (own > 0))
            count, summed, weight = count + inside, summed + inside * dosage, weight + inside * own
        room[_COUNT, genotype], room[_DOSAGE, genotype] = count, summed / larger(count, 1.0)
        mean = room[_DOSAGE, genotype]
        total, first, second = total + weight, first + weight * mean, second + weight * mean * mean
    for genotype in range(3):
        room[_DOSAGE, genotype] -= first / total
    # With the commoner homozygote first, it does not matter which allele is counted.
    if room[_COUNT, 2] > room[_COUNT, 0]:
        for row in range(_COUNT, _DOSAGE + 1):
            room[row, 0], room[row, 2] = room[row, 2], room[row, 0]
    return second - first * first / total


@subroutine
def _deviate(
    room: FloatArray, bins: int, n: int, score: float, spread: float, entropy: float
) -> float:
    """Tilt the donors' genotypes by t until they give the score, and by u and v to their counts.

    The tilt is along Σ (√w e x − λ w x²) / `score`, the correlation's tangent, whose target is ½.
    """
    x0, x1, x2 = room[_DOSAGE, 0], room[_DOSAGE, 1], room[_DOSAGE, 2]
    n0, n1, n2 = room[_COUNT, 0], room[_COUNT, 1], room[_COUNT, 2]
    t = u = v = dt = du = dv = rate = volume = plain = 0.0
    for turn in range(_ROUNDS):
        # The rate, its gradient g and its curvature h. Genotype 0 is never empty.
        tried, gt, gu, gv = t / 2 + u * n1 + v * n2, 0.5, n1, n2
        huu = huv = hvv = hut = hvt = htt = 0.0
        for place in range(bins):
            m, a, b = room[_DONORS, place], room[_SCORE, place] / score, room[_WEIGHT, place]
            b /= 2 * spread
            f0 = (a - b * x0) * x0
            f1, f2 = (a - b * x1) * x1 - f0, (a - b * x2) * x2 - f0
            o1, o2 = (
                n1 * np.exp(smaller(t * f1 + u, 300.0)),
                n2 * np.exp(smaller(t * f2 + v, 300.0)),
            )
            p1, p2 = o1 / (n0 + o1 + o2), o2 / (n0 + o1 + o2)
            mean = p1 * f1 + p2 * f2
            tried -= m * (t * f0 + np.log((n0 + o1 + o2) / n))
            gt, gu, gv = gt - m * (f0 + mean), gu - m * p1, gv - m * p2
            huu, huv, hvv = huu + m * p1 * (1 - p1), huv - m * p1 * p2, hvv + m * p2 * (1 - p2)
            hut, hvt = hut + m * p1 * (f1 - mean), hvt + m * p2 * (f2 - mean)
            htt += m * (p1 * f1 * f1 + p2 * f2 * f2 - mean * mean)
        if turn and tried < rate:
            dt, du, dv = dt / 2, du / 2, dv / 2
            t, u, v = t - dt, u - du, v - dv
            continue
        rate = larger(tried, 0.0)
        if rate > entropy:
            break
        huu += 1e-9
        hvv, hvt, gv = hvv - huv * huv / huu + 1e-9, hvt - huv * hut / huu, gv - huv * gu / huu
        htt = larger(htt - hut * hut / huu - hvt * hvt / hvv, 1e-12)
        gt -= hut * gu / huu + hvt * gv / hvv
        dt = gt / htt
        dv = (gv - hvt * dt) / hvv
        du = (gu - huv * dv - hut * dt) / huu
        volume = larger(huu, _LEAST_VARIANCE) * larger(hvv, _LEAST_VARIANCE)
        plain = plain if turn else volume
        t, u, v = t + dt, u + du, v + dv
        gain = (gu * gu / huu + gv * gv / hvv + gt * dt) / 2
        if turn and gain < _TOLERANCE:
            root = np.sqrt(2 * (rate + gain))
            steepness = np.sqrt(larger(t * t * htt, _LEAST_VARIANCE) * volume / plain)
            return root + np.log(steepness / root) / root
    return np.inf if rate > entropy else np.sqrt(2 * rate)
