"""Fit a cohort with the model, and measure the result against the reference."""

import numpy as np

from tests.reference.likelihood import zinb_logpmf
from tests.reference.optimum import best_joint_fit, best_loglik
from varqtl.stats.model import Confounder, build_design, fit_genes
from varqtl.stats.model.joint import RIDGE


def design_of(cohort, **options):
    confounders = [
        Confounder(name, values, None)
        if values.dtype.kind == "f"
        else Confounder(name, values, tuple(map(str, range(values.max() + 1))))
        for name, values in cohort.confounders.items()
    ]
    return build_design(cohort.offsets, cohort.sizes, confounders, **options)


def fit(cohort, model="zinb", **options):
    return fit_genes(design_of(cohort, **options), *cohort.sparse, model=model)


def reference_logliks(cohort, fits):
    """Return the reference's log likelihood (genes, donors) at the reported parameters."""
    sizes = cohort.sizes * np.exp(np.nan_to_num(fits.beta) @ cohort.dense_design()[0].T)
    mu, phi, pi = (values[:, cohort.donors] for values in (fits.mu, fits.phi, fits.pi))
    with np.errstate(divide="ignore", invalid="ignore"):
        cells = np.where(mu == 0, 0.0, zinb_logpmf(cohort.counts, sizes * mu, phi, pi))
    return np.add.reduceat(cells, cohort.offsets[:-1], axis=1)


def shortfalls(cohort, model="zinb"):
    """Return the nats by which the reference beats each fit that has a molecule."""
    fits = fit(cohort, model)
    reached = reference_logliks(cohort, fits)
    np.testing.assert_allclose(fits.loglik, reached, rtol=1e-8, atol=1e-7)
    gaps = []
    for gene, donor in zip(*np.nonzero(fits.mu > 0), strict=True):
        own = cohort.donors == donor
        best = best_loglik(cohort.counts[gene, own], cohort.sizes[own], model == "zinb")
        gaps.append(best - reached[gene, donor])
    return np.array(gaps)


def joint_shortfalls(cohort, model="zinb"):
    """Return the nats by which the reference beats each gene's penalised likelihood."""
    fits = fit(cohort, model)
    reached = reference_logliks(cohort, fits)
    np.testing.assert_allclose(fits.loglik, reached, rtol=1e-8, atol=1e-7)
    x, scales = cohort.dense_design()
    gaps = []
    for gene in np.flatnonzero(fits.n_molecules.any(axis=1)):
        kept = fits.n_molecules[gene, cohort.donors] > 0
        donors = np.unique(cohort.donors[kept], return_inverse=True)[1]
        y, sizes = cohort.counts[gene, kept], cohort.sizes[kept]
        best, _ = best_joint_fit(y, sizes, donors, x[kept] / scales, RIDGE, model == "zinb")
        penalty = RIDGE * np.nansum((fits.beta[gene] * scales) ** 2) / 2
        gaps.append(best - (reached[gene].sum() - penalty))
    return np.array(gaps)


def assert_optimal(gaps):
    assert (gaps <= 0.01).mean() >= 0.995
    assert gaps.max() < 0.5
    # A reference that fell short itself would let any fit pass.
    assert np.median(gaps) > -1e-3
