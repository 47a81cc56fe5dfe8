"""Put a cohort of cell types through the joint model, from donors' totals and without files."""

from itertools import islice

import numpy as np
import pandas as pd
from scipy import special

from varqtl.analyses.joint.stats.calls import calls, qvalues
from varqtl.analyses.joint.stats.posterior import interpret
from varqtl.analyses.joint.stats.prior import learn_prior, teaching_genes
from varqtl.analyses.joint.stats.signals import Scores, Window
from varqtl.analyses.joint.stats.trees import donor_lineages
from verification.cell_types import DISPERSION, DONOR_SD


def windows(cohort):
    """Yield each gene's weighted regressions of ln(rate + c), in every type."""
    some = (each.scores.parts for each in islice(_windows(cohort, None), 100))
    return _windows(cohort, donor_lineages(some, cohort.design.types))


def _windows(cohort, branches):
    cells, rng = np.maximum(cohort.cells, 1), np.random.default_rng(0)
    for gene in cohort.genes:
        expected = np.exp(gene.log_means) * rng.gamma(cells / DISPERSION, DISPERSION)
        totals = rng.poisson(expected) * (cohort.cells > 0)
        mean = (totals.sum(axis=1, keepdims=True) + 1) / cohort.cells.sum(axis=1, keepdims=True)
        noise = (1 / mean + DISPERSION) / cells
        c = 2 * np.nanmedian(np.where(cohort.cells > 0, noise, np.nan), axis=1, keepdims=True)
        values = (1 + c) * np.log(totals / cells / mean + c)
        weights = (cohort.cells > 0) / (noise + DONOR_SD**2)
        yield window_of(
            values,
            weights,
            cohort.dosages[gene.window],
            np.abs(cohort.positions[gene.window] - gene.tss),
            gene.tested,
            branches,
        )


def window_of(values, weights, dosages, distances, tested, branches):
    """Regress the values (types, donors) on each variant, by weighted least squares."""
    roots, x = np.sqrt(weights), dosages.astype(float)
    squares = weights @ (x * x).T

    def given(rows):
        covariates = roots[..., None] * np.column_stack([np.ones(x.shape[1]), *x[rows]])
        basis, whitened = np.linalg.qr(covariates)[0], (roots * values)[..., None]
        residuals = (whitened - basis @ (basis.mT @ whitened))[..., 0]
        left = squares - ((basis.mT * roots[:, None] @ x.T) ** 2).sum(axis=1)
        left[(left < 1e-6 * squares + 1e-9) | ~tested[:, None]] = np.nan
        products, total = residuals * roots @ x.T, np.vecdot(residuals, residuals)[:, None]
        dof = np.count_nonzero(weights, axis=1)[:, None] - 2 - len(rows)
        r2 = products**2 / left / total
        # Within 0.01 of the t distribution's normal quantile, from 20 degrees of freedom on.
        z = np.sign(products) * np.sqrt((0.5 - dof) * np.log1p(-r2))
        return Scores(z, products / left, np.sqrt(total * (1 - r2) / dof / left), residuals * roots)

    return Window(given([]), dosages, distances, given, branches, np.zeros(len(values), bool))


def alone(window):
    """Return each type's own p-value, a Cauchy combination with weights toward the TSS."""
    weights, p = 1 / (window.distances + 5000), special.erfc(np.abs(window.scores.z) / 2**0.5)
    return (
        np.arctan2(
            1, np.nan_to_num(1 / np.tan(np.pi * p.clip(1e-300, 0.99))) @ weights / weights.sum()
        )
        / np.pi
    )


def analyse(cohort, signals, fdr=0.05):
    """Return the prior, and tables of genes and of signals in groups, given each gene's signals."""
    ids = [index for index, own in enumerate(signals) if own]
    chosen, counts = teaching_genes(np.array([signals[gene][0].log_bf for gene in ids]))
    prior = learn_prior([signals[ids[index]][0] for index in chosen], counts)
    genes, rows = [], []
    for gene in ids:
        error, own_signals = interpret(signals[gene], prior)
        genes.append((gene, error, len(own_signals), own_signals[0].sharing))
        for rank, found in enumerate(own_signals, 1):
            signal = found.signal
            key = gene, rank, cohort.genes[gene].window.start + signal.lead
            own = np.flatnonzero(signal.tested), found.beta, found.lfsr, found.absence
            rows += [key + each for each in zip(*own, strict=True)]
    genes = pd.DataFrame(genes, columns=["gene_id", "error", "signals", "sharing"])
    genes["qvalue"] = qvalues(genes["error"].to_numpy())
    names = ["gene_id", "signal", "row", "group", "posterior_beta", "lfsr", "absence"]
    rows = pd.DataFrame(rows, columns=names)
    rows = rows[rows["gene_id"].isin(genes["gene_id"][genes["qvalue"] <= fdr])]
    rows["qvalue"] = rows.groupby("group")["lfsr"].transform(lambda own: qvalues(own.to_numpy()))
    return prior, genes, rows.assign(effect=calls(rows["qvalue"], rows["absence"], fdr))
