"""A GWAS's signals in one window, found one after another with the cohort's LD.

Given leads that explain Q = z' R⁻¹ z, a variant of which they leave the share v has the score

    (z − r' R⁻¹ z_leads) / √(v (1 + Q / n))

The last factor is the error of LD that was measured in n donors. With it, a strong signal leaves
no false ones behind. A lead may be a variant that tags two signals, and hides the second. So a
further signal is also scored with each rival of a lead in its place, weighted by the rival's fit.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from varqtl.analyses.coloc.imputation import Scores
from varqtl.arrays import FloatArray
from varqtl.stats.colocalisation import approximate_log_bfs

LEAD_Z = 5.0
_MAX_STEPS = 10
# A variant can lead a signal if the other leads leave this share of it.
_LEAST_LEFT = 0.1
# Variants that are alike in all donors still differ in a large study.
_FLOOR = 0.03
# The mean square of the scores given all leads is about 1. Above the first of these, all scores
# are scaled down. Above the second, the cohort's LD is not the GWAS's. More is allowed where their
# allele frequencies are known to be alike.
_LIMITS, _LIMITS_IF_ALIKE = (2.0, 3.5), (3.0, 6.0)
_RIVALS = 100


class Signal(NamedTuple):
    lead: int
    beta: FloatArray  # each variant's effect, given the other signals
    log_bfs: FloatArray


@dataclass(frozen=True)
class Signals:
    found: list[Signal]  # the strongest first; that one is there however weak it is
    rest: Signal | None  # what is left given all of them, if any reaches LEAD_Z
    agrees: bool


class _Given(NamedTuple):
    z: FloatArray
    left: FloatArray
    error: FloatArray  # the SD of z before it was scaled
    misfit: float

    @property
    def lead(self) -> tuple[int, float]:
        heights = np.where(self.left > _LEAST_LEFT, np.abs(np.nan_to_num(self.z)), 0)
        return int(heights.argmax()), float(heights.max())


def find_signals(scores: Scores, prior_sd: float, alike: bool) -> Signals:
    slack, mismatch = _LIMITS_IF_ALIKE if alike else _LIMITS
    alone = _given(scores, [])
    first, height = alone.lead
    if height < LEAD_Z:
        return Signals([_signal(scores, first, alone, prior_sd)], None, True)
    leads, rest = [first], _given(scores, [first], True)
    misfit = rest.misfit
    for _ in range(_MAX_STEPS):
        new, height = rest.lead
        if height >= LEAD_Z and _stands_alone(scores, leads, new, rest):
            scores = replace(scores, z=np.where(scores.anchors == new, np.nan, scores.z))
        else:
            more = _settled(scores, [*leads, new]) if height > 3 else leads
            # A signal that is too weak to count is no sign of other LD either.
            misfit = min(rest.misfit, _given(scores, more).misfit)
            if height < LEAD_Z * np.sqrt(max(misfit / slack, 1)):
                break
            leads = more
        rest = _given(scores, leads, True)
        misfit = rest.misfit
    widening = np.sqrt(max(misfit / slack, 1))
    leads.sort(key=lambda lead: -abs(scores.z[lead]))
    # Further signals are smaller than the first.
    smaller = min(prior_sd, abs(scores.z[first] * scores.se[first]) / 2)
    found = [
        _signal(
            scores,
            lead,
            _given(scores, [other for other in leads if other != lead], rank > 0),
            *((smaller, widening) if rank else (prior_sd, 1)),
        )
        for rank, lead in enumerate(leads)
    ]
    last = _signal(scores, rest.lead[0], rest, smaller, widening)
    return Signals(found, last, misfit <= mismatch)


def _signal(
    scores: Scores, lead: int, given: _Given, prior_sd: float, widening: float = 1
) -> Signal:
    se = scores.se * given.error / np.maximum(given.left, 1e-3)
    return Signal(lead, given.z * se, approximate_log_bfs(given.z * se, se * widening, prior_sd))


def _given(scores: Scores, leads: list[int], with_rivals: bool = False) -> _Given:
    n, z = scores.units.shape[1], scores.z
    left: FloatArray = np.ones(len(z))
    error, misfit = left, np.nan
    if leads:
        residuals, left, _, inverse = _residuals(scores, leads)
        explained = z[leads] @ inverse @ z[leads]
        # Leads that contradict each other explain a great deal, which must excuse no misfit.
        excused = 1 + min(explained, z[leads] @ z[leads]) / n
        misfit = (
            np.nanmean((residuals**2 / _variance(left))[scores.anchors[~np.isnan(z)]]) / excused
        )
        noise = 1 + explained / n
        z = residuals / np.sqrt(_variance(left) * noise)
        if with_rivals:
            each = np.array([_exchanged(scores, leads, lead, noise) for lead in leads])
            z, left = each[np.abs(np.nan_to_num(each[:, 0])).argmax(axis=0), :, range(len(z))].T
        error = np.sqrt(_variance(left) * noise)
    # How far an imputed variant stands above or below its tag rests on the same uncertain LD.
    own, tags = z * z, z[scores.anchors] ** 2
    squares = tags + (own - tags) / (1 + np.maximum(own, tags) / n)
    return _Given(np.sign(z) * np.sqrt(squares), left, error, float(misfit))


def _residuals(scores: Scores, leads: list[int]) -> tuple[FloatArray, ...]:
    """Return what the leads leave of each z and variant, r with them, and their own inverse."""
    r = (scores.units @ scores.units[leads].T).astype(float)
    r[leads, range(len(leads))] = 1
    inverse = np.linalg.pinv(r[leads])
    left = np.maximum(1 - ((r @ inverse) * r).sum(axis=1), 0)
    return scores.z - _shrunk(r, scores) @ (inverse @ scores.z[leads]), left, r, inverse


def _shrunk(r: FloatArray, scores: Scores) -> FloatArray:
    """A correlation of about 1 / √n is mostly chance."""
    return r * (1 - 0.7 * np.exp(-r * r * scores.units.shape[1] / 6))


def _variance(left: FloatArray) -> FloatArray:
    return (left + _FLOOR) / (1 + _FLOOR)


def _exchanged(
    scores: Scores, leads: list[int], lead: int, noise: float
) -> tuple[FloatArray, FloatArray]:
    """Return each variant's score, averaged over who stands for `lead`, and its share left."""
    residuals, left, r, inverse = _residuals(scores, [each for each in leads if each != lead])
    effects = np.nan_to_num(residuals) / np.maximum(left, 1e-3)
    squares = np.where(left > _LEAST_LEFT, effects**2 * left, 0)
    rivals = np.argsort(-squares)[:_RIVALS]
    rivals = rivals[squares[rivals] >= squares.max() / 2]
    partial = scores.units @ scores.units[rivals].T - r @ inverse @ r[rivals].T
    lefts = np.maximum(left[:, None] - partial**2 / np.maximum(left[rivals], 1e-3), 0)
    z = residuals[:, None] - _shrunk(partial, scores) * effects[rivals]
    z /= np.sqrt(_variance(lefts) * noise)
    logs = special.log_softmax(squares[rivals] / (2 * noise)) + (lefts > _LEAST_LEFT) * z * z / 2
    best = range(len(z)), logs.argmax(axis=1)
    return np.sign(z[best]) * np.sqrt(2 * special.logsumexp(logs, axis=1).clip(0)), lefts[best]


def _settled(scores: Scores, leads: list[int]) -> list[int]:
    """Choose each lead again, given the others."""
    for index in range(len(leads)):
        leads[index] = _given(scores, leads[:index] + leads[index + 1 :]).lead[0]
    return leads


def _stands_alone(scores: Scores, leads: list[int], new: int, rest: _Given) -> bool:
    """Tell whether a variant's proxies deny its score, as when its alleles are the wrong way."""
    _, left, r, inverse = _residuals(scores, leads)
    partial = scores.units @ scores.units[new] - r @ inverse @ r[new]
    partial /= np.sqrt((left + _FLOOR) * (left[new] + _FLOOR))
    proxies = (partial**2 > 0.5) & (scores.anchors != new) & np.isfinite(rest.z)
    expected = partial[proxies] * rest.z[new]
    return bool(expected @ rest.z[proxies] < 0.25 * (expected @ expected))
