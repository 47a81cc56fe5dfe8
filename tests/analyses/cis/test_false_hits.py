"""What changes the estimates but not the cells' expression has no effect in a scan."""

import dataclasses

import numpy as np
import pytest

from varqtl.simulation.files import as_anndata
from verification.cohorts import MODEST, cohorts, fitted
from verification.findings import Settings

ONE_THREAD = Settings(tiny=False, threads=1, data=None, figures=None)


def scanned(cohort, cells, **options):
    with fitted(cohort, ONE_THREAD, cells, model="nb") as study:
        qtls = study.scan(permutations=100, **options).qtls
    return qtls.assign(t=qtls["beta"] / qtls["se"])


@pytest.mark.parametrize("total", [True, False])
def test_a_gene_is_left_out_of_its_size_factor_only_if_that_is_a_total(total):
    design = {"variants": 1, "molecules": (50, 50), "dispersion": (1, 1), "mean_effect": 0.6}
    cohort = next(cohorts(MODEST, "mean_qtls", 1, donors=600, **design))
    cells = as_anndata(cohort)
    others = cells.obs["total_molecules"] // 200
    cells.obs["total_molecules"] = others + cells.X.toarray()[:, 0] if total else others / 7
    qtls = scanned(cohort, cells).set_index("trait")
    assert qtls.loc["mean", "beta"] == pytest.approx(0.6, abs=0.04)
    assert abs(qtls.loc["dispersion", "t"]) < 3.5


def test_a_variant_that_changes_the_number_of_cells_changes_no_trait():
    design = {"variants": 1, "molecules": (3, 3), "dispersion": (1.5, 1.5), "cells": (60, 60)}
    cohort = next(cohorts(MODEST, genes=100, **design))
    rng, cells = np.random.default_rng(0), as_anndata(cohort)
    dosage = rng.binomial(2, 0.4, MODEST.donors)
    numbers = rng.integers(10, 15, MODEST.donors) * 2**dosage
    donors = cells.obs.groupby("donor", observed=True)
    cells = cells[donors.cumcount() < numbers[donors.ngroup()]].copy()
    qtls = scanned(dataclasses.replace(cohort, dosages=np.tile(dosage, (100, 1))), cells, fdr=0)
    assert qtls.groupby("trait")["t"].mean().abs().max() < 0.35
