import numpy as np
import pytest

from verification.conditions import compared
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
