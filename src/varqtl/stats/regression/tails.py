"""P-values far out in the tail, where the t test errs most if a trait is skewed or has outliers."""

import numpy as np
from scipy import special

from varqtl.arrays import FloatArray, IntArray

_CLASSES = 24


def tail_log_pvalue(weights: FloatArray, residuals: FloatArray, log_pvalue: float) -> float:
    """Return ln of the two-sided p-value of Σ weights × residuals, were the residuals redrawn.

    The t test's ln p gives the score on the normal scale, and the saddlepoint approximation its
    tail under the residuals' own distribution. For normal residuals the two p-values agree.
    """
    values, counts = _classes(weights - weights.mean())
    standard = (residuals - residuals.mean()) / residuals.std()
    terms = np.outer(values / np.sqrt(counts @ values**2), standard)
    score = -float(special.ndtri_exp(log_pvalue - np.log(2)))
    if score < 2:
        return log_pvalue
    return float(np.logaddexp(_log_tail(terms, counts, score), _log_tail(-terms, counts, score)))


def _classes(weights: FloatArray) -> tuple[FloatArray, IntArray]:
    """Group like weights, so that the cost is linear in the donors. Return means and sizes."""
    classes = np.rint((weights - weights.min()) * (_CLASSES / np.ptp(weights))).astype(int)
    counts = np.bincount(classes)
    return np.bincount(classes, weights)[counts > 0] / counts[counts > 0], counts[counts > 0]


def _log_tail(terms: FloatArray, counts: IntArray, score: float) -> float:
    """Return ln P(sum ≥ score), for a sum of `counts[k]` draws from row k of `terms`."""
    largest = terms.max(axis=1)
    if score >= 0.999 * (counts @ largest):
        return -np.inf
    below = terms - largest[:, None]
    tilt, low, high = score, 0.0, np.inf
    for _ in range(60):
        odds = np.exp(tilt * below)
        totals, firsts = odds.sum(axis=1), np.einsum("ki,ki->k", odds, below)
        seconds = np.einsum("ki,ki,ki->k", odds, below, below)
        excess = counts @ (largest + firsts / totals) - score
        variance = max(counts @ (seconds / totals - (firsts / totals) ** 2), 1e-12)
        if abs(excess) < 1e-2 * np.sqrt(variance):
            break
        low, high = (low, tilt) if excess > 0 else (tilt, high)
        newton = tilt - excess / variance
        tilt = newton if low < newton < min(high, 4 * tilt) else min((low + high) / 2, 4 * tilt)
    cumulant = counts @ (tilt * largest + np.log(totals / terms.shape[1]))
    root = np.sqrt(2 * max(tilt * score - cumulant, 1e-12))
    return float(special.log_ndtr(-root - np.log(tilt * np.sqrt(variance) / root) / root))
