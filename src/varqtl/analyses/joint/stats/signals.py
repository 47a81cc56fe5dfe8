"""Find a gene's signals in all groups at once, and keep of each what the model needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varqtl.analyses.joint.stats.noise import Noise
from varqtl.analyses.joint.stats.sampling import log_sum, representatives
from varqtl.analyses.joint.stats.screen import Screen
from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.permutation.evidence import FLAT_SHARE, NEAR_TSS

MAX_SIGNALS = 5
# The ln BF from which a gene is searched for further signals, and one is a candidate.
_NOTABLE, _FURTHER = np.log(2), -0.6
_CLEAR_Z = 3.9  # p < 0.0001
# A variant of which the other leads leave under this share cannot be told from them.
_LEAST_LEFT = 0.05
_VARIANTS_KEPT = 15


@dataclass(frozen=True)
class Scores:
    """A gene's statistics (groups, variants), with NaN where a group lacks the gene or variant."""

    z: FloatArray  # the normal quantile of the p-value, with the sign of `beta`
    beta: FloatArray
    se: FloatArray
    parts: FloatArray  # (groups, donors) of which a plain score is the product with the dosages


@dataclass(frozen=True)
class Window:
    scores: Scores
    dosages: FloatArray  # (variants, donors)
    distances: IntArray  # to the TSS
    given: Callable[[list[int]], Scores]  # the scores with some variants as covariates

    @cached_property
    def centred(self) -> FloatArray:
        return self.dosages - self.dosages.mean(axis=1, keepdims=True)

    @cached_property
    def squares(self) -> FloatArray:
        return np.maximum(np.vecdot(self.centred, self.centred), 1e-9)

    def plain(self, parts: FloatArray, others: list[int]) -> tuple[FloatArray, FloatArray]:
        """Return z with no guard or interval, from parts that are free of the variants `others`.

        Return also the share of each variant's variance that those leave.
        """
        centred, left = self.centred, np.ones(len(self.centred))
        if others:
            explained = centred @ np.linalg.qr(centred[others].T)[0]
            left = np.maximum(1 - np.vecdot(explained, explained) / self.squares, 1e-6)
        scaled = parts * np.sqrt(parts.shape[1] / np.vecdot(parts, parts))[:, None]
        return scaled.astype(centred.dtype) @ centred.T / np.sqrt(self.squares * left), left


@dataclass(frozen=True)
class Signal:
    """One signal, given the gene's others, in the groups that have its lead variant."""

    log_bf: float  # under the screen's prior
    tested: BoolArray  # (all groups,)
    noise: Noise
    errors: FloatArray  # the size of an effect that gives z = 1
    beta: FloatArray
    se: FloatArray
    # What the scan's test took from the lead's plain |z|, and whether that was all of it.
    withheld: FloatArray
    explained: BoolArray
    # Of some variants, with the lead first: z for the allele that goes with the lead's ALT
    # (groups, variants), and the ln of the prior weight that each stands for.
    variants: IntArray
    z: FloatArray
    log_weights: FloatArray

    @property
    def lead(self) -> int:
        return int(self.variants[0])


def find_signals(window: Window) -> list[Signal]:
    """Return the gene as one signal, however weak, and then any that it may be split into."""
    if (first := isolate(window, [])) is None:
        return []
    leads = _search(window, first) if first.log_bf > _NOTABLE else []
    while len(leads) > 1:
        each = [isolate(window, [other for other in leads if other != lead]) for lead in leads]
        evidence = [-np.inf if signal is None else signal.log_bf for signal in each]
        if min(evidence) > _FURTHER and len({s.lead for s in each if s}) == len(leads):
            return [first, *filter(None, each)]
        del leads[int(np.argmin(evidence))]
    return [first]


def log_priors(distances: IntArray, testable: BoolArray) -> FloatArray:
    """Return the ln of the summed test's weights (equation "Evidence")."""
    nearness = testable / (distances + NEAR_TSS)
    weights = (1 - FLAT_SHARE) * nearness / nearness.sum() + FLAT_SHARE * testable / testable.sum()
    return np.log(weights, out=np.full(len(weights), -np.inf), where=testable)


def _without(parts: FloatArray, dosages: FloatArray) -> FloatArray:
    """Take some variants (variants, donors) out of each group's parts, among its own donors."""
    used = parts != 0
    own = dosages[:, None] * used
    own -= own.sum(axis=2, keepdims=True) / used.sum(axis=1, keepdims=True) * used
    for index, variant in enumerate(own):
        variant /= np.maximum(np.linalg.norm(variant, axis=1, keepdims=True), 1e-6)
        parts = parts - np.vecdot(parts, variant)[:, None] * variant
        own[index + 1 :] -= np.vecdot(own[index + 1 :], variant)[..., None] * variant
    return parts


