"""A variant or a condition that changes only how many cells a donor has makes no hit."""

import dataclasses
import itertools

import anndata
import numpy as np

from varqtl.seeds import generator
from varqtl.simulation.files import as_anndata
from verification import conditions
from verification.cohorts import MODEST, cohorts, decided, fitted
from verification.findings import Finding, is_calibrated, rates

# Too few for principal components, which would find the bias by themselves.
GENES = 150


def _scans(settings, real):
    """Give all genes one variant, with which donors have 20, 36 or 66 cells."""
    design = {"cells": (66, 66), "variants": 1, "molecules": (0.1, 5), "dispersion": (0.5, 2)}
    rng = generator(0, "cell numbers")
    for cohort in cohorts(MODEST, genes=min(GENES, settings.tests), family="lognormal", **design):
        dosage, cells = rng.binomial(2, 0.4, MODEST.donors), as_anndata(cohort)
        donors = cells.obs.groupby("donor", observed=True)
        cells = cells[donors.cumcount() < np.rint(20 * np.exp(0.6 * dosage))[donors.ngroup()]]
        cells = cells.copy()
        if real is not None:
            dealt = real[rng.permutation(real.n_obs)[: cells.n_obs]].X
            cells.obs["total_molecules"] = np.ravel(dealt.sum(axis=1))
            cells.X = dealt[:, rng.choice(real.n_vars, cells.n_vars, replace=False)]
        cohort = dataclasses.replace(cohort, dosages=np.tile(dosage, (cells.n_vars, 1)))
        with fitted(cohort, settings, cells, model="nb") as study:
            yield study.scan(fdr=0).qtls.pivot(index="gene_id", columns="trait", values="p_beta")


def _comparisons(settings, real, design):
    """Give 40 donors 100 cells in one condition, and 20 in the other."""
    rng, kinds = generator(0, "cell numbers", design), ["same"] * min(GENES, settings.tests)
    while True:
        if real is None:
            cells = conditions.simulated(design, 40, kinds, rng, cells=(100, 101))
        else:
            cells = conditions.thinned(real, design, 40, kinds, rng)
        ranks = cells.obs.groupby(["donor", "condition"]).cumcount()
        cells = cells[(cells.obs["condition"] == "a") | (ranks < 20)].copy()
        tests = conditions.compared(cells, threads=settings.threads)
        yield tests.pivot(index="gene_id", columns="trait", values="pvalue")


def check(settings):
    sources = {"simulated": None}
    if settings.data.is_dir():
        sources["Kang"] = anndata.read_h5ad(settings.data / "kang2018" / "ctrl_8donors.h5ad")
    rows, verdicts = [], []
    for design, source in itertools.product(["map", "paired", "unpaired"], sources):
        if design == "map":
            row, batches = {"command": "`map`"}, _scans(settings, sources[source])
        else:
            row = {"command": f"`compare`, {design}"}
            batches = _comparisons(settings, sources[source], design)
        row["cells"] = source
        copies = itertools.tee(batches, len(conditions.TRAITS))
        for trait, own in zip(conditions.TRAITS, copies, strict=True):
            pvalues, mark = decided((b[trait].dropna().to_numpy() for b in own), settings)
            verdicts.append(is_calibrated(pvalues))
            row[trait] = rates(pvalues) + mark
        batches.close()
        rows.append(row)
    return Finding(rows, all(verdicts))
