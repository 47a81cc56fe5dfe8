"""The methods paragraph says what was done, which is not always what was asked for."""

import numpy as np
import pytest

import varqtl
from varqtl.reporting.page import methods
from verification.conditions import simulated


def test_a_gene_list_is_counted_once_in_all_groups(folders):
    cells = folders.cells()
    cells.obs["cell_type"] = np.resize(["a", "b"], len(cells))
    results = folders.map(folders.fit("listed", cells), gene_list="gene1,gene2", traits="mean")
    assert "limited to a list of 2 genes" in methods({"map": results.record["map"]})


@pytest.mark.parametrize("design", ["paired", "unpaired", "mixed"])
def test_a_covariate_is_named_only_if_it_was_used(design, tmp_path):
    cells = simulated(design, 12, ["same"] * 3, np.random.default_rng(0), molecules=(3, 10))
    cells.obs["age"] = 20.5 + cells.obs["donor"].astype(int) * 7 % 11
    study = {"donor": "donor", "condition": "condition", "reference": "a", "size_factor": "total"}
    results = varqtl.compare(cells, **study, donor_covariates="age", out=tmp_path, no_report=True)
    text = methods({name: results.record[name] for name in ("fit", "compare")})
    assert ("adjusted for age." in text) == (design != "paired")
    assert ("no donor covariates were used" in text) == (design == "paired")


def test_a_pool_of_whole_donors_is_not_said_to_be_estimated(folders):
    cells = folders.cells()[:, :1].copy()
    cells.obs["pool"] = "pool" + (cells.obs["donor"].cat.codes // 10).astype(str)
    text = methods({"fit": folders.fit("pools", cells, confounders="batch,pool").record["fit"]})
    assert "Effects of batch were estimated" in text
    assert "No effect of pool was estimated" in text
