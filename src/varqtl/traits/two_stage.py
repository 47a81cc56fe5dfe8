"""The procedure of Sarkar et al. 2019: rank-normalised maximum-likelihood estimates."""

import numpy as np
from scipy import special, stats

from varqtl.arrays import FloatArray
from varqtl.model import fit_genes
from varqtl.traits.expression import Expression
from varqtl.traits.records import Records, pack


def from_fits(expression: Expression) -> Records:
    """Return the normal scores of the fitted mean, variance and φ. φ = 0 ties at the bottom."""
    fits = fit_genes(expression.design, *expression.counts, model=expression.model)
    estimates = {"mean": fits.mean, "variance": fits.variance, "dispersion": fits.phi}
    scores = {name: rank_normalise(values) for name, values in estimates.items()}
    return pack({"molecules": fits.n_molecules, **scores})


def rank_normalise(values: FloatArray) -> FloatArray:
    """Replace each row by the normal quantiles of its average ranks. NaN stays NaN."""
    missing = np.isnan(values)
    ranks = np.where(missing, np.nan, stats.rankdata(np.where(missing, np.inf, values), axis=1))
    return special.ndtri((ranks - 0.5) / np.sum(~missing, axis=1, keepdims=True))
