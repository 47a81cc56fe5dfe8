"""How well hits replicate. Errors are by a jackknife over genes, as a gene's groups are alike."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray

FEWEST_GENES = 10  # for π₁ and r_b


class Estimate(NamedTuple):
    value: float = np.nan
    se: float = np.nan


def _jackknife(
    terms: FloatArray, genes: IntArray, of_sums: Callable[[FloatArray], FloatArray]
) -> Estimate:
    """Take a function of the sums of some terms (terms, hits)."""
    codes = np.unique(genes, return_inverse=True)[1]
    own = np.array([np.bincount(codes, each) for each in terms])
    totals = own.sum(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        whole, without = of_sums(totals), of_sums(totals - own)
        return Estimate(float(whole[0]), float(np.sqrt((len(without) - 1) * without.var())))


def share(marked: BoolArray, genes: IntArray) -> Estimate:
    if not (n := len(marked)):
        return Estimate()
    found = _jackknife(np.array([marked, np.ones(n)]), genes, lambda sums: sums[0] / sums[1])
    # Where all agree, the jackknife sees no error at all.
    smoothed = (marked.sum() + 0.5) / (n + 1)
    return Estimate(found.value, float(np.fmax(found.se, np.sqrt(smoothed * (1 - smoothed) / n))))


def pi1(pvalues: FloatArray, genes: IntArray) -> Estimate:
    """Return the share of true effects, from the p-values above a half (Storey 2002)."""
    if len(set(genes)) < FEWEST_GENES:
        return Estimate()
    large = share(pvalues > 0.5, genes)
    return Estimate(max(1 - 2 * large.value, 0), 2 * large.se)


def effect_correlation(beta: FloatArray, se: FloatArray, genes: IntArray) -> Estimate:
    """Return r_b (Qi et al. 2018) from two independent studies' estimates (2, hits).

    The moments are about 0, so that it does not matter which allele is counted.
    """
    known = np.isfinite(beta + se).all(axis=0)
    beta, se, genes = beta[:, known], se[:, known], genes[known]
    if len(set(genes)) < FEWEST_GENES:
        return Estimate()
    # A few very uncertain estimates would otherwise drown the rest.
    typical = np.quantile(beta**2, 0.75, axis=1, keepdims=True) + np.finfo(float).tiny
    weights = 1 / (1 + (se**2 / typical).sum(axis=0)) ** 2
    terms = np.array([beta.prod(axis=0), *(beta**2 - se**2)]) * weights
    found = _jackknife(terms, genes, lambda sums: sums[0] / np.sqrt(sums[1:]).prod(axis=0))
    if not np.isfinite(found.se):  # The effects do not stand above their noise.
        return Estimate()
    return Estimate(float(np.clip(found.value, -1, 1)), found.se)
