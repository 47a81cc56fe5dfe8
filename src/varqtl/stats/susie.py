"""The sum of single effects (Wang et al. 2020, JRSS B 82:1273), on regressors of unit length.

With equal lengths, one effect's model needs only each variant's z² and one number, the share
u = V / (V + σ²) of a score that the prior variance V accounts for:

    ln BF = (ln(1 − u) + u z²) / 2
"""

import math
from dataclasses import dataclass

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.stats.permutation.scan import MAX_SIGNALS

COVERAGE = 0.95
# A set is dropped if two of its variants have a smaller correlation than this.
MIN_PURITY = 0.5
# The share of the trait's variance at which susieR's search first tries a sizeable effect.
_PROBE = 0.112
_MAX_ROUNDS = 100
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class CredibleSet:
    """The variants of one signal, likeliest first, and that signal's evidence at all variants."""

    members: IntArray
    purity: float
    effect: int  # its row in the fit


@dataclass(frozen=True)
class SingleEffects:
    """Per effect that the data support, and per variant: its probability, and ln BF."""

    probabilities: FloatArray
    log_bfs: FloatArray
    converged: bool

    def pips(self, without: list[int] | None = None) -> FloatArray:
        """Return each variant's probability of having any of the effects, bar those `without`."""
        return 1 - np.prod(1 - np.delete(self.probabilities, without or [], axis=0), axis=0)


def fit_single_effects(
    units: FloatArray, patterns: IntArray, residuals: FloatArray, n: int
) -> SingleEffects:
    """Fit a trait's residuals, where variant j has the regressor `units[patterns[j]]`.

    `n` is the number of donors less the covariates, with the intercept not counted.
    """
    prior = np.bincount(patterns, minlength=len(units)) / len(patterns)
    n_effects = min(MAX_SIGNALS, len(patterns))
    # Single precision halves the memory traffic, which is what a large window costs.
    units = units.astype(np.float32)
    left = residuals * math.sqrt((n - 1) / (residuals @ residuals))
    fitted = np.zeros((n_effects, len(left)))
    squares = np.zeros((n_effects, len(units)))
    shares = np.zeros(n_effects)
    noise, bound, converged = 1.0, -math.inf, False
    for _ in range(_MAX_ROUNDS):
        divergence, spread, idle = 0.0, 0.0, False
        for effect in range(n_effects):
            # An absent effect would see the same residuals as the absent one before it.
            if idle and not shares[effect]:
                continue
            left += fitted[effect]
            scores = (units @ left.astype(np.float32)).astype(float)
            squares[effect] = scores * scores / noise
            probe = 1 - 1 / (1 + _PROBE * (n - 1) / noise)
            share, log_bf, weights = _best_share(squares[effect], prior, probe, shares[effect])
            shares[effect], idle = share, not share
            means = weights * scores * share
            fitted[effect] = means.astype(np.float32) @ units if share else 0
            left -= fitted[effect]
            explained = float(means @ scores)
            second_moment = share * (explained + noise)
            divergence += (explained - second_moment / 2) / noise - log_bf
            spread += second_moment - float(fitted[effect] @ fitted[effect])
        expected = float(left @ left) + spread
        previous, bound = bound, -(n * math.log(noise) + expected / noise) / 2 - divergence
        if converged := bound - previous < _TOLERANCE:
            break
        noise = max(expected / n, 1e-4)
    found = shares[shares > 0, None]
    log_bfs = ((np.log1p(-found) + found * squares[shares > 0]) / 2)[:, patterns]
    odds = np.exp(log_bfs - log_bfs.max(axis=1, keepdims=True))
    return SingleEffects(odds / odds.sum(axis=1, keepdims=True), log_bfs, converged)


def _best_share(
    squares: FloatArray, prior: FloatArray, probe: float, previous: float
) -> tuple[float, float, FloatArray]:
    """Return the share u at a peak of the likelihood, its ln BF, and the variants' probabilities.

    There can be two peaks: a low one from many small z², and one from the largest. As in susieR,
    the second counts only if the share `probe` beats no effect, or an earlier round found it.
    """
    top = float(squares.max())
    below = squares - top
    powers = np.array([prior, prior * below, prior * below * below])

    def at(share: float) -> tuple[float, float, FloatArray]:
        odds = np.exp(below * (share / 2)) * prior
        total = float(odds.sum())
        return share, (math.log1p(-share) + share * top) / 2 + math.log(total), odds / total

    share = probe if at(probe)[1] > 0 else 0.0
    for _ in range(50):
        # At a peak, 1 / (1 − u) is the posterior mean of z². Newton's method speeds that iteration.
        total, first, second = (powers @ np.exp(below * (share / 2))).tolist()
        mean, variance = max(top + first / total, 1e-9), second / total - (first / total) ** 2
        step = (1 - 1 / mean - share) / max(1 - variance / (2 * mean * mean), 0.2)
        share, last = max(min(share + step, 1 - 1 / max(top, 1)), 0.0), share
        if abs(share - last) < 1e-4 * (1 - share):
            break
    peaks = [at(found) for found in (share, previous) if found]
    return max([(0.0, 0.0, prior), *peaks], key=lambda peak: peak[1])


def credible_sets(fit: SingleEffects, units: FloatArray, patterns: IntArray) -> list[CredibleSet]:
    """Return the distinct, pure sets of a fit, strongest first."""
    sets: dict[frozenset[int], CredibleSet] = {}
    for effect in np.argsort(-fit.log_bfs.max(axis=1), kind="stable"):
        probabilities = fit.probabilities[effect]
        order = np.argsort(-probabilities, kind="stable")
        last = order[np.searchsorted(np.cumsum(probabilities[order]), COVERAGE)]
        # Variants that the data cannot tell apart are all in, or all out.
        members = order[probabilities[order] >= probabilities[last] * (1 - 1e-4)]
        if (purity := _purity(units, patterns[members])) >= MIN_PURITY:
            sets.setdefault(frozenset(members.tolist()), CredibleSet(members, purity, int(effect)))
    return list(sets.values())


def _purity(units: FloatArray, rows: IntArray) -> float:
    """Return the smallest correlation among some rows, or any that is under the limit."""
    # A diffuse set holds most of the window, and a few of its variants are enough to show it.
    for some in (units[rows[:: len(rows) // 16 + 1]], None):
        some = units[np.unique(rows)] if some is None else some
        if (purity := float(np.abs(some @ some.T).min())) < MIN_PURITY:
            break
    return min(purity, 1.0)