def isolate(window: Window, others: list[int], whole: bool = False) -> Signal | None:
    """Return the signal that is left given `others`, or None if no variant can be tested.

    With `whole`, it holds all that can, from the screen's likeliest down.
    """
    scores, dosages = window.given(others) if others else window.scores, window.dosages
    known = np.isfinite(scores.z)
    if not (tested := np.asarray(known.any(axis=1))).any():
        return None
    known, parts = known[tested], scores.parts[tested]
    z = np.where(known, scores.z[tested], 0)
    priors = log_priors(window.distances, np.asarray(known.any(axis=0)))
    plain, left = window.plain(parts, others)
    spreads = np.sqrt(window.squares * left)
    # `se` is widened where a test withholds evidence, so the noise is taken from `beta` itself.
    scales = np.sum(np.abs(scores.beta[tested]) * spreads, axis=1, where=known) + 1e-12
    scales /= np.sum(np.abs(plain), axis=1, where=known) + 1e-12
    noise = Noise.of(parts)
    screen = Screen(noise.alone(), scales)
    logs = screen.log_bfs(z) + priors
    lead, log_bf, excess = int(logs.argmax()), log_sum(logs), 0.0
    if log_bf > 0 or np.abs(z[:, lead]).max() > _CLEAR_Z:
        # A true effect would pass for noise that groups share. Taking a lead out of every gene,
        # though, would make that noise too small.
        noise = Noise.of(_without(parts, dosages[[lead]]))
        excess = screen.overstatement(z[:, lead], parts, dosages[lead])
    # The final prior may favour other variants than the screen's, so the sample is flatter.
    rest = np.where(np.arange(len(logs)) == lead, -np.inf, logs)
    kept, stand_for = np.array([lead]), np.ones(1)
    if whole:
        kept = np.argsort(-logs, kind="stable")[: np.isfinite(logs).sum()]
        stand_for = np.ones(len(kept))
    elif np.isfinite(rest.max()):
        more, counts = representatives(np.exp(0.8 * (rest - rest.max())), _VARIANTS_KEPT - 1)
        kept, stand_for = np.append(kept, more), np.append(stand_for, counts)
    linkage = window.centred[kept] @ window.centred[lead]
    linkage /= np.sqrt(window.squares[kept] * window.squares[lead])
    has = known[:, lead]
    tested[tested], own, parts = has, z[has, lead], parts[has]
    filled = np.where(known[has][:, kept], z[has][:, kept], np.outer(own, linkage))
    # A plain score cannot exceed √n, so a large effect's z is above it by this known factor.
    share = np.clip(own * own / np.count_nonzero(parts, axis=1), 1e-9, None)
    errors = scales[has] / spreads[lead] * np.sqrt(-np.expm1(-share) / share)
    return Signal(
        log_bf - excess,
        tested,
        noise.among(has),
        errors,
        scores.beta[tested, lead],
        scores.se[tested, lead],
        np.abs(plain[has, lead]) - np.abs(own),
        own == 0,
        kept,
        np.where(linkage < 0, -filled, filled),
        priors[kept] + np.log(stand_for) - excess,
    )


def _search(window: Window, first: Signal) -> list[int]:
    """Propose leads by forward selection, on plain scores that cost one product for all groups."""
    parts = window.scores.parts[first.tested]
    testable = np.asarray(np.isfinite(window.scores.z).any(axis=0))
    priors = log_priors(window.distances, testable)

    def best_given(others: list[int]) -> tuple[int, float]:
        free = _without(parts, window.dosages[others])
        z, left = window.plain(free, others)
        logs = Screen(Noise.of(free).alone(), first.errors).log_bfs(z) + priors
        logs[left < _LEAST_LEFT] = -1e9
        return int(logs.argmax()), log_sum(logs)

    leads = [first.lead]
    while len(leads) < MAX_SIGNALS and (found := best_given(leads))[1] > _FURTHER:
        leads.append(found[0])
        # An earlier lead may have been a blend of two signals, so each is chosen again.
        for index in range(len(leads)):
            leads[index] = best_given(leads[:index] + leads[index + 1 :])[0]
    return list(dict.fromkeys(leads))
