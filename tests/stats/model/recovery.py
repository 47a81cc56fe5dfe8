"""Simulate genes with known truth at the design of Sarkar et al. 2019, and fit them."""

import numpy as np

from tests.reference.cohorts import Cohort, draw_counts, paper_cells
from tests.stats.model.comparison import fit


def recover(data, rng, n_genes):
    """Return the fits of genes with 5 to 100 molecules a cell, and the truth by the same names."""
    donors, chips, sizes = paper_cells(data)
    shape = (n_genes, donors.max() + 1)
    depth = np.exp(rng.uniform(np.log(5), np.log(100), (n_genes, 1)))
    mu = depth / sizes.mean() * rng.lognormal(0, 0.3, shape)
    phi = rng.uniform(0.05, 0.5, (n_genes, 1)) * rng.lognormal(0, 0.3, shape)
    pi = rng.uniform(0, 0.2, shape) * (rng.random((n_genes, 1)) < 0.5)
    beta = rng.normal(0, 0.3, (n_genes, chips.max() + 1))
    beta -= beta.mean(axis=1, keepdims=True)
    cohort = Cohort(np.zeros(0), sizes, donors, {"chip": chips})
    effective = sizes * np.exp(beta @ cohort.dense_design()[0].T)
    cohort.counts = draw_counts(rng, effective * mu[:, donors], phi[:, donors], pi[:, donors])
    mean, dispersion = (1 - pi) * mu, (phi + pi) / (1 - pi)
    truth = {"mean": mean, "variance": mean**2 * dispersion, "dispersion": dispersion, "beta": beta}
    return fit(cohort), truth


def coverage(fits, name, truth):
    """Return the share of 95% Wald intervals that hold the truth."""
    return (np.abs(getattr(fits, name) - truth) <= 1.96 * getattr(fits, f"{name}_se")).mean()
