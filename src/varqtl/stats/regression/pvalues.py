"""Nominal p-values, gene-level p-values from permutations, and q-values."""

import numpy as np
from scipy import special

from varqtl.arrays import FloatArray

# P-values stop here, so that none is ever 0. Their logarithms go on.
ADAPTIVE_FROM = 200  # tests
SMALLEST = float(np.finfo(float).tiny)
# A permutation reaches the observed r² at this share of it, as it is in single precision.
AS_LARGE = 1 - 1e-5
# Within these, the series for the t distribution has 10 right digits.
_SERIES_UP_TO, _SERIES_FROM_DOF = 8, 40
_FEWEST_IN_TAIL = 100
_SPACING = 1e-3
_STENCIL = np.exp(_SPACING * np.mgrid[-1:2, -1:2])
_FEWEST_IN_PARETO = 25
_PARETO_RATES = np.exp(np.linspace(-5, 3, 25))[:, None]
# Permutations say nothing of a p-value this many times beyond them, so there the index is 1.
_PARETO_REACH = 1e6
# Among this many best permutations, real linkage gives a heavier tail than the fit, so their
# count is a floor.
_FAR_TAIL = 5
# The gamma prior of a Pareto tail's index, as shape and rate. A sum of Bayes factors has an index
# near 1. The guard lightens the tail by an amount that only the permutations can tell.
_INDEX_PRIOR, _GUARDED_INDEX_PRIOR = (15, 14), (2, 1.5)


def nominal_pvalues(r2: FloatArray, dof: FloatArray | float) -> FloatArray:
    """Return the two-sided t test's p-values for squared correlations."""
    # Hill's (1970) series turns t into a normal deviate, in a sixth of SciPy's time.
    y, b = (0.5 - dof) * np.log1p(-r2), 48 * (dof - 0.5) ** 2
    terms = y + 3 - (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + b)
    pvalues: FloatArray = special.erfc((1 + terms / b) * np.sqrt(y / 2))
    if (exact := (y > _SERIES_UP_TO) | (dof < _SERIES_FROM_DOF)).any():
        r2, dof = (np.broadcast_to(each, exact.shape)[exact] for each in (r2, dof))
        pvalues[exact] = 2 * special.stdtr(dof, -np.sqrt(r2 / (1 - r2) * dof))
    return np.maximum(pvalues, SMALLEST)


def neg_log_pvalues(pvalues: FloatArray, r2: FloatArray, dof: FloatArray | float) -> FloatArray:
    """Return −log10 p, also where p itself is too small for a float."""
    result = 0.0 - np.log10(pvalues)
    far = pvalues < 1e-300
    if far.any():
        # p = I_x(a, 1/2) with x = 1 − r². This far out, two terms of its expansion give 6 digits.
        a, x = np.broadcast_to(dof, far.shape)[far] / 2, 1 - r2[far]
        leading = a * np.log(x) - np.log1p(-x) / 2 - np.log(a) - special.betaln(a, 0.5)
        result[far] = -(leading + np.log1p(-x / (2 * (a + 1) * (1 - x)))) / np.log(10)
    return result


def fit_beta(sample: FloatArray) -> tuple[float, float] | None:
    """Return the maximum-likelihood shapes of a beta distribution; None if the sample is flat."""
    sample = np.clip(sample, SMALLEST, 1 - 1e-12)
    mean, variance = float(sample.mean()), float(sample.var())
    if variance <= 1e-8 * mean**2:
        return None
    size = max(mean * (1 - mean) / variance - 1, 1e-3)
    a, b = mean * size, (1 - mean) * size
    log_p, log_q = float(np.log(sample).mean()), float(np.log1p(-sample).mean())
    for _ in range(100):
        shapes = np.array([a, b, a + b])
        psi_a, psi_b, psi_sum = special.digamma(shapes).tolist()
        tri_a, tri_b, tri_sum = special.zeta(2, shapes).tolist()
        score_a, score_b = log_p - psi_a + psi_sum, log_q - psi_b + psi_sum
        determinant = tri_a * tri_b - tri_sum * (tri_a + tri_b)
        step_a = ((tri_b - tri_sum) * score_a + tri_sum * score_b) / determinant
        step_b = (tri_sum * score_a + (tri_a - tri_sum) * score_b) / determinant
        a, b = max(a + step_a, a / 4), max(b + step_b, b / 4)
        if abs(step_a) < 1e-6 * a and abs(step_b) < 1e-6 * b:
            break
    return a, b


def fit_beta_tail(
    sample: FloatArray, n_tail: int, start: tuple[float, float]
) -> tuple[float, float]:
    """Return the shapes that best fit the `n_tail` smallest values, with the rest only counted.

    Where the tail has no clear optimum, as when its values tie, `start` is returned.
    """
    tail = np.partition(sample, n_tail - 1)[:n_tail].clip(max=1 - 1e-12)
    log_p, log_q, shapes = np.log(tail).sum(), np.log1p(-tail).sum(), np.array(start)
    # Newton's method on the logs of the shapes. The incomplete beta function has no handy
    # derivatives in them, so all come from differences.
    for _ in range(20):
        a, b = shapes[:, None, None] * _STENCIL
        beyond = np.maximum(1 - special.betainc(a, b, tail[-1]), SMALLEST)
        f = a * log_p + b * log_q - n_tail * special.betaln(a, b)
        f += (len(sample) - n_tail) * np.log(beyond)
        by_a, by_b = (f[2, 1] - f[0, 1]) / 2, (f[1, 2] - f[1, 0]) / 2
        aa, bb = 2 * f[1, 1] - f[2, 1] - f[0, 1], 2 * f[1, 1] - f[1, 2] - f[1, 0]
        ab = (f[2, 0] + f[0, 2] - f[2, 2] - f[0, 0]) / 4
        # Without the gradient's part this is the curvature in the shapes, which stays concave.
        aa, bb = aa + _SPACING * by_a, bb + _SPACING * by_b
        if not aa * bb > ab * ab:
            break
        step = np.array([bb * by_a - ab * by_b, aa * by_b - ab * by_a])
        step *= _SPACING / (aa * bb - ab * ab)
        shapes *= np.clip(1 + step, 0.25, 4)
        if np.abs(step).max() < 1e-4:
            return float(shapes[0]), float(shapes[1])
    return start


