import numpy as np
import pytest

import varqtl
from varqtl.analyses.compare.show import methods
from verification.composition import responding
from verification.conditions import compared, simulated

STUDY = {"donor": "donor", "condition": "condition", "reference": "a", "size_factor": "total"}
STUDY |= {"no_report": True, "model": "nb", "traits": "mean"}


def test_induced_genes_do_not_make_the_others_fall(tmp_path):
    cells = responding("paired", 8, 600, np.random.default_rng(0))
    sums = [cells.X[(cells.obs["condition"] == level).to_numpy()].sum(axis=0) for level in "ab"]
    shift = np.log(np.divide(*(each[30:].sum() / each.sum() for each in sums[::-1])))
    results = varqtl.compare(cells, out=tmp_path, **STUDY)
    same = results.comparison.query("gene_id.str.startswith('same')")
    assert same["beta"].mean() == pytest.approx(0, abs=0.015)
    assert (same["pvalue"] <= 0.05).mean() < 0.09
    assert (results.comparison.drop(same.index)["qvalue"] <= 0.05).all()
    assert results.record["compare"]["comparisons"][0]["scale"] == pytest.approx(
        np.exp(shift), 0.04
    )
    assert "scaled" in results.summary()
    assert "biweight" in " ".join(methods(results.record["compare"]))

    plain = compared(cells, traits="mean", no_scaling=True).query("kind == 'same'")
    assert plain["beta"].mean() == pytest.approx(shift, abs=0.04)
    assert shift < -0.08


@pytest.mark.parametrize(("genes", "whole"), [(150, True), (500, False)])
def test_a_panel_or_the_users_own_size_factors_keep_a_change_in_all_genes(tmp_path, genes, whole):
    cells = simulated("paired", 4, ["third"] * genes, np.random.default_rng(0), cells=(20, 30))
    if whole:
        cells.obs["total"] = np.ceil(cells.obs["total"])
    results = varqtl.compare(cells, out=tmp_path, **STUDY)
    assert results.comparison["beta"].mean() == pytest.approx(np.log(1 / 3), abs=0.1)
    assert "not scaled" in results.summary()
