"""Newton's method for one donor, under the bounds c >= 0 and b >= 0."""

import math
from typing import NamedTuple

from varqtl.arrays import FloatArray
from varqtl.jit import inline, larger, subroutine
from varqtl.stats.model.donor import Donor
from varqtl.stats.model.likelihood import Expansion, Point, Symmetric, expand

TOLERANCE = 1e-7  # nats that a further step may still promise
SAME_MAXIMUM = 1e-4  # nats; keeps rounding from choosing between two arrivals at one maximum
ROUNDING = 1e-13  # a bound on the noise in a log likelihood, for each molecule
_MAX_EVALUATIONS = 200
_LONGEST_STEP = 2.0
_LEAST_CURVATURE = 1e-9
_MAX_CORRELATION = 1.0 - 1e-7


class Optimum(NamedTuple):
    """Where the search stopped, the step that it would take next, and the gain it expects."""

    point: Point
    value: float
    information: Symmetric
    step: Point
    gain: float


@inline
def _eliminate_mean(information: Symmetric) -> Symmetric:
    """Factor out a, and make the remainder positive definite.

    The result holds 1 / aa, the regressions of a on c and on b, and the Schur complement.
    """
    inverse = 1.0 / larger(abs(information.aa), _LEAST_CURVATURE)
    on_c, on_b = information.ac * inverse, information.ab * inverse
    cc = larger(abs(information.cc - on_c * information.ac), _LEAST_CURVATURE)
    bb = larger(abs(information.bb - on_b * information.ab), _LEAST_CURVATURE)
    cb = information.cb - on_c * information.ab
    # Only the cross term is changed, so that steps along a bound stay exact Newton steps.
    if cb * cb > _MAX_CORRELATION * cc * bb:
        cb = _MAX_CORRELATION * _MAX_CORRELATION * cc * bb / cb
    return Symmetric(inverse, on_c, on_b, cc, cb, bb)


@inline
def _gain(reduced: Symmetric, score_c: float, score_b: float, c: float, b: float) -> float:
    curvature = reduced.cc * c * c + 2.0 * reduced.cb * c * b + reduced.bb * b * b
    return score_c * c + score_b * b - 0.5 * curvature


@subroutine
def _bounded_step(point: Point, expansion: Expansion, inflated: bool) -> tuple[Point, float]:
    """Return the best step of the quadratic model within the bounds, and its gain."""
    reduced = _eliminate_mean(expansion.information)
    score = expansion.score
    score_c, score_b = score.c - reduced.ac * score.a, score.b - reduced.ab * score.a
    # The best step that ends on b = 0.
    b = -point.b
    c = larger((score_c - reduced.cb * b) / reduced.cc, -point.c)
    if inflated and score_b - reduced.cb * c - reduced.bb * b > 0.0:
        # The model rises away from that bound, so its maximum is inside or on c = 0.
        determinant = reduced.cc * reduced.bb - reduced.cb * reduced.cb
        c = larger((reduced.bb * score_c - reduced.cb * score_b) / determinant, -point.c)
        b = larger((score_b - reduced.cb * c) / reduced.bb, -point.b)
    alone = score.a * reduced.aa
    gain = 0.5 * alone * score.a + _gain(reduced, score_c, score_b, c, b)
    return Point(alone - reduced.ac * c - reduced.ab * b, c, b), gain


@inline
def advance(point: Point, step: Point, length: float) -> Point:
    return Point(
        point.a + length * step.a,
        larger(point.c + length * step.c, 0.0),
        larger(point.b + length * step.b, 0.0),
    )


@inline
def safe_length(step: Point) -> float:
    """Return the share of a step that stays where the quadratic model can be trusted."""
    longest = larger(larger(abs(step.a), abs(step.c)), abs(step.b))
    return _LONGEST_STEP / longest if longest > _LONGEST_STEP else 1.0


@subroutine
def maximise(
    scratch: FloatArray, donor: Donor, start: Point, inflated: bool, tolerance: float
) -> Optimum:
    """Climb from `start`. The search has converged if the result's gain is within `tolerance`."""
    nothing = Symmetric(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    best = Optimum(start, -math.inf, nothing, Point(0.0, 0.0, 0.0), math.inf)
    length = 0.0
    for _ in range(_MAX_EVALUATIONS):
        trial = advance(best.point, best.step, length)
        expansion = expand(scratch, donor, trial)
        if expansion.value >= best.value - ROUNDING * donor.molecules:
            step, gain = _bounded_step(trial, expansion, inflated)
            best = Optimum(trial, expansion.value, expansion.information, step, gain)
            if gain <= tolerance:
                break
            length = safe_length(step)
        else:
            length *= 0.4
    return best


@subroutine
def covariance(point: Point, information: Symmetric) -> Symmetric:
    """Invert the information of the parameters that are off their bounds; the rest get 0."""
    reduced = _eliminate_mean(information)
    cc = cb = bb = 0.0
    if point.c > 0.0 and point.b > 0.0:
        inverse = 1.0 / (reduced.cc * reduced.bb - reduced.cb * reduced.cb)
        cc, cb, bb = reduced.bb * inverse, -reduced.cb * inverse, reduced.cc * inverse
    elif point.c > 0.0:
        cc = 1.0 / reduced.cc
    elif point.b > 0.0:
        bb = 1.0 / reduced.bb
    ac = -(reduced.ac * cc + reduced.ab * cb)
    ab = -(reduced.ac * cb + reduced.ab * bb)
    return Symmetric(reduced.aa - reduced.ac * ac - reduced.ab * ab, ac, ab, cc, cb, bb)