def best_pvalues(observed: float, permuted: FloatArray, dof: float) -> tuple[float, float]:
    """Return `p_perm` and `p_beta` of a gene's best r², given the best of each permutation."""
    as_large = int(np.count_nonzero(permuted >= observed * AS_LARGE))
    p_perm = (as_large + 1) / (len(permuted) + 1)
    sample = nominal_pvalues(permuted, dof)
    if (shapes := fit_beta(sample)) is None:
        return p_perm, p_perm
    # The best of many linked variants is not quite beta, and a fit to all the permutations would
    # misjudge the small p-values, which are those that matter.
    if as_large < (n_tail := max(len(sample) // 4, _FEWEST_IN_TAIL)) < len(sample):
        shapes = fit_beta_tail(sample, n_tail, shapes)
    p_beta = special.betainc(*shapes, nominal_pvalues(np.array([observed]), dof)[0])
    # A beta distribution fits badly when the statistic takes few values. It may then not claim
    # what the permutations themselves rule out.
    return p_perm, max(float(p_beta), lower_bound(as_large, len(permuted)), SMALLEST)


def summed_pvalues(
    observed: float, permuted: FloatArray, dof: float, guarded: bool
) -> tuple[float, float]:
    """Return `p_perm` and `p_beta` of a gene's summed evidence, given that of each permutation."""
    ranked, n = np.sort(permuted), len(permuted)
    as_large = n - int(ranked.searchsorted(observed * AS_LARGE))
    p_perm = (as_large + 1) / (n + 1)
    if as_large == n:
        return p_perm, p_perm
    ranked, n_tail = ranked[::-1], max(n // 10, min(_FEWEST_IN_PARETO, n // 2))
    if as_large >= max(n_tail, 1):
        # The permutations are dense here, so the gene is only placed between its neighbours.
        above, below = ranked[as_large - 1 : as_large + 1].tolist()
        return p_perm, (as_large + max(above - observed, 0) / (above - below)) / (n + 1)
    odds = 1 / nominal_pvalues(np.append(ranked[: n_tail + 1], observed), dof)
    excesses = odds / odds[n_tail] - 1
    if excesses[n_tail // 2] < 1e-3:  # The tail is tied.
        return p_perm, p_perm
    prior = _GUARDED_INDEX_PRIOR if guarded else _INDEX_PRIOR
    excess = max(float(excesses[-1]), 0)
    beyond = pareto_survival(min(excess, _PARETO_REACH), excesses[:n_tail], *prior)
    beyond /= max(excess / _PARETO_REACH, 1)
    seen = max(min(as_large, _FAR_TAIL) - 0.5, 0) / (n + 1)
    return p_perm, max(beyond * (n_tail + 1) / (n + 1), seen, lower_bound(as_large, n), SMALLEST)


def pareto_survival(value: float, sample: FloatArray, shape: float, rate: float) -> float:
    """Return the chance that one more draw exceeds `value`, where P(Y > y) = (1 + θ y) ** −a.

    The chance is averaged over what the sorted `sample` leaves open of θ and a, since their best
    values alone would make small chances too small. The index a has a gamma prior.
    """
    thetas = _PARETO_RATES / sample[len(sample) // 2]
    logs = np.log1p(thetas * sample).sum(axis=1, keepdims=True)
    shape, rates = shape + len(sample), rate + logs
    support = len(sample) * np.log(thetas) - logs - shape * np.log(rates)
    weights = np.exp(support - support.max())
    return float(np.vdot(weights, (1 + np.log1p(thetas * value) / rates) ** -shape) / weights.sum())


def lower_bound(successes: int, trials: int) -> float:
    """Return the 99.9% Clopper-Pearson lower bound of a proportion."""
    return float(special.betaincinv(successes, trials - successes + 1, 1e-3)) if successes else 0.0


def qvalues(pvalues: FloatArray) -> FloatArray:
    """Return Benjamini-Hochberg q-values. NaN stays NaN, and does not count as a test."""
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    scaled = pvalues[order] * len(order) / np.arange(1, len(order) + 1)
    result = np.full(len(pvalues), np.nan)
    result[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return result


def adaptive_qvalues(pvalues: FloatArray) -> FloatArray:
    """Return Storey's q-values, which allow for the share of tests that have no effect.

    Too few tests cannot show that share. No q-value is below its p-value.
    """
    n = np.count_nonzero(~np.isnan(pvalues))
    nulls = (1 + np.count_nonzero(pvalues > 0.5)) / (n / 2) if n >= ADAPTIVE_FROM else 1
    return np.maximum(min(nulls, 1) * qvalues(pvalues), pvalues)
