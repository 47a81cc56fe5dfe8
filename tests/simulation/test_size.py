import tracemalloc

import pytest

import varqtl
from varqtl.simulation.cohort import simulate_cohort
from varqtl.simulation.recipe import Recipe
from varqtl.simulation.size import peak_bytes


@pytest.mark.parametrize(
    "sizes",
    [
        {"genes": 60},
        {"genes": 60, "molecules": (0.05, 0.3)},
        {"genes": 10, "donors": 3000, "cells": (1, 1), "variants": 200},
    ],
)
def test_the_estimate_is_near_the_memory_that_is_taken(sizes):
    tracemalloc.start()
    simulate_cohort(Recipe(**sizes))
    taken = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes(Recipe(**sizes)) == pytest.approx(taken, rel=0.4)


def test_a_cohort_beyond_any_memory_is_refused_and_a_smaller_one_can_follow(tmp_path):
    with pytest.raises(varqtl.InputError, match=r"would take about [\d,]{6} GB.*fewer --donors"):
        varqtl.simulate(tmp_path / "out", donors=100_000, genes=20_000, cells=1000)
    assert varqtl.simulate(tmp_path / "out", donors=5, genes=2).cells.exists()
