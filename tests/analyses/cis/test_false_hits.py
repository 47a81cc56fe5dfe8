"""What changes the estimates but not the cells' expression has no effect in a scan."""

import dataclasses

import numpy as np
import pytest

from varqtl.simulation.files import as_anndata
from verification import leakage
from verification.cohorts import MODEST, PLAIN, cohorts, fitted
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


def in_two_types(case, traits):
    """Return the rows of type B by default, and with no allowance."""
    cohort = next(cohorts(PLAIN, "mean_qtls", 30, donors=250, cells=(1, 1), variants=3))
    cells = leakage.cells_of(case, cohort, np.random.default_rng(0))
    with fitted(cohort, ONE_THREAD, cells, by="cell_type", model="nb") as study:
        options = {"traits": traits, "group": "B", "permutations": 200}
        scans = (study.scan(contamination=each, **options) for each in (None, 0))
        return [each.qtls.query("group == 'B'") for each in scans]


@pytest.mark.parametrize(
    ("case", "trait", "mark"),
    [
        (leakage.Case(0, ambient=0.03), "mean", "leakage"),
        (leakage.Case(0, mislabelled=0.02, third=2, effects=(0.8, 0)), "mean", "leakage"),
        (leakage.Case(0.1, mislabelled=0.02, effects=(1, 0)), "dispersion", "foreign_rna"),
    ],
)
def test_an_eqtl_of_another_cell_type_makes_no_hit_and_the_row_says_so(case, trait, mark):
    default, plain = in_two_types(case, trait)
    assert (plain["qvalue"] <= 0.05).sum() >= 15
    assert (default["qvalue"] <= 0.05).sum() <= 1
    assert (default["possible_artefact"] == mark)[plain["pvalue"] < 1e-4].mean() >= 0.9
    assert plain["possible_artefact"].isna().all()


def test_a_shared_eqtl_keeps_its_size_and_nearly_all_its_evidence():
    default, plain = in_two_types(leakage.Case(1 / 3, effects=(0.2, 0.2)), "mean")
    assert default["beta"].to_numpy() == pytest.approx(plain["beta"].to_numpy())
    assert default["neg_log_pvalue"].sum() >= 0.9 * plain["neg_log_pvalue"].sum()
    assert default["possible_artefact"].isna().all()
