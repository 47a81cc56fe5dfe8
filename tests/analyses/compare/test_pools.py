import numpy as np
import pandas as pd
import pytest

import varqtl
from varqtl.analyses.compare.show import methods
from verification.conditions import compared
from verification.own_pools import pooled

STUDY = {"donor": "donor", "condition": "condition", "reference": "a", "size_factor": "total"}
STUDY |= {"no_report": True, "model": "nb", "traits": "mean"}


def study(design="unpaired", pools=3, genes=200):
    sizes, rng = ([1] * pools,) * 2, np.random.default_rng(0)
    return pooled(design, 24, sizes, 0.2, ["same"] * genes, rng, cells=(20, 40))


@pytest.mark.parametrize("design", ["unpaired", "paired"])
def test_pools_are_the_replicates_whether_found_or_named(design, tmp_path):
    cells = study(design)
    found = varqtl.compare(cells, out=tmp_path, **STUDY)
    assert "levels of pool" in found.summary()
    assert "levels of pool" in " ".join(methods(found.record["compare"]))
    assert (found.comparison["pvalue"] <= 0.05).mean() < 0.09
    cells.obs = cells.obs.rename(columns={"pool": "tube"})
    named = compared(cells, traits="mean", confounders="tube")
    np.testing.assert_allclose(named["pvalue"], found.comparison["pvalue"])
    assert (compared(cells, traits="mean")["pvalue"] <= 0.05).mean() > 0.2


def test_one_pool_for_each_condition_is_pointed_out(tmp_path):
    results = varqtl.compare(study(pools=1, genes=3), out=tmp_path, **STUDY)
    assert "include any between the levels of pool" in results.summary()


def test_pools_that_hold_both_conditions_or_one_sample_change_nothing():
    cells = study("paired", genes=12)
    del cells.obs["pool"]
    plain = compared(cells, traits="mean")
    cells.obs["pool"] = cells.obs["donor"].astype(int) // 6
    cells.obs["sample"] = cells.obs["donor"].astype(str) + cells.obs["condition"].astype(str)
    for options in ({}, {"confounders": "sample"}):
        pd.testing.assert_frame_equal(compared(cells, traits="mean", **options), plain)
