"""A GWAS's signals in one window, found one after another with the cohort's LD.

Given leads that explain Q = z' R⁻¹ z, a variant of which they leave the share v has the score

    (z − r' R⁻¹ z_leads) / √(v (1 + Q / n))

The last factor is the error of LD that was measured in n donors. With it, a strong signal leaves
no false ones behind.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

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
# are scaled down. Above the second, the cohort's LD is not the GWAS's.
_SLACK, _MISMATCH = 2.0, 3.5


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


def find_signals(scores: Scores, prior_sd: float) -> Signals:
    alone = _given(scores, [])
    first, height = alone.lead
    if height < LEAD_Z:
        return Signals([_signal(scores, first, alone, prior_sd)], None, True)
    leads, rest = [first], _given(scores, [first])
    misfit = rest.misfit
    for _ in range(_MAX_STEPS):
        new, height = rest.lead
        if height >= LEAD_Z and _stands_alone(scores, leads, new, rest):
            scores = replace(scores, z=np.where(scores.anchors == new, np.nan, scores.z))
        else:
            more = _settled(scores, [*leads, new]) if height >= LEAD_Z else [*leads, new]
            # A signal that is too weak to count is no sign of other LD either.
            misfit = min(rest.misfit, _given(scores, more).misfit if height > 3 else np.inf)
            if height < LEAD_Z * np.sqrt(max(misfit / _SLACK, 1)):
                break
            leads = more
        rest = _given(scores, leads)
        misfit = rest.misfit
    widening = np.sqrt(max(misfit / _SLACK, 1))
    leads.sort(key=lambda lead: -abs(scores.z[lead]))
    # Further signals are smaller than the first.
    smaller = min(prior_sd, abs(scores.z[first] * scores.se[first]) / 2)
    found = [
        _signal(
            scores,
            lead,
            _given(scores, [other for other in leads if other != lead]),
            *((smaller, widening) if rank else (prior_sd, 1)),
        )
        for rank, lead in enumerate(leads)
    ]
    last = _signal(scores, rest.lead[0], rest, smaller, widening)
    return Signals(found, last, misfit <= _MISMATCH)


def _signal(
    scores: Scores, lead: int, given: _Given, prior_sd: float, widening: float = 1
) -> Signal:
    se = scores.se * given.error / np.maximum(given.left, 1e-3)
    return Signal(lead, given.z * se, approximate_log_bfs(given.z * se, se * widening, prior_sd))


def _given(scores: Scores, leads: list[int]) -> _Given:
    n, z = scores.units.shape[1], scores.z
    left = error = np.ones(len(z))
    misfit = np.nan
    if leads:
        r, inverse = _linkage(scores, leads)
        effects = inverse @ z[leads]
        explained = effects @ z[leads]
        left = np.maximum(1 - ((r @ inverse) * r).sum(axis=1), 0)
        # A correlation of about 1 / √n is mostly chance.
        residuals = z - (r * (1 - 0.7 * np.exp(-r * r * n / 6))) @ effects
        variance = (left + _FLOOR) / (1 + _FLOOR)
        error = np.sqrt(variance * (1 + explained / n))
        # Leads that contradict each other explain a great deal, which must excuse no misfit.
        excused = 1 + min(explained, z[leads] @ z[leads]) / n
        misfit = np.nanmean((residuals**2 / variance)[scores.anchors[~np.isnan(z)]]) / excused
        z = residuals / error
    # How far an imputed variant stands above or below its tag rests on the same uncertain LD.
    own, tags = z * z, z[scores.anchors] ** 2
    squares = tags + (own - tags) / (1 + np.maximum(own, tags) / n)
    return _Given(np.sign(z) * np.sqrt(squares), left, error, float(misfit))


def _linkage(scores: Scores, leads: list[int]) -> tuple[FloatArray, FloatArray]:
    """Return all variants' correlations with the leads, and the inverse of the leads' own."""
    r = (scores.units @ scores.units[leads].T).astype(float)
    r[leads, range(len(leads))] = 1
    return r, np.linalg.pinv(r[leads])


def _settled(scores: Scores, leads: list[int]) -> list[int]:
    """Choose each lead again, given the others."""
    for index in range(len(leads)):
        leads[index] = _given(scores, leads[:index] + leads[index + 1 :]).lead[0]
    return leads


def _stands_alone(scores: Scores, leads: list[int], new: int, rest: _Given) -> bool:
    """Tell whether a variant's proxies deny its score, as when its alleles are the wrong way."""
    r, inverse = _linkage(scores, leads)
    partial = scores.units @ scores.units[new] - r @ inverse @ r[new]
    partial /= np.sqrt((rest.left + _FLOOR) * (rest.left[new] + _FLOOR))
    proxies = (partial**2 > 0.5) & (scores.anchors != new) & np.isfinite(rest.z)
    expected = partial[proxies] * rest.z[new]
    return bool(expected @ rest.z[proxies] < 0.25 * (expected @ expected))
