"""The methods for comparison: sample moments, and the procedure of Sarkar et al. 2019.

`counts` takes the sample mean, variance and variance / mean² of the raw counts, and `log-counts`
the same of ln(count + 1). `two-stage` takes the fitted mean, variance and φ, each rank-normalised
within the gene, with φ = 0 tied at the lowest rank. The paper instead normalises mean and variance
within each donor, and removes 10, 2 and 0 components.
"""

import numpy as np
from scipy import special, stats

from varqtl.arrays import FloatArray, IntArray
from varqtl.stats.model import fit_genes
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.records import Records, pack


def from_counts(expression: Expression) -> Records:
    return _sample_moments(expression, expression.counts.counts.astype(float))


def from_log_counts(expression: Expression) -> Records:
    return _sample_moments(expression, np.log1p(expression.counts.counts))


def _sample_moments(expression: Expression, values: FloatArray) -> Records:
    """Return each unit's mean, variance and variance / mean², given the values that are not 0."""
    counts, offsets, usable = expression.counts, expression.offsets, expression.usable
    shape = (counts.n_genes, len(usable))
    genes = np.repeat(np.arange(counts.n_genes), np.diff(counts.indptr))
    slots = genes * len(usable) + np.searchsorted(offsets, counts.cells, side="right") - 1

    def total(entries: FloatArray | IntArray) -> FloatArray:
        return np.bincount(slots, entries, minlength=shape[0] * shape[1]).reshape(shape) * 1.0

    n_cells = np.where(usable, np.diff(offsets), np.nan)
    mean = total(values) / n_cells
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = (total(values**2) - n_cells * mean**2) / (n_cells - 1)
        variance[~np.isfinite(variance)] = np.nan
        dispersion = variance / mean**2
    molecules = total(counts.counts)
    return pack(
        {"molecules": molecules, "mean": mean, "variance": variance, "dispersion": dispersion}
    )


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
