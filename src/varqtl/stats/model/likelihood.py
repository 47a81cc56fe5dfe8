"""The log likelihood of one donor, with its derivatives.

With m = s μ and L(z) = ln(1 + z) / z, where L(0) = 1 gives the Poisson limit:

    P(0) = π + (1 − π) exp(−m L(mφ))
    ln P(y) = ln(1 − π) + y ln m − (1 + yφ) m L(mφ) + F(y) − ln y!

The gamma terms F(y) are Σ ln(1 + tφ) over t < y. A donor's sum of them comes from a table of how
many counts exceed t, and for large counts from the Euler-Maclaurin formula.

The working parameters are a = ln μ, c = ln(1 + kφ) ≥ 0 and b = −ln(1 − π) ≥ 0, where
k = max(1, mean positive count − 1). They can reach φ = 0 and π = 0, where the optimum often lies.
"""

from typing import NamedTuple

import numpy as np

from varqtl.arrays import FloatArray
from varqtl.jit import inline, larger, subroutine
from varqtl.stats.model.donor import (
    COUNT,
    EXCEEDING,
    LARGE_COUNT,
    LARGE_WEIGHT,
    RATIO,
    SAMPLED,
    SIZE,
    ZERO_SIZE,
    ZERO_WEIGHT,
    Donor,
    padded,
)
from varqtl.stats.model.elementary import exp, log, log1p_ratio, ratio_derivatives

# Keeps 1 / P(0)² finite. A zero this unlikely belongs to the point mass unless pi is exactly 0.
_LOWEST_LOG_ZERO = -150.0


class Point(NamedTuple):
    """The "Working parameters": a = ln mu, c = ln(1 + k phi) >= 0, b = -ln(1 - pi) >= 0."""

    a: float
    c: float
    b: float


class Symmetric(NamedTuple):
    """A symmetric matrix over the working parameters."""

    aa: float
    ac: float
    ab: float
    cc: float
    cb: float
    bb: float


class Expansion(NamedTuple):
    """A log likelihood, its gradient and its negative Hessian."""

    value: float
    score: Point
    information: Symmetric


@inline
def natural(point: Point, phi_scale: float) -> tuple[float, float, float]:
    """Return mu, phi and 1 - pi."""
    return exp(point.a), (exp(point.c) - 1.0) / phi_scale, exp(-point.b)


@inline
def positive_terms(m: float, y: float, phi: float, ratio: float) -> tuple[float, ...]:
    """Return the part of "Positive count" that mixes m and phi, and derivatives.

    The order is value, d/da, d/dphi, then the negative second derivatives aa, a phi, phi phi.
    """
    ratio1, ratio2, q = ratio_derivatives(m * phi, ratio)
    mq = m * q
    residual = (y - m) * q
    shape = 1.0 + y * phi
    return (
        -shape * m * ratio,
        residual,
        -y * mq - m * m * ratio1,
        shape * mq * q,
        residual * mq,
        m * m * m * ratio2 - y * mq * mq,
    )


@inline
def zero_terms(m: float, phi: float, pi: float, ratio: float, sampled: float) -> tuple[float, ...]:
    """Return the derivatives of "Zero probability" on the log scale.

    The order is d/da, d/dphi, d/db, then the negative Hessian in the order of `Symmetric`.
    """
    ratio1, ratio2, q = ratio_derivatives(m * phi, ratio)
    inverse = 1.0 / (pi + sampled)
    share = sampled * inverse  # the chance that this zero is not from the point mass
    slope_a, slope_phi = -m * q, -m * m * ratio1
    score_a, score_phi, score_b = share * slope_a, share * slope_phi, inverse - 1.0
    rest = 1.0 - share
    return (
        score_a,
        score_phi,
        score_b,
        -score_a * (q + rest * slope_a),
        -score_a * (slope_a + rest * slope_phi),
        score_a * inverse,
        share * m * m * m * ratio2 - rest * score_phi * slope_phi,
        score_phi * inverse,
        score_b * inverse,
    )


@inline
def _large_count_terms(y: float, phi: float) -> tuple[float, float, float]:
    """Return F(y) of "Gamma terms", its derivative in phi, and its negative second derivative."""
    z = y * phi
    ratio = log1p_ratio(z)
    ratio1, ratio2, q = ratio_derivatives(z, ratio)
    r = phi * q
    yq = y * q
    return (
        (y - 0.5) * z * ratio + y * (ratio - 1.0) + r * (1 / 12 - 1 / 360 * r * r),
        y * y * (q + ratio1) - 0.5 * yq + q * q * (1 / 12 - 1 / 120 * r * r),
        (y - 0.5) * yq * yq
        - y * y * y * ratio2
        + q * q * (1 / 6 * yq + 1 / 60 * r * (q * q - r * yq)),
    )


