import numpy as np
import pytest

import varqtl
from varqtl.simulation.cohort import simulate_cohort
from varqtl.simulation.recipe import Recipe


def test_an_eqtl_acts_in_the_cell_types_that_the_truth_names():
    sizes = {"donors": 400, "genes": 12, "mean_qtls": 12, "dispersion_qtls": 0}
    cohort = simulate_cohort(Recipe(**sizes, cell_types=3, mean_effect=0.6))
    cells = cohort.cells
    shares = cells["cell_type"].value_counts(normalize=True).sort_index()
    assert list(shares) == pytest.approx([6 / 11, 3 / 11, 2 / 11], abs=0.02)
    assert sorted(cohort.truth["cell_type"]) == [*["all"] * 9, "type1", "type2", "type3"]
    rates = cohort.counts.toarray() / cells[["total_molecules"]].to_numpy()
    for rate, planted in zip(rates.T, cohort.truth.itertuples(), strict=True):
        [dosage] = cohort.dosages[cohort.variants["variant"] == planted.variant]
        dosage = dosage[cells["donor"].cat.codes]
        for name, own in cells.groupby("cell_type", observed=True).indices.items():
            seen = np.log(rate[own][dosage[own] == 1].mean() / rate[own][dosage[own] == 0].mean())
            assert seen == pytest.approx(
                planted.effect * (planted.cell_type in ("all", name)), abs=0.15
            )


def test_ambient_rna_keeps_its_earlier_keyword(tmp_path):
    sizes = {"donors": 4, "cells": 5, "genes": 2}
    varqtl.simulate(tmp_path, **sizes, soup=0.1)
    varqtl.simulate(tmp_path, **sizes, ambient=0.1)
    with pytest.raises(varqtl.InputError, match="holds other files"):
        varqtl.simulate(tmp_path, **sizes, ambient=0.2)
    with pytest.raises(varqtl.InputError, match="--ambient is 2"):
        varqtl.simulate(tmp_path, **sizes, ambient=2)
