"""The mean's nominal p-values hold far out, with outlying donors and with few molecules."""

import dataclasses

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

from varqtl.seeds import generator
from varqtl.simulation.expression import draw_counts, sparse_column
from varqtl.stats.permutation.runs import Job
from varqtl.stats.permutation.scan import WindowTest
from varqtl.stats.regression.prepared import prepare_trait
from varqtl.stats.traits.kinds import MEAN
from verification.cohorts import PLAIN, cohorts, fitted
from verification.findings import Finding
from verification.trans_tail import tilted_variants

LEVELS, LIMIT, FOLD, PANELS = np.array([1e-4, 1e-5, 1e-6, 1e-7]), 2, 7, 8
# Donors, how many of them are outlying, and molecules per cell.
CASES = ((100, 3, 2), (100, 0, 0.03), (100, 3, 0.03), (30, 1, 2), (500, 5, 2), (100, 0, 2))


def _cells(cohort, outlying, molecules, rng):
    n = len(cohort.covariates)
    donors = np.repeat(np.arange(n), np.exp(rng.uniform(*np.log(PLAIN.cells), n)).astype(int))
    depths, columns = np.ceil(5000 * rng.lognormal(0, 0.4, len(donors))), []
    for _ in range(len(cohort.genes)):
        means = molecules * rng.lognormal(0, PLAIN.donor_sd, n)
        means[rng.choice(n, outlying, replace=False)] *= FOLD
        y = draw_counts(depths / depths.mean(), donors, means, np.full(n, 0.5), "gamma", rng)
        columns.append(sparse_column(y))
    obs = {"donor": cohort.covariates.index[donors], "total_molecules": depths}
    return anndata.AnnData(
        scipy.sparse.hstack(columns),
        pd.DataFrame(obs, np.arange(len(donors)).astype(str)),
        pd.DataFrame(index=list(cohort.genes["gene_id"])),
    )


def _ratios(prepared, rng):
    """Return how often the t test and the scan are under each level, over the level."""
    panel, weights = tilted_variants(prepared, rng)
    plain = dataclasses.replace(prepared.null, unweighted=True)
    jobs = [Job(each, panel, 0) for each in (dataclasses.replace(prepared, null=plain), prepared)]
    found = np.zeros((2, len(LEVELS)))
    for scans in WindowTest(1, "best").scan_all(jobs):
        under = scans.statistics["pvalue"][:, None] <= LEVELS
        np.add.at(found, scans.jobs, under * weights[scans.rows, None])
    return found / LEVELS


def _cohorts(settings):
    """Yield a name, a cohort that gives the genes their windows, and the cells."""
    genes = settings.tests // 4
    for donors, outlying, molecules in settings.grid(*CASES):
        cohort = next(cohorts(PLAIN, genes=genes, donors=donors, cells=(1, 1), covariates=3))
        cells = _cells(cohort, outlying, molecules, generator(donors, f"{outlying} {molecules}"))
        yield f"{outlying} outlying, {molecules:g} molecules a cell", cohort, cells
    if not settings.tiny and (path := settings.data / "onek1k_cells" / "counts.h5ad").is_file():
        cells = anndata.read_h5ad(path)
        codes = cells.obs["donor"].cat.codes
        del cells.obs["cell_type"]
        cohort = next(cohorts(PLAIN, genes=cells.n_vars, donors=codes.nunique(), cells=(1, 1)))
        cells.obs["donor"], cells.var_names = (
            cohort.covariates.index[codes],
            cohort.genes["gene_id"],
        )
        yield "OneK1K", cohort, cells


def check(settings):
    rows, worst = [], 0.0
    for name, cohort, cells in _cohorts(settings):
        with fitted(cohort, settings, cells, model="nb") as study:
            scan = study.scan(traits="mean", fdr=0, permutations=10).scan
            (group,), rng = scan.groups, generator(0, name)
            genes = [gene for part in scan.parts for gene in part]
            nulls = [
                prepare_trait(scan.records(gene)[group.units], MEAN, group.adjustments["mean"])
                for gene in genes
            ]
        tested = [each for each in nulls if not isinstance(each, str)]
        panels = -(-PANELS * settings.tests // 4 // len(tested))
        ratios = np.mean([_ratios(each, rng) for each in tested * panels], axis=0)
        worst = max(worst, ratios[1].max())
        rows.append({"cells": name, "donors": len(group.units)})
        for column, own in zip(("t test", "`pvalue`"), ratios, strict=True):
            rows[-1][column] = " / ".join(f"{r:,.{int(r < 10)}f}" for r in own)
    return Finding(rows, worst <= LIMIT)
