"""Neither gene's eQTL, nor independent noise, passes for a co-expression QTL."""

import itertools

import anndata
import numpy as np
import pandas as pd

import varqtl
from varqtl.seeds import generator
from varqtl.simulation.droplets import Droplets
from verification.findings import Finding, share
from verification.pair_cohorts import genotypes, listed, names, scanned, spearman_pvalues

# What a locus's variant does to each of its genes: the mean, the dispersion, or nothing.
KINDS = np.array(list("mmmdd---"))
CASES = {"gene's eQTL": ("m-", "mm"), "partner's eQTL": ("-m",), "dispersion": ("d-", "dd", "dm")}
LIMIT = 0.06


def _shifts(cohort, rng):
    """Return each gene's effects (genes, donors) on ln mean and on ln dispersion."""
    kinds, dosages = np.tile(KINDS, len(cohort.genes)), cohort.dosages.repeat(len(KINDS), axis=0)
    shifts = rng.choice([-1, -0.5, 0.5, 1], (len(kinds), 1)) * (dosages - 1.0)
    return shifts * (kinds == "m")[:, None], shifts * (kinds == "d")[:, None]


def _simulated(cohort, rng, pooled):
    """Genes follow three states, whose spread differs by donor. A few are 1% of all molecules."""
    n, (means, spreads) = len(cohort.covariates), _shifts(cohort, rng)
    donors = np.arange(n).repeat(np.exp(rng.uniform(*np.log([20, 80]), n)).astype(int))
    tested = rng.random(len(donors)) > 0.15 * pooled
    depths, widths = rng.lognormal(0, 0.4, len(donors)), rng.lognormal(0, 0.15, n)[donors]
    states, counts = rng.standard_normal((3, len(donors))) * widths, []
    for mean, spread in zip(means, spreads, strict=True):
        level, noise = np.exp(rng.uniform(np.log([0.3, 0.1]), np.log([30, 0.6])))
        noise = (noise * np.exp(spread + rng.normal(0, 0.15, n)))[donors]
        logs = (mean + rng.normal(0, 0.15, n))[donors] + rng.normal(0, 0.25, 3) @ states
        rates = np.where(tested, np.exp(logs), rng.lognormal(-0.5, 1))
        counts.append(rng.poisson(level * depths * rates * rng.gamma(1 / noise, noise)))
    counts.append(rng.poisson(2000 * depths))  # The rest of the transcriptome.
    if pooled:
        shares = (rng.uniform(*each, n // 12 + 1) for each in ((0.02, 0.06), (0.01, 0.03)))
        droplets = Droplets.draw(donors // 12, *shares, rng)
        counts = [droplets.fill(each, rng) for each in counts]
    return np.array(counts[:-1]), np.sum(counts, axis=0), donors, tested if pooled else None


def _thinned(cohort, rng, cells):
    """Deal real cells to the donors, and keep a share of the molecules that goes by genotype."""
    means, spreads = _shifts(cohort, rng)
    donors, totals = rng.permutation(cells.n_obs) % means.shape[1], np.ravel(cells.X.sum(axis=1))
    deepest = np.argsort(-np.ravel((cells.X > 0).sum(axis=0)))[: 2 * len(means)]
    whole = cells.X[:, rng.permutation(deepest)[: len(means)]].toarray().T
    keep = np.exp(means - means.max(axis=1, keepdims=True))[:, donors]
    noisy = spreads.any(axis=1)
    keep[noisy] = rng.beta(*[np.exp(-2 * spreads[noisy][:, donors])] * 2)
    counts = rng.binomial(whole, keep)
    return counts, np.maximum(totals - (whole - counts).sum(axis=0), 1), donors, None


def _tests(cohort, counts, totals, donors, tested, settings):
    """Return the p-values of the pairs within each locus, and of each lead with all partners."""
    size, kinds = len(KINDS), dict(zip(names(len(counts)), itertools.cycle(KINDS), strict=False))
    within = np.array([p for p in itertools.combinations(range(size), 2) if KINDS[p[0]] != "-"])
    rows = np.vstack([within + first for first in range(0, len(counts), size)])
    options = {"traits": ["mean", "dispersion"], "coexpression": True}
    with scanned(cohort, counts, totals, donors, settings, tested, **options) as results:
        leads = results.coexpression_genes.dropna(subset="pvalue")
        pairs = varqtl.map(results, pairs=listed(rows), threads=settings.threads).coexpression
    pairs = pairs.dropna(subset="pvalue")
    rows = rows[KINDS[rows[:, 0] % size] == "m"][:120]
    own = slice(None) if tested is None else tested
    dosages = cohort.dosages[rows[:, 0] // size]
    ranked = spearman_pvalues(counts[:, own], totals[own], donors[own], rows, dosages)
    found = [
        pairs[["pvalue"]].assign(kind=pairs["gene_id"].map(kinds) + pairs["partner_id"].map(kinds)),
        leads[["pvalue"]].assign(kind=leads["gene_id"].map(kinds)),
        pd.DataFrame({"pvalue": ranked, "kind": "Spearman"}),
    ]
    return pd.concat(found)


def check(settings):
    if not settings.data.is_dir():
        return None
    real = anndata.read_h5ad(settings.data / "kang2018" / "ctrl_8donors.h5ad")
    monocytes = real[real.obs["cell_type"].str.startswith("CD14")]
    designs = {
        "pooled droplets": (1000, lambda *own: _simulated(*own, pooled=True)),
        "clean droplets": (1000, lambda *own: _simulated(*own, pooled=False)),
        "real monocytes": (100, lambda *own: _thinned(*own, monocytes)),
        "real cells of all types": (300, lambda *own: _thinned(*own, real)),
    }
    rows, worst = [], 0.0
    for name in settings.grid(*designs):
        (donors, draw), found = designs[name], []
        sizes = (100, 3) if settings.tiny else (donors, 25)
        for number, cohort in zip(settings.grid(*range(5)), genotypes(*sizes), strict=False):
            found.append(_tests(cohort, *draw(cohort, generator(number, name)), settings))
        tests, row = pd.concat(found), {"cells": name, "donors": sizes[0]}
        of_genes = {"all partners: eQTL": ("m",), "all partners: dispersion": ("d",)}
        for column, kinds in (CASES | of_genes | {"Spearman": ("Spearman",)}).items():
            own = tests["pvalue"][tests["kind"].isin(kinds)]
            row[column] = f"{100 * share(own):.1f} of {len(own):,}" if len(own) else "none"
            worst = max(worst, share(own) if len(own) and column != "Spearman" else 0)
        rows.append(row)
    return Finding(rows, worst <= LIMIT)
