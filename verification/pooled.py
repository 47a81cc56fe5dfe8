"""Cohorts in pooled droplets, in which each gene has effects of its own size."""

import dataclasses
import itertools

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

from varqtl.seeds import generator
from varqtl.simulation.droplets import Droplets
from varqtl.simulation.expression import draw_counts, sparse_column
from verification.cohorts import PLAIN, cohorts, fitted

POOL = 12


@dataclasses.dataclass(frozen=True)
class Design:
    """A pair is a range. Pools draw from it uniformly, and genes log-uniformly."""

    donors: int = 500
    cells: int = 50
    soup: tuple = (0, 0)
    doublets: tuple = (0, 0)
    molecules: tuple = (0.3, 20)
    dispersion: tuple = (0.1, 1)
    mean_effects: tuple = (0.3, -0.3, 0.6, -0.6, 1, -1, 1.5, -1.5)  # which the genes take in turn
    dispersion_effects: tuple = (0,)
    unlinked: bool = False  # another variant of the window has the mean effect
    marker_fold: float = 0  # if given, a further cell type expresses each gene so much more
    sex_genes: bool = False


def mixed(counts, droplets, rng):
    """Return the droplets' counts, from each gene's counts in the cells."""
    return scipy.sparse.hstack([sparse_column(droplets.fill(y, rng)) for y in counts])


def drawn(design, genes):
    """Yield cohorts and their cells without end. The cells to test are the group `tested`."""
    for number, cohort in enumerate(cohorts(PLAIN, "mean_qtls", genes, **_bare(design))):
        yield _draw(design, cohort, generator(number, repr(design)))


def studies(design, genes, settings):
    for cohort, cells in drawn(design, genes):
        with fitted(cohort, settings, cells, model="nb") as study:
            yield study


def _bare(design):
    return {"donors": design.donors, "cells": (1, 1)}


def _draw(design, cohort, rng):
    """Give new cells to a cohort's genotypes and planted variants."""
    n, others = design.donors, design.cells // 4 * bool(design.marker_fold)
    units = np.repeat(np.arange(2 * n), np.repeat([design.cells, others], n))
    donors, dosages = units % n, cohort.dosages.copy()
    shares = (rng.uniform(*each, -(-n // POOL)) for each in (design.soup, design.doublets))
    droplets = Droplets.draw(donors // POOL, *shares, rng)
    depths = np.ceil(20_000 * rng.lognormal(0, 0.4, len(units))).astype(np.int64)
    causal = pd.Index(cohort.variants["variant"]).get_indexer(cohort.truth["variant"])
    eqtls = causal
    if design.unlinked:
        eqtls = causal - causal % PLAIN.variants + (causal + 10) % PLAIN.variants
        dosages[eqtls] = rng.binomial(2, PLAIN.planted_maf, (len(causal), n))
    plan = itertools.cycle(itertools.product(design.mean_effects, design.dispersion_effects))
    plan = list(itertools.islice(plan, len(causal)))

    def by_unit(bounds, effect, row):
        level = np.exp(rng.uniform(*np.log(bounds)))
        logs = np.append(effect * (dosages[row] - 2 * PLAIN.planted_maf), np.zeros(n))
        return level * np.exp(logs + rng.normal(0, PLAIN.donor_sd, 2 * n))

    def genes():
        for (mean, spread), eqtl, row in zip(plan, eqtls, causal, strict=True):
            means = by_unit(design.molecules, mean, eqtl) * np.repeat([1, design.marker_fold], n)
            dispersions = by_unit(design.dispersion, spread, row)
            yield draw_counts(depths / depths.mean(), units, means, dispersions, "gamma", rng)
        men = rng.random(n) < 0.5
        for has in (men, ~men) if design.sex_genes else ():
            means = has * rng.lognormal(0, PLAIN.donor_sd, n)
            yield draw_counts(depths / depths.mean(), donors, means, np.full(n, 0.5), "gamma", rng)

    obs = {
        "donor": pd.Categorical.from_codes(donors, cohort.covariates.index),
        "cell_type": pd.Categorical(np.where(units < n, "tested", "other")),
        "total_molecules": droplets.fill(depths, rng),
    }
    names = [*cohort.genes["gene_id"], *(["RPS4Y1", "XIST"] if design.sex_genes else [])]
    cells = anndata.AnnData(
        mixed(genes(), droplets, rng),
        obs=pd.DataFrame(obs, index=np.arange(len(units)).astype(str)),
        var=pd.DataFrame(index=names),
    )
    truth = pd.DataFrame(plan, columns=["mean", "dispersion"]).join(
        cohort.truth[["gene_id", "variant"]]
    )
    return dataclasses.replace(cohort, dosages=dosages, truth=truth), cells


def both_tests(study, group="tested"):
    """Return each tested gene's `p_beta` by default and without the allowance, and the share."""
    options = {"traits": "dispersion", "group": group, "fdr": 0}
    scans = [study.scan(**options, contamination=each) for each in (None, 0)]
    found = [each.qtls.set_index(["group", "gene_id"])["p_beta"] for each in scans]
    tests = pd.DataFrame(dict(zip(("default", "plain"), found, strict=True))).dropna().reset_index()
    allowed = scans[0].record["map"]["contamination"]
    return tests.assign(allowed=f"{100 * allowed['share']:g}%, {allowed['source']}")
