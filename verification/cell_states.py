"""An eQTL that depends on a cell state is told from a dispersion QTL, with no column named."""

import dataclasses

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

from varqtl.simulation.cohort import simulate_cohort
from verification.cohorts import PLAIN, fitted
from verification.findings import Finding

BY_STATE, TRUE, NEITHER = range(3)
VARIANTS = 6


def state_cohort(arms, donors=300, planted=100, others=400, seed=0):
    """Return cells, a cohort with their genotypes, and what is planted in each gene.

    The state is continuous, or else two `arms` that the column `arm` names. All genes follow it but
    half of those with a dispersion QTL.
    """
    rng = np.random.default_rng([seed, arms])
    truth = rng.permutation(np.repeat([BY_STATE, TRUE, NEITHER], [planted, planted, others]))
    sizes = {"donors": donors, "genes": len(truth), "variants": VARIANTS, "cells": (1, 1)}
    cohort = simulate_cohort(dataclasses.replace(PLAIN, **sizes, maf=(0.25, 0.5), seed=seed))
    owners = np.repeat(np.arange(donors), 80)
    state = rng.choice([-1.0, 1.0], len(owners)) if arms else rng.standard_normal(len(owners))
    depths = 5000 * rng.lognormal(0, 0.4, len(owners))
    counts = np.empty((len(truth), len(owners)), np.int32)
    for gene, (kind, dosage) in enumerate(zip(truth, cohort.dosages[::VARIANTS], strict=True)):
        slope = rng.choice([-1, 1]) * rng.uniform(0.2, 0.5) * (kind != TRUE or gene % 2)
        slopes = slope + np.sign(slope) * rng.uniform(0.1, 0.3) * (kind == BY_STATE) * dosage
        means = depths * np.exp(rng.normal(0, 0.15, donors)[owners] + slopes[owners] * state)
        means *= np.exp(rng.uniform(-1, 1)) / means.mean()
        spread = rng.choice([-0.4, 0.4]) * (kind == TRUE) * (dosage - dosage.mean())
        dispersions = 0.4 * np.exp(spread + rng.normal(0, 0.15, donors))[owners]
        counts[gene] = rng.poisson(means * dispersions * rng.standard_gamma(1 / dispersions))
    obs = {
        "donor": pd.Categorical.from_codes(owners, cohort.covariates.index),
        "total_molecules": depths,
        "arm": pd.Categorical(np.where(state > 0 if arms else owners % 2, "b", "a")),
        "lane": pd.Categorical(rng.choice(["x", "y", "z"], len(owners))),
    }
    cells = anndata.AnnData(
        scipy.sparse.csr_array(counts).T,
        obs=pd.DataFrame(obs, index=np.arange(len(owners)).astype(str).astype(object)),
        var=pd.DataFrame(index=cohort.genes["gene_id"].to_numpy(object)),
    )
    return cells, cohort, pd.Series(truth, cohort.genes["gene_id"])


def check(settings):
    rows, verdicts = [], []
    sizes = {"donors": 60, "planted": 6, "others": 20} if settings.tiny else {"planted": 150}
    for arms in settings.grid(True, False):
        cells, cohort, truth = state_cohort(arms, **sizes)
        with fitted(cohort, settings, cells, model="nb") as study:
            hits = study.scan(traits="dispersion").hits
        by_state, true = (hits[hits["gene_id"].map(truth) == kind] for kind in (BY_STATE, TRUE))
        left, kept = (by_state["driver"] != "state").sum(), (true["driver"] == "dispersion").sum()
        verdicts += [left <= 0.1 * len(by_state), kept >= 0.9 * len(true)]
        rows.append(
            {
                "state": "two arms" if arms else "continuous",
                "eQTLs by state that are dispersion hits": f"{len(by_state)} of {sizes['planted']}",
                "of them, not `state`": left,
                "named `arm`": (by_state["state_follows"] == "arm").sum(),
                "dispersion QTLs that are hits": f"{len(true)} of {sizes['planted']}",
                "of them, `dispersion`": kept,
            }
        )
    return Finding(rows, all(verdicts))
