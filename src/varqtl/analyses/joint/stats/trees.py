"""Trees of the groups, whose branches are the lineages in which an effect may act."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from varqtl.analyses.joint.stats.noise import Noise, usual_correlation
from varqtl.analyses.joint.stats.signals import Signal
from varqtl.arrays import BoolArray, FloatArray

_CLEAR = np.log(1000)


def lineages(signals: Sequence[Signal], usual: FloatArray) -> BoolArray:
    """Return the branches (branches, groups) of two trees, as either may be the better one.

    Donors who vary alike in two groups show their kinship with no QTL at all. Groups that share
    no donors show it only by their effects.
    """
    k = len(signals[0].tested)
    found = [np.eye(k, dtype=bool), np.ones((1, k), bool)]
    if k > 2:
        found += [branches_of(tree(each)) for each in (_by_donors(usual), _by_effects(signals))]
    return np.unique(np.concatenate(found), axis=0)


def donor_lineages(parts: Iterable[FloatArray], k: int) -> BoolArray:
    """Return the branches that genes' parts (groups, donors) show, before any signal is known."""
    known = [(each, own) for each in parts if (own := np.asarray(each.any(axis=1))).any()]
    if k <= 2 or not known:
        return np.eye(k, dtype=bool)
    usual = usual_correlation([Noise.of(a[own]) for a, own in known], [own for _, own in known])
    return branches_of(tree(_by_donors(usual)))


def tree(distances: FloatArray) -> FloatArray:
    """Return SciPy's linkage matrix. A pair of unknown distance is as far apart as any."""
    pairs = squareform(distances, checks=False)
    known = pairs[np.isfinite(pairs)]
    pairs = np.nan_to_num(pairs, nan=known.max(initial=0)) - known.min(initial=0)
    return hierarchy.linkage(pairs, "average")


def branches_of(linkage: FloatArray) -> BoolArray:
    branches = list(np.eye(len(linkage) + 1, dtype=bool))
    for left, right in linkage[:, :2].astype(int):
        branches.append(branches[left] | branches[right])
    return np.array(branches)


def _ratio(sums: FloatArray, weights: FloatArray) -> FloatArray:
    return np.divide(sums, weights, out=np.full(sums.shape, np.nan), where=weights > 0)


def _by_donors(usual: FloatArray) -> FloatArray:
    distances = -np.log(np.maximum(usual, 0.01))
    np.fill_diagonal(distances, np.nan)
    # Counting noise puts a small group further from all others, by one amount.
    own = _ratio(np.nansum(distances, axis=1), np.isfinite(distances).sum(axis=1, dtype=float))
    return distances - own - own[:, None]


def _by_effects(signals: Sequence[Signal]) -> FloatArray:
    """Return the mean squared difference of clear effects, over their size and less their noise."""
    k = len(signals[0].tested)
    sums, weights = np.zeros((2, k, k))
    for signal in signals:
        z, pairs = signal.z[:, 0], np.ix_(signal.tested, signal.tested)
        if signal.log_bf > _CLEAR and z.any():
            errors = signal.errors / np.average(np.abs(z) * signal.errors, weights=z**4)
            effects, covariance = z * errors, signal.noise.correlation * errors * errors[:, None]
            noise = covariance.diagonal() + covariance.diagonal()[:, None] - 2 * covariance
            weight = (0.5 + noise) ** -2
            sums[pairs] += weight * ((effects - effects[:, None]) ** 2 - noise)
            weights[pairs] += weight
    return _ratio(sums, weights)
