import numpy as np
import pytest

from verification.conditions import compared
from verification.leaked_responses import two_types
from verification.unequal_droplets import in_droplets


@pytest.mark.parametrize(
    ("genes", "trait", "types"),
    [(150, "dispersion", False), (12, "dispersion", False), (150, "mean", True)],
)
def test_more_ambient_rna_in_one_condition_is_no_difference(genes, trait, types):
    rng, sizes = np.random.default_rng(0), {"cells": (80, 120), "molecules": (3, 10)}
    cells = in_droplets(30, (0.01, 0.09), (0, 0), types, ["same"] * genes, rng, **sizes)
    tests, plain = (compared(cells, traits=trait, contamination=each) for each in (None, 0))
    assert (plain["pvalue"] <= 0.05).mean() > 0.15
    assert (tests["pvalue"] <= 0.05).mean() < 0.09
    np.testing.assert_allclose(tests["beta"], plain["beta"])
    assert ((tests["beta_low"] <= 0) & (tests["beta_high"] >= 0)).mean() > 0.91
    assert (abs(tests["beta"] / tests["se"])[tests["pvalue"] > 0.5] < 0.7).all()


def test_a_response_of_one_cell_type_is_none_in_another():
    kinds, sizes = ["same", "alone", "shared"] * 15, {"molecules": (3, 10)}
    cells = two_types(0, kinds, np.random.default_rng(0), **sizes)
    tests, plain = (
        compared(cells, traits="mean", contamination=each).set_index(["group", "kind"]).sort_index()
        for each in (None, 0)
    )
    assert (plain.loc[("B", "alone"), "pvalue"] <= 0.05).mean() > 0.6
    assert (tests.loc[("B", "alone"), "pvalue"] <= 0.05).mean() < 0.1
    assert tests.loc[("B", "alone")].eval("beta_low < 0 < beta_high").mean() > 0.9
    assert (tests.loc[("A", "alone"), "qvalue"] <= 0.05).all()