@subroutine
def gamma_terms(scratch: FloatArray, donor: Donor, phi: float) -> tuple[float, float, float]:
    """Return "Gamma terms", their derivative in phi, and their negative second derivative."""
    value = score = information = 0.0
    for t in range(padded(donor.n_table)):
        level = float(np.int32(t))
        weight = scratch[EXCEEDING, t]
        slope = level / (1.0 + level * phi)
        value += weight * log(1.0 + level * phi)
        score += weight * slope
        information += weight * slope * slope
    for j in range(padded(donor.n_large)):
        terms = _large_count_terms(scratch[LARGE_COUNT, j], phi)
        weight = scratch[LARGE_WEIGHT, j]
        value += weight * terms[0]
        score += weight * terms[1]
        information += weight * terms[2]
    return value, score, information


@subroutine
def _fill_ratios(scratch: FloatArray, row: int, n: int, factor: float) -> None:
    if factor == 0.0:
        for j in range(n):
            scratch[RATIO, j] = 1.0
    else:
        for j in range(n):
            scratch[RATIO, j] = log1p_ratio(factor * scratch[row, j])


@subroutine
def zero_loglik(scratch: FloatArray, donor: Donor, mu: float, phi: float, pi: float) -> float:
    """Return the zeros' log likelihood, and fill the rows RATIO and SAMPLED.

    Each log and exp has its own loop: in one long chain, the processor could not overlap cells.
    """
    n = padded(donor.n_zero)
    _fill_ratios(scratch, ZERO_SIZE, n, mu * phi)
    value = 0.0
    for j in range(n):
        log_nb = -mu * scratch[ZERO_SIZE, j] * scratch[RATIO, j]
        value += scratch[ZERO_WEIGHT, j] * log_nb
        scratch[SAMPLED, j] = (1.0 - pi) * exp(larger(_LOWEST_LOG_ZERO, log_nb))
    if pi > 0.0:
        value = 0.0
        for j in range(n):
            value += scratch[ZERO_WEIGHT, j] * log(pi + scratch[SAMPLED, j])
    return value


@subroutine
def expand(scratch: FloatArray, donor: Donor, point: Point) -> Expansion:
    """Return the log likelihood less Σ (y ln s - ln y!), with derivatives in working parameters."""
    mu, phi, expressed = natural(point, donor.phi_scale)
    value, f, ff = gamma_terms(scratch, donor, phi)
    a = b = aa = af = ab = fb = bb = 0.0
    _fill_ratios(scratch, SIZE, padded(donor.n_positive), mu * phi)
    for j in range(padded(donor.n_positive)):
        terms = positive_terms(mu * scratch[SIZE, j], scratch[COUNT, j], phi, scratch[RATIO, j])
        value += terms[0]
        a += terms[1]
        f += terms[2]
        aa += terms[3]
        af += terms[4]
        ff += terms[5]
    pi = 1.0 - expressed
    value += zero_loglik(scratch, donor, mu, phi, pi)
    for j in range(padded(donor.n_zero)):
        m, weight = mu * scratch[ZERO_SIZE, j], scratch[ZERO_WEIGHT, j]
        zero = zero_terms(m, phi, pi, scratch[RATIO, j], scratch[SAMPLED, j])
        a += weight * zero[0]
        f += weight * zero[1]
        b += weight * zero[2]
        aa += weight * zero[3]
        af += weight * zero[4]
        ab += weight * zero[5]
        ff += weight * zero[6]
        fb += weight * zero[7]
        bb += weight * zero[8]
    stretch = phi + 1.0 / donor.phi_scale  # both the first and second derivative of phi in c
    return Expansion(
        value + donor.molecules * point.a - donor.n_positive * point.b,
        Point(a, stretch * f, b - donor.n_positive),
        Symmetric(aa, stretch * af, ab, stretch * (stretch * ff - f), stretch * fb, bb),
    )


@subroutine
def size_terms(scratch: FloatArray, donor: Donor) -> float:
    """Return Σ y ln s, which only the confounders' effects change."""
    total = 0.0
    for j in range(padded(donor.n_positive)):
        size = scratch[SIZE, j]
        total += scratch[COUNT, j] * log(size if size > 0.0 else 1.0)
    return total
