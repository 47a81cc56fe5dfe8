"""Find a gene's signals in all groups at once, and keep of each what the model needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varqtl.analyses.joint.stats.noise import CLEAR_Z, Noise, without
from varqtl.analyses.joint.stats.sampling import log_sum, representatives
from varqtl.analyses.joint.stats.screen import Screen
from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.distance_prior import FIXED_PRIOR, DistancePrior
from varqtl.stats.permutation.evidence import FLAT_SHARE

MAX_SIGNALS = 5
# The ln BF from which a gene is searched for further signals, and one is a candidate.
_NOTABLE, _FURTHER = np.log(2), -0.3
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
    branches: BoolArray  # (branches, groups) in which to look for signals
    faint: BoolArray  # (groups,) whether leakage could be much of the trait
    prior: DistancePrior = FIXED_PRIOR  # of a first signal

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
    withheld: FloatArray  # what the scan's test took from the lead's plain |z|
    faint: BoolArray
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


def log_priors(
    distances: IntArray, testable: BoolArray, prior: DistancePrior = FIXED_PRIOR
) -> FloatArray:
    """Return the ln of the summed test's weights."""
    nearness = testable * prior.nearness(distances)
    weights = (1 - FLAT_SHARE) * nearness / nearness.sum() + FLAT_SHARE * testable / testable.sum()
    return np.log(weights, out=np.full(len(weights), -np.inf), where=testable)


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
    priors = log_priors(
        window.distances, np.asarray(known.any(axis=0)), FIXED_PRIOR if others else window.prior
    )
    plain, left = window.plain(parts, others)
    spreads = np.sqrt(window.squares * left)
    # `se` is widened where a test withholds evidence, so the noise is taken from `beta` itself.
    scales = np.sum(np.abs(scores.beta[tested]) * spreads, axis=1, where=known) + 1e-12
    scales /= np.sum(np.abs(plain), axis=1, where=known) + 1e-12
    noise = Noise.of(parts)
    screen = Screen(noise.alone(), scales, window.branches[:, tested])
    logs = screen.log_bfs(z) + priors
    lead, log_bf, excess = int(logs.argmax()), log_sum(logs), 0.0
    if log_bf > 0 or np.abs(z[:, lead]).max() > CLEAR_Z:
        noise = Noise.of(without(parts, dosages[[lead]]))
        excess = screen.overstatement(z[:, lead], parts, dosages[lead])
    kept, log_counts = _sample(logs, whole)
    linkage = window.centred[kept] @ window.centred[lead]
    linkage /= np.sqrt(window.squares[kept] * window.squares[lead])
    has = known[:, lead]
    tested[tested], own = has, z[has, lead]
    # A plain score cannot exceed √n, so a large effect's z is above it by this known factor.
    share = np.clip(own * own / np.count_nonzero(parts[has], axis=1), 1e-9, None)
    return Signal(
        log_bf - excess,
        tested,
        noise.among(has),
        scales[has] / spreads[lead] * np.sqrt(-np.expm1(-share) / share),
        scores.beta[tested, lead],
        scores.se[tested, lead],
        np.abs(plain[has, lead]) - np.abs(own),
        window.faint[tested],
        kept,
        _aligned(scores.z[tested][:, kept], linkage),
        priors[kept] + log_counts - excess,
    )


def from_statistics(
    z: FloatArray,
    beta: FloatArray,
    se: FloatArray,
    plain_se: FloatArray,
    distances: IntArray,
    correlation: FloatArray,
    n_donors: int,
    faint: BoolArray,
) -> Signal:
    """Return a gene's one signal where there are no genotypes, from arrays as in `Scores`.

    `correlation` is that of the groups' noise, as `n_donors` gave it.
    """
    known = np.isfinite(z)
    tested = np.asarray(known.any(axis=1))
    priors = log_priors(distances, np.asarray(known.any(axis=0)))
    noise, filled = Noise(np.nan_to_num(correlation), 1 / n_donors), np.nan_to_num(z)
    errors, singles = np.nanmedian(plain_se[tested], axis=1), np.eye(tested.sum(), dtype=bool)
    screen = Screen(noise.among(tested).alone(), errors, singles)
    kept, log_counts = _sample(logs := screen.log_bfs(filled[tested]) + priors)
    own = np.s_[(tested := known[:, kept[0]]), kept[0]]
    # A variant's scores are about the lead's times their linkage.
    linkage = z[own] @ filled[tested][:, kept] / (z[own] ** 2 @ known[tested][:, kept] + 1e-12)
    return Signal(
        log_sum(logs),
        tested,
        noise.among(tested),
        plain_se[own],
        beta[own],
        se[own],
        np.abs(beta[own] / plain_se[own]) * (1 - plain_se[own] / se[own]),
        faint[tested],
        kept,
        _aligned(z[tested][:, kept], np.clip(linkage, -1, 1)),
        priors[kept] + log_counts,
    )


def _sample(logs: FloatArray, whole: bool = False) -> tuple[IntArray, FloatArray]:
    """Return the lead and some other variants, and the ln of how many each stands for."""
    if whole or np.isfinite(logs).sum() <= _VARIANTS_KEPT:
        kept = np.argsort(-logs, kind="stable")[: np.isfinite(logs).sum()]
        return kept, np.zeros(len(kept))
    rest = logs.copy()
    rest[lead := logs.argmax()] = -np.inf
    # The final prior may favour other variants than the screen's, so the sample is flatter.
    more, counts = representatives(np.exp(0.8 * (rest - rest.max())), _VARIANTS_KEPT - 1)
    return np.append(lead, more), np.append(0, np.log(counts))


def _aligned(z: FloatArray, linkage: FloatArray) -> FloatArray:
    """Sign z by its linkage with the first variant, which also predicts any that is missing."""
    filled = np.where(np.isnan(z), z[:, :1] * linkage, z)
    return np.where(linkage < 0, -filled, filled)


def _search(window: Window, first: Signal) -> list[int]:
    """Propose leads by forward selection, on plain scores that cost one product for all groups."""
    parts, branches = window.scores.parts[first.tested], window.branches[:, first.tested]
    testable = np.asarray(np.isfinite(window.scores.z).any(axis=0))
    priors = log_priors(window.distances, testable)

    def best_given(others: list[int]) -> tuple[int, float]:
        free = without(parts, window.dosages[others])
        z, left = window.plain(free, others)
        logs = Screen(Noise.of(free).alone(), first.errors, branches).log_bfs(z) + priors
        logs[left < _LEAST_LEFT] = -1e9
        return int(logs.argmax()), log_sum(logs)

    leads = [first.lead]
    while len(leads) < MAX_SIGNALS and (found := best_given(leads))[1] > _FURTHER:
        leads.append(found[0])
        # An earlier lead may have been a blend of two signals, so each is chosen again.
        for index in range(len(leads)):
            leads[index] = best_given(leads[:index] + leads[index + 1 :])[0]
    return list(dict.fromkeys(leads))
