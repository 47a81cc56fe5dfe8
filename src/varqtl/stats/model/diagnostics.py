"""Tests of each fit: goodness of fit, and whether the point mass at zero is needed."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from varqtl import interrupts
from varqtl.arrays import FloatArray, IntArray
from varqtl.stats.model.counts import split_counts
from varqtl.stats.model.design import Design
from varqtl.stats.model.fit import BOUNDARY, CONVERGED, Fits
from varqtl.stats.model.newton import TOLERANCE
from varqtl.stats.model.separate import fit_separately

# Below this phi the Poisson distribution is closer to the truth than the beta function's result.
_POISSON_BELOW = 1e-12
_EXACT_TAIL_BELOW = 0.01


def _nb_cdf(y: IntArray, m: FloatArray, phi: FloatArray) -> FloatArray:
    cdf = np.empty(len(y))
    poisson = phi < _POISSON_BELOW
    cdf[poisson] = special.pdtr(y[poisson], m[poisson])
    y, m, phi = y[~poisson], m[~poisson], phi[~poisson]
    cdf[~poisson] = 1.0 - special.betainc(y + 1.0, 1.0 / phi, m * phi / (1.0 + m * phi))
    return cdf


def randomised_quantiles(
    cells: IntArray,
    counts: IntArray,
    m: FloatArray,
    phi: FloatArray,
    pi: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Return "Randomised quantile" for every cell; m = s mu, phi and pi are given per cell."""
    uniform = rng.random(len(m))
    small = np.maximum(phi, _POISSON_BELOW)
    quantiles = uniform * (pi + (1.0 - pi) * np.exp(-np.log1p(m * small) / small))
    below = _nb_cdf(counts - 1, m[cells], phi[cells])
    within = below + uniform[cells] * (_nb_cdf(counts, m[cells], phi[cells]) - below)
    quantiles[cells] = pi[cells] + (1.0 - pi[cells]) * within
    return quantiles


def uniformity_pvalues(quantiles: FloatArray, offsets: IntArray) -> FloatArray:
    """Return the two-sided Kolmogorov-Smirnov p-value of each donor's quantiles."""
    n = np.diff(offsets)
    # Donors are moved apart, so that one sort orders the cells within each of them.
    shift = np.repeat(2.0 * np.arange(len(n)), n)
    ordered = np.sort(quantiles + shift) - shift
    rank = np.arange(len(ordered)) - np.repeat(offsets[:-1], n)
    spacing = np.repeat(1.0 / n, n)
    gap = ordered - rank * spacing
    distance = np.maximum.reduceat(np.maximum(gap, spacing - gap), offsets[:-1])
    # The limiting distribution, with two corrections for finite n. The exact one is far slower,
    # and is only needed in the tail, where it is twice the one-sided probability.
    scaled = distance * np.sqrt(n)
    pvalues = special.kolmogorov(scaled + 1.0 / (6.0 * np.sqrt(n)) + (scaled - 1.0) / (4.0 * n))
    tail = pvalues < _EXACT_TAIL_BELOW
    pvalues[tail] = 2.0 * special.smirnov(n[tail], np.minimum(distance[tail], 1.0))
    return pvalues


def _nb_loglik(design: Design, beta: FloatArray, cells: IntArray, counts: IntArray) -> FloatArray:
    """Return each donor's greatest log likelihood with pi = 0 and the given effects."""
    sparse = split_counts(design.offsets, design.fitted, np.array([0, len(cells)]), cells, counts)
    factors = design.factors(beta)[None] if design.identified.any() else None
    fits = fit_separately(design.exact.strata, sparse, False, factors)[0]
    return np.where(fits["gain"] <= TOLERANCE, fits["loglik"], np.nan)


def check_fits(
    design: Design,
    indptr: IntArray,
    cells: IntArray,
    counts: IntArray,
    fits: Fits,
    rngs: Sequence[np.random.Generator],
) -> dict[str, FloatArray]:
    """Return "gof_pvalue" and "zero_inflation_pvalue", each (genes, donors).

    The counts are those that gave `fits`, and `rngs` has one generator for each gene. Fits that
    found no optimum get NaN, as does the zero-inflation test of an NB fit.
    """
    usable = np.isin(fits.status, (CONVERGED, BOUNDARY))
    gof, inflation = np.full((2, *usable.shape), np.nan)
    n_cells = np.diff(design.offsets)
    for gene, rng in zip(range(len(usable)), rngs, strict=True):
        interrupts.check()
        entries = slice(indptr[gene], indptr[gene + 1])
        sizes = design.effective_size_factors(fits.beta[gene])
        mu, phi, pi = (
            np.repeat(np.where(usable[gene], values[gene], 0.0), n_cells)
            for values in (fits.mu, fits.phi, fits.pi)
        )
        quantiles = randomised_quantiles(cells[entries], counts[entries], sizes * mu, phi, pi, rng)
        gof[gene] = uniformity_pvalues(quantiles, design.offsets)
        if fits.model == "zinb":
            plain = _nb_loglik(design, fits.beta[gene], cells[entries], counts[entries])
            gain = fits.loglik[gene] - plain
            # "Zero-inflation test": under the null, half of all fits end at pi = 0.
            tail = special.ndtr(-np.sqrt(2.0 * np.maximum(gain, 0.0)))
            inflation[gene] = np.where(fits.pi[gene] == 0.0, 1.0, tail)
    return {
        "gof_pvalue": np.where(usable, gof, np.nan),
        "zero_inflation_pvalue": np.where(usable, inflation, np.nan),
    }
