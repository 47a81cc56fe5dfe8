"""Cohorts with a context of each kind, and with all that could pass for an interaction."""

import dataclasses
import zlib
from dataclasses import dataclass

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

from varqtl.simulation.cohort import simulate_cohort
from varqtl.simulation.droplets import Droplets
from varqtl.simulation.expression import sparse_column
from verification.cohorts import PLAIN, fitted

NUMBER, CONDITION, SEX, AGE, CELL_TYPE = KINDS = ("state", "condition", "sex", "age", "cell_type")
VARIANTS = 12


@dataclass(frozen=True)
class Design:
    """Effects are on the log scale: per allele, and per SD of a context or between its levels."""

    kind: str
    donors: int = 300
    cells: tuple = (100, 100)
    genes: int = 250
    molecules: float = 1.5
    eqtl: float = 0
    dispersion_qtl: float = 0
    interaction: float = 0
    dispersion_interaction: float = 0
    response: float = 0.3  # that all donors share
    response_sd: float = 0.05  # between donors, for no genetic reason
    bend: float = 0
    shift: float = 0  # of the cells along the context, by the planted variant
    uneven: bool = False  # levels differ in depth, cells, dispersion and variance between donors
    soup: float = 0


def context_cohort(design, number=0):
    """Return the cells, a cohort that holds their genotypes, and each gene's planted variant.

    Signs are drawn for each gene, apart from those of the interactions.
    """
    seed = zlib.crc32(f"{design} {number}".encode())
    rng, n = np.random.default_rng(seed), design.donors
    sizes = {"donors": n, "genes": design.genes, "variants": VARIANTS, "cells": (1, 1)}
    cohort = simulate_cohort(dataclasses.replace(PLAIN, **sizes, maf=(0.25, 0.5), seed=seed))
    dosages = cohort.dosages.reshape(design.genes, VARIANTS, n).copy()
    planted = np.full(design.genes, VARIANTS // 2)
    if design.shift:  # One variant moves the cells, so every gene has it in its window.
        dosages[:] = dosages[0]
    cohort = dataclasses.replace(cohort, dosages=dosages.reshape(-1, n))
    genotypes = dosages[np.arange(design.genes), planted].astype(float)
    genotypes -= genotypes.mean(axis=1, keepdims=True)

    n_cells = np.rint(np.exp(rng.uniform(*np.log(design.cells), n))).astype(int)
    donors = np.repeat(np.arange(n), n_cells)
    context, column = _context(design, donors, genotypes[0], rng)
    steps = context - context.mean()
    gradient = steps * design.uneven / (2 if design.kind in (NUMBER, AGE) else 1)
    depths = np.ceil(5000 * rng.lognormal(0, 0.4, len(donors)) * 2**gradient)
    droplets = Droplets.draw(donors // 12, design.soup, 0, rng) if design.soup else None
    counts = np.empty((design.genes, len(donors)), np.int32)
    doubling, bent = {1: 2**gradient, -1: 0.5**gradient}, design.bend * np.minimum(steps**2, 9)
    for gene, genotype in enumerate(genotypes):
        signs = rng.choice([-1, 1], 6)
        slopes = signs[0] * design.response + design.interaction * genotype
        slopes += rng.normal(0, design.response_sd, n)
        logs = (signs[1] * design.eqtl * genotype)[donors] + slopes[donors] * steps
        logs += rng.normal(0, 0.15, n)[donors] * doubling[signs[2]]
        logs += signs[3] * bent
        means = depths * np.exp(logs)
        spread = (signs[4] * design.dispersion_qtl * genotype + rng.normal(0, 0.15, n))[donors]
        spread += design.dispersion_interaction * genotype[donors] * context
        dispersions = 0.4 * np.exp(spread) * doubling[signs[5]]
        means *= design.molecules / means.mean() * dispersions
        counts[gene] = rng.poisson(rng.standard_gamma(1 / dispersions) * means)
        if droplets:
            counts[gene] = droplets.fill(counts[gene], rng)
    totals = droplets.fill(depths.astype(np.int64), rng) if droplets else depths
    obs = {
        "donor": pd.Categorical.from_codes(donors, cohort.covariates.index),
        # Not whole, as these are no totals: the simulated genes are not counted in them.
        "total_molecules": totals + 0.5,
        design.kind: column,
    }
    cells = anndata.AnnData(
        scipy.sparse.hstack(list(map(sparse_column, counts))),
        obs=pd.DataFrame(obs, index=np.arange(len(donors)).astype(str).astype(object)),
        var=pd.DataFrame(index=cohort.genes["gene_id"].to_numpy(object)),
    )
    names = cohort.variants["variant"].to_numpy().reshape(design.genes, VARIANTS)
    return cells, cohort, list(names[np.arange(design.genes), planted])


def _context(design, donors, genotype, rng):
    """Return the cells' context as numbers, and as the column that a user would have."""
    n, of_donors = design.donors, design.kind in (SEX, AGE)
    if of_donors:
        values = (rng.standard_normal(n) + design.shift * genotype)[donors]
    else:
        places = design.shift * genotype + rng.normal(0, 0.4 * design.uneven, n)
        values = rng.standard_normal(len(donors)) + places[donors]
    if design.kind in (NUMBER, AGE):
        return values / values.std(), values
    levels = values > 0.4 * design.uneven
    if design.uneven and not of_donors:
        levels &= donors % 10 > 0  # A tenth of the donors lack the second level.
    return levels.astype(float), pd.Categorical.from_codes(levels.astype(int), ["a", "b"])


def interactions(design, settings, number=0, **options):
    """Return the table of interactions, and the statistics of each gene's planted variant."""
    cells, cohort, planted = context_cohort(design, number)
    traits = "mean" if design.kind == NUMBER else "mean,dispersion"
    with fitted(cohort, settings, cells, model="nb") as study:
        # Components would absorb what all genes share here, and make the check too easy.
        defaults = {"traits": traits, "pcs": 0, "fdr": 0, "kinship": "none"}
        results = study.scan(context=design.kind, **defaults | options)
        nominal = results.interaction_nominal()
        return results.interactions, nominal[nominal["variant"].isin(planted)]
