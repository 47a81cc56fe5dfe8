"""How often a true change of covariance is found, beside each donor's Spearman correlation."""

from functools import partial

import anndata
import numpy as np

import varqtl
from varqtl.seeds import generator
from varqtl.simulation.expression import linked_factors, relative_expression
from verification.findings import Finding, share
from verification.pair_cohorts import genotypes, listed, names, scanned, spearman_pvalues

DONORS, CELLS, NOISE, LEVEL = 300, 100, 0.25, 1e-3
DISPERSION = np.exp(0.25) * (1 + NOISE) - 1
REAL_DONORS, REAL_EFFECT = 100, 0.2


def _shared_factor(covariances, rng):
    """One factor multiplies both genes, so their dispersions rise with their covariance."""
    return [relative_expression("gamma", covariances + 0.1, rng)] * 2


def _simulated(molecules, differ, link, cohort, rng):
    """Donors that `differ` do so by an SD of 0.3 in depth and in each mean, and in their cells."""
    donors = np.arange(DONORS).repeat(rng.integers(30, 171, DONORS) if differ else CELLS)
    # This is four standard errors, by the variance of a product of two counts.
    effect = 4 * (DISPERSION + 1 / molecules) / np.sqrt(0.42 * DONORS * CELLS)
    depths, counts = rng.lognormal(rng.normal(0, 0.3 * differ, DONORS)[donors], 0.4), []
    for dosage in cohort.dosages:
        covariances = (0.1 if differ else 0.05) + effect * (dosage[donors] - 1.0)
        for factors in link(covariances, rng):
            means = molecules * rng.lognormal(0, 0.3 if differ else 0.15, DONORS)[donors] * depths
            noise = relative_expression("gamma", np.full(len(donors), NOISE), rng)
            counts.append(rng.poisson(means * factors * noise).astype(np.int32))
    return np.array(counts), np.sum(counts, axis=0) + rng.poisson(20_000 * depths), donors, effect


def _thinned(cells, cohort, rng):
    """Cut each real donor's cells into many donors, and thin two genes alike or oppositely."""
    cells = cells[np.lexsort((rng.random(cells.n_obs), cells.obs["donor"].cat.codes))]
    donors = np.arange(cells.n_obs) * REAL_DONORS // cells.n_obs
    deepest = np.argsort(-np.ravel((cells.X > 0).sum(axis=0)))[:200]
    whole = cells.X[:, deepest].toarray().T
    rows = np.array([rng.choice(200, 2, replace=False) for _ in cohort.dosages]).ravel()
    keep = rng.random((len(rows), cells.n_obs))
    # Two uniform shares that are equal have a covariance of a third of their means' product.
    alike = (
        rng.random(keep[::2].shape) < (1 + 3 * REAL_EFFECT * (cohort.dosages[:, donors] - 1.0)) / 2
    )
    keep[1::2] = np.where(alike, keep[::2], 1 - keep[::2])
    counts = rng.binomial(whole[rows], keep)
    return counts, np.ravel(cells.X.sum(axis=1)), donors, REAL_EFFECT


def _row(name, n_donors, draw, settings):
    cohort = next(genotypes(n_donors, 12 if settings.tiny else 300))
    counts, totals, donors, effect = draw(cohort, generator(0, name))
    rows = np.arange(len(counts)).reshape(-1, 2)
    options = {"traits": "mean", "fdr": 0, "gene_list": list(names(len(counts))[::2])}
    with scanned(cohort, counts, totals, donors, settings, **options) as results:
        found = varqtl.map(results, pairs=listed(rows), threads=settings.threads).coexpression
    found = found.dropna(subset="pvalue")
    ours = (found["pvalue"] <= LEVEL).sum() / len(rows)
    plain, theirs = (
        share(spearman_pvalues(counts, sizes, donors, rows, cohort.dosages), LEVEL)
        for sizes in (counts.max() + 1, totals)
    )
    return ours >= 1.5 * theirs, {
        "cells": name,
        "effect": f"{effect:.3f}",
        "beta / effect": f"{found['beta'].mean() / effect:.2f}",
        "varqtl": f"{100 * ours:.0f}",
    } | {
        name: f"{100 * own:.0f} ({ours / max(own, 1 / len(rows)):.2f})"
        for name, own in (("Spearman of counts", plain), ("of normalised counts", theirs))
    }


def check(settings):
    designs = {
        f"{molecules} molecules, {words}": (DONORS, partial(_simulated, molecules, *design))
        for words, *design in (
            ("a shared factor", True, _shared_factor),
            ("donors differ", True, linked_factors),
            ("donors alike", False, linked_factors),
        )
        for molecules in (2, 0.3, 10)
    }
    if settings.data.is_dir() and not settings.tiny:
        real = anndata.read_h5ad(settings.data / "kang2018" / "ctrl_8donors.h5ad")
        real = real[real.obs["cell_type"].str.startswith("CD14")]
        designs["real monocytes"] = REAL_DONORS, partial(_thinned, real)
    found = [_row(name, *designs[name], settings) for name in settings.grid(*designs)]
    return Finding([row for _, row in found], all(holds for holds, _ in found))
