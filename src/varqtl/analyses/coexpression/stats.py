"""The test of a pair, the screen that picks the pairs to test, and the false discovery rates."""

from dataclasses import replace

import numpy as np
from scipy import special

from varqtl.analyses.coexpression.covariance import Anchor, Profiles
from varqtl.analyses.coexpression.foreign import curves_of
from varqtl.analyses.coexpression.spec import PAIR
from varqtl.analyses.coexpression.summed import Evidence
from varqtl.arrays import FloatArray, IntArray
from varqtl.stats.regression.prepared import Adjustment, PreparedTrait, regress_traits
from varqtl.stats.regression.pvalues import qvalues
from varqtl.stats.traits.records import Records

_LEAST_THRESHOLD = 1e-3
# The screen lacks τ², factors and kinship, so its z may be this far below that of the test.
_MARGIN = 0.8


def threshold_for(n_partners: int) -> float:
    """Return the p-value to keep. Among few partners, a larger one can still be a hit."""
    return max(_LEAST_THRESHOLD, 1 / max(n_partners, 1))


def prepare_pairs(records: Records, adjustment: Adjustment) -> list[PreparedTrait | str]:
    """Fit the null models. Either gene's mean can bring foreign RNA in, so it always counts."""
    found = regress_traits(records, PAIR, adjustment)
    for index, each in enumerate(found):
        if not isinstance(each, str) and (interval := each.null.interval):
            null = replace(each.null, interval=replace(interval, is_open=True))
            found[index] = replace(each, null=null)
    return found


def screen(
    anchor: Anchor, partners: Profiles, values: FloatArray, evidence: Evidence, threshold: float
) -> IntArray:
    """Add some partners to a gene's evidence, and return those that may be under the threshold."""
    averages, bounds = anchor.averages(partners, values), np.zeros(len(values))
    if anchor.sources and partners.sources:
        sizes = curves_of(anchor.sources, partners.sources, averages)
        terms = _terms(anchor.sources.inverses[0], partners.sources.inverses, partners, evidence)
        bounds = np.abs((sizes * terms).sum(axis=1)).max(axis=0)
    z = evidence.add((values - averages[:, None]) * partners.precisions, bounds)
    return np.flatnonzero(np.abs(z) > -special.ndtri(threshold / 2) - _MARGIN)


def _terms(
    own: FloatArray, theirs: FloatArray, partners: Profiles, evidence: Evidence
) -> FloatArray:
    """Return the scores (3, partners) that the terms of the foreign courses would have."""
    x, weights = evidence.x * evidence.roots, evidence.roots**2
    columns = np.array([x, x * own, weights, weights * own])
    plain, scaled = columns @ partners.precisions.T, columns @ (partners.precisions * theirs).T
    scores, sums = (np.array([plain[k + 1], scaled[k], scaled[k + 1]]) for k in (0, 2))
    return scores - plain[0] * sums / np.maximum(plain[2], 1e-30)


def among_partners(pvalues: FloatArray, n_partners: int) -> FloatArray:
    """Return the q-values of a gene's best partners. The smallest is Simes' p-value of the gene."""
    return np.minimum(qvalues(pvalues) * n_partners / max(len(pvalues), 1), 1)


def gene_pvalues(best: FloatArray, summed: FloatArray) -> FloatArray:
    return np.where(np.isnan(summed), best, np.minimum(2 * np.minimum(best, summed), 1))


def nested_qvalues(
    of_partners: FloatArray, of_their_genes: FloatArray, of_genes: FloatArray
) -> FloatArray:
    """Return the least rate at which a gene is a hit, and then a partner of it.

    With R of m genes found at a rate α, their partners are taken at α R / m (Benjamini and
    Bogomolov 2014). `of_partners` are the q-values within each gene.
    """
    rates = np.append(np.sort(of_genes), np.inf)
    shares = rates.searchsorted(rates, "right").clip(max=len(of_genes)) / len(of_genes)
    # The first rate of a gene that suffices, or a lower one at which fewer genes are found.
    first = (rates * shares).searchsorted(of_partners)
    between = np.where(first > 0, of_partners / shares[first - 1], np.inf)
    return np.minimum(np.maximum(np.minimum(rates[first], between), of_their_genes), 1)
