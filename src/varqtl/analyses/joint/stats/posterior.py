"""What a signal's scores and the prior say of each group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from varqtl.analyses.joint.stats.calls import LABEL_FROM
from varqtl.analyses.joint.stats.patterns import Likelihood
from varqtl.analyses.joint.stats.prior import Prior
from varqtl.analyses.joint.stats.signals import Signal
from varqtl.arrays import FloatArray

SHARING = ("all", "some", "one", "undecided")
# The prior odds of a further signal, in a gene that has one.
_FURTHER_ODDS = 0.25
# A gene is split only if the chance of being false is under this for each signal, and for one.
_DOUBTFUL, _SURE = 0.4, 0.05
# From this loss of |z| to the scan's own test, a group may have an effect that the test hides.
_WITHHELD = 1.0
# A faint group needs this |z| of its own. What is left of a leak would otherwise tip the prior,
# which is learned from groups that do express their genes.
_ON_ITS_OWN = 3.0
# A whole window is weighed under the masks that come within this ln ratio of the best, at its
# likeliest variants.
_FAR_BEHIND, _LIKELIEST = 7.0, 30


@dataclass(frozen=True)
class Posterior:
    """Of one signal. The arrays are by tested group, and are for the lead variant's ALT allele."""

    signal: Signal
    log_bf: float
    error: float  # the chance that there is no such signal
    # The same, or that its effects are next to nothing. Half of those show the wrong sign.
    doubt: float
    beta: FloatArray
    sd: FloatArray
    lfsr: FloatArray
    absence: FloatArray  # the chance that the signal is real and leaves the group alone
    sharing: str


def interpret(signals: Sequence[Signal], prior: Prior) -> tuple[float, list[Posterior]]:
    """Take what `find_signals` gave. Return the gene's error rate, and its signals by strength."""
    whole = posterior(signals[0], prior, odds := prior.share / (1 - prior.share))
    # The strongest part of a split must overcome the same odds as any gene's first signal.
    ranked = sorted(signals[1:], key=lambda signal: -signal.log_bf)
    split = [posterior(s, prior, _FURTHER_ODDS if i else odds) for i, s in enumerate(ranked)]
    kept = sorted((each for each in split if each.error < _DOUBTFUL), key=lambda e: -e.log_bf)
    found = kept if len(kept) > 1 and split[0].error < _SURE else [whole]
    return min(each.doubt for each in [whole, *found]), found


def posterior(signal: Signal, prior: Prior, odds: float) -> Posterior:
    """Take the prior `odds` that the signal is real."""
    likelihood = Likelihood(signal, prior.patterns)
    (factors, top), masks = likelihood.factors, likelihood.masks
    weights = factors * np.outer(prior.classes @ likelihood.classes, prior.shapes)[..., None]
    total = weights.sum()
    weights /= total
    by_mask, sizes = weights.sum(axis=(1, 2)), masks.sum(axis=1)
    log_odds = np.log(odds * total) + top
    error = special.expit(-log_odds) + special.expit(log_odds) * by_mask[sizes == 0].sum()
    # Small chances are summed by themselves, so that strong signals can still be ranked.
    off = np.minimum(special.expit(-log_odds) + special.expit(log_odds) * by_mask @ ~masks, 1)
    mean, square, positive = likelihood.moments(weights * (1 - error)) * (on := 1 - off)
    lfsr = off + np.minimum(positive, on - positive).round(12).clip(0)
    # Other groups lend nothing to one whose whole estimate could be foreign RNA.
    told = ~signal.faint | (np.abs(signal.z[:, 0]) >= _ON_ITS_OWN)
    lfsr[~told | (signal.z[:, 0] == 0)] = 1
    hidden, sizes = (signal.withheld > _WITHHELD) & (on < LABEL_FROM), masks[:, told].sum(axis=1)
    kinds = sizes == told.sum(), (sizes > 1) & (sizes < told.sum()), sizes == 1
    chances = [by_mask[kind].sum() for kind in kinds]
    sure = (1 - error) * max(chances) >= LABEL_FROM and told.sum() > 1 and not hidden[told].any()
    unit = prior.patterns.unit
    return Posterior(
        signal,
        float(np.log(total) + top),
        float(error),
        float(np.minimum(2 * lfsr - off, 1).min()),
        unit * mean,
        unit * np.sqrt(np.maximum(square - mean**2, 0)),
        lfsr,
        np.where(hidden | ~told, 0, np.maximum(off - error, 0)),
        SHARING[int(np.argmax(chances)) if sure else -1],
    )


def variant_log_bfs(signal: Signal, prior: Prior) -> FloatArray:
    """Return the ln BF of each of a signal's variants, under the masks that hold its posterior."""
    likelihood = Likelihood(signal, prior.patterns)
    masks, chances = likelihood.masks, prior.classes @ likelihood.classes
    real = masks.any(axis=1)
    masks, priors = masks[real], np.log(np.outer(chances[real], prior.shapes))[..., None]
    likeliest = likelihood.log_bfs(masks, _LIKELIEST) + priors + signal.log_weights[:_LIKELIEST]
    support = likeliest.max(axis=(1, 2))
    kept = support > support.max() - _FAR_BEHIND
    logs = (likelihood.log_bfs(masks[kept]) + priors[kept]).reshape(-1, len(signal.variants))
    tops = logs.max(axis=0)
    return tops + np.log(np.exp(np.maximum(logs - tops, -50)).sum(axis=0))
