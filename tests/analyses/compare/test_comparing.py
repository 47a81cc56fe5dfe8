import anndata
import numpy as np
import pandas as pd
import pytest

import varqtl
from verification.conditions import compared, simulated

KINDS = ["same"] * 60 + ["third"] * 20 + ["noisier"] * 20
STUDY = {"donor": "donor", "condition": "condition", "size_factor": "total", "no_report": True}


def study(design="paired", donors=8, kinds=KINDS):
    return simulated(design, donors, kinds, np.random.default_rng(0), molecules=(3, 10))


@pytest.mark.parametrize("design", ["paired", "unpaired", "mixed"])
def test_planted_differences_are_found_under_their_trait(design):
    tests = compared(study(design, 16)).set_index(["kind", "trait"]).sort_index()
    assert tests.loc["third", "mean"]["beta"].mean() == pytest.approx(np.log(1 / 3), abs=0.1)
    assert (tests.loc["third", "mean"]["qvalue"] <= 0.05).all()
    assert (tests.loc["noisier", "dispersion"]["beta"] > 0).mean() > 0.9
    plain = compared(study(design, 16), traits="dispersion", contamination=0)
    plain = plain.query("kind == 'noisier'")["pvalue"].to_numpy()
    assert np.median(plain) < 0.01
    # Foreign RNA costs little where neither the means nor most genes' dispersions differ.
    assert np.median(tests.loc["noisier", "dispersion"]["pvalue"] / plain) < 2
    for null in [("third", "dispersion"), ("noisier", "mean"), ("same", "variance")]:
        assert tests.loc[null]["pvalue"].median() > 0.2


def test_the_other_reference_and_another_order_of_cells_flip_only_the_sign():
    cells = study("mixed")
    first, second = compared(cells), compared(cells[::-1, ::-1].copy(), reference="b")
    np.testing.assert_allclose(second["beta"], -first["beta"], rtol=1e-5, atol=1e-8)
    np.testing.assert_allclose(second["pvalue"], first["pvalue"], rtol=1e-4)


def test_a_covariate_takes_its_share_of_a_difference():
    cells = study("unpaired", 20, ["same"] * 30)
    donors = cells.obs["donor"].astype(int)
    cells.obs["sex"] = np.where(donors < np.where(cells.obs["condition"] == "a", 4, 16), "f", "m")
    cells.obs["total"] *= np.where(cells.obs["sex"] == "f", 0.5, 1)
    table = cells.obs[["donor", "sex"]].drop_duplicates()
    plain, from_cells, from_table = (
        compared(cells, traits="mean", **options)["beta"]
        for options in ({}, {"donor_covariates": "sex"}, {"covariates": table})
    )
    assert plain.mean() == pytest.approx(0.6 * np.log(2), abs=0.1)
    assert from_cells.mean() == pytest.approx(0, abs=0.1)
    np.testing.assert_allclose(from_table, from_cells)


def test_every_gene_group_and_level_has_its_rows(tmp_path):
    cells = study(donors=4, kinds=["same"] * 12)
    cells.X = cells.X.toarray() * (np.arange(12) > 0)
    cells.obs["condition"] = cells.obs["condition"].where(np.arange(len(cells)) % 4 > 0, "c")
    cells.obs["cell_type"] = np.where(cells.obs["donor"] == "0", "rare", "common")
    results = varqtl.compare(cells, reference="a", out=tmp_path, **STUDY)
    table = pd.read_csv(tmp_path / "comparison.tsv", sep="\t")
    assert len(table) == 2 * 12 * 3 * 2
    assert table.groupby(["group", "status"]).size().to_dict() == {
        ("common", "not_expressed"): 6,
        ("common", "tested"): 66,
        ("rare", "too_few_donors"): 72,
    }
    assert "Donors for b: 3 paired (common)" in results.summary()


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        ("paired", {"confounders": "run"}, "confounder run cannot be told from condition"),
        ("unpaired", {"confounders": "run"}, "confounder run cannot be told from condition"),
        ("paired", {"confounders": "dose"}, "confounder dose cannot be told from condition"),
        ("unpaired", {"donor_covariates": "run"}, "covariate run cannot be told from condition"),
        ("paired", {"reference": "A"}, "Did you mean a?"),
        ("paired", {"by": "condition"}, "no group holds two conditions"),
        ("paired", {"donor": "run"}, "too few donors"),
        ("paired", {"categorical": "rum"}, "no column 'rum'"),
    ],
)
def test_a_study_that_cannot_answer_is_refused_before_the_fit(tmp_path, design, options, message):
    cells = study(design, kinds=["same"] * 3)
    cells.obs["run"] = "run_" + cells.obs["condition"]
    cells.obs["dose"] = np.where(cells.obs["condition"] == "a", 0.0, 2.5)
    with pytest.raises(varqtl.InputError, match=message):
        varqtl.compare(cells, out=tmp_path / "out", **STUDY | {"reference": "a"} | options)
    assert not (tmp_path / "out").exists()


def test_interferon_raises_isg15(data, tmp_path, command):
    file = data / "kang2018" / "ctrl_stim_3donors.h5ad"
    words = "--donor donor --condition condition --reference ctrl --size-factor total_molecules"
    assert command("compare", file, *words.split(), "--out", tmp_path).exit_code == 0
    tests = varqtl.Results(tmp_path).comparison
    tests = tests.query("gene_id == 'ISG15' and trait == 'mean' and status == 'tested'")
    assert len(tests) >= 6
    assert (tests["beta"] > 1).all()
    assert (tests["qvalue"] <= 0.05).all()
    assert "ISG15" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_condition_with_fewer_cells_is_no_less_variable(tmp_path):
    rng, n_genes = np.random.default_rng(0), 150
    obs = pd.DataFrame({"donor": np.repeat(np.arange(40), 115).astype(str), "total": 1.0})
    obs = obs.assign(condition=np.tile(["a"] * 100 + ["b"] * 15, 40)).rename(index=str)
    counts = rng.poisson(rng.gamma(0.5, 6, (len(obs), n_genes)))
    cells = anndata.AnnData(counts, obs)
    results = varqtl.compare(cells, reference="a", out=tmp_path, model="nb", **STUDY)
    betas = results.comparison.groupby("trait")["beta"].mean()
    # With all cells, the dispersion would fall from 1.96 to 1.76.
    assert betas["dispersion"] == pytest.approx(0, abs=0.06)
    assert "1,200 of 4,600 cells" in results.summary()
