"""A gene that is much of the library does not move the others through the cells' totals."""

import numpy as np
import pytest

from varqtl.analyses.fit.show import methods
from varqtl.simulation.files import as_anndata
from verification.cohorts import PLAIN, cohorts, fitted
from verification.findings import Settings

ONE_THREAD = Settings(tiny=False, threads=1, data=None, figures=None)


@pytest.mark.parametrize("cause", ["genotype", "batch"])
def test_the_other_genes_keep_their_means(cause):
    """The first gene is a fifth of the library. It follows the variant, or a batch that does."""
    design = {"donors": 100, "cells": (40, 40), "variants": 1, "maf": (0.4, 0.4), "donor_sd": 0.02}
    cohort, rng = next(cohorts(PLAIN, genes=12, **design)), np.random.default_rng(0)
    cohort.dosages[:] = cohort.dosages[0]
    cells = as_anndata(cohort)
    dosages = cohort.dosages[0][cells.obs["donor"].cat.codes]
    worse = rng.random(len(dosages)) < 0.1 + 0.4 * dosages
    logs = 0.5 * dosages if cause == "genotype" else 1.0 * worse
    counts = cells.X.toarray()
    counts[:, 0] = rng.poisson(cells.obs["total_molecules"] / 6 * np.exp(logs))
    cells.X, cells.obs["batch"] = counts, np.where(worse, "worse", "better")
    cells.obs["total_molecules"] += counts[:, 0]
    with fitted(cohort, ONE_THREAD, cells, confounders="batch", model="nb") as study:
        results = study.scan(traits="mean", permutations=10, kinship="none")
        betas = results.qtls.sort_values("gene_id")["beta"].to_numpy()
        assert "weighted down" in " ".join(methods(results.store.folder.record()["fit"]))
    assert betas[0] == pytest.approx(0.5 * (cause == "genotype"), abs=0.03)
    assert betas[1:].mean() == pytest.approx(0, abs=0.025)  # The plain totals would give −0.1.
