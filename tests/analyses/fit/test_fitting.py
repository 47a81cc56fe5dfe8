import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import varqtl


@pytest.fixture
def cells(small_study):
    return anndata.read_h5ad(small_study.cells)


def fit(cells, out, **options):
    return varqtl.fit(cells, donor="donor", out=out, **{"size_factor": "total_molecules"} | options)


def test_each_row_holds_the_likelihood_of_its_own_cells(cells, tmp_path):
    cells.obs["Cell Type"] = np.where(np.arange(cells.n_obs) % 3, "T / NK", "B")
    results = fit(cells, tmp_path, confounders="batch", min_cells=5)
    fits = pd.read_parquet(tmp_path / "fits.parquet")
    assert len(fits) == 2 * 24 * 80
    for row in fits.query("phi > 1e-4").sample(25, random_state=0).itertuples():
        group = cells[cells.obs["Cell Type"] == row.group, row.gene_id]
        effects = results.confounders(row.group, row.gene_id).set_index("level")["beta"]
        shifts = effects[group.obs["batch"]].to_numpy()
        own = (group.obs["donor"] == row.donor).to_numpy()
        mean = (group.obs["total_molecules"] * np.exp(shifts - shifts.mean()))[own] * row.mu
        counts = group.X.toarray()[own, 0]
        mass = stats.nbinom.pmf(counts, 1 / row.phi, 1 / (1 + mean * row.phi))
        assert (row.n_cells, row.n_molecules) == (own.sum(), counts.sum())
        assert row.loglik == pytest.approx(
            np.log(row.pi * (counts == 0) + (1 - row.pi) * mass).sum()
        )


def test_the_sum_of_a_cell_is_its_size_factor_and_every_loss_is_recorded(cells, tmp_path):
    cells.obs["donor"] = cells.obs["donor"].astype(object)
    cells.obs.loc[cells.obs_names[:2], "donor"] = None
    cells.obs.loc[cells.obs_names[2:5], "donor"] = ["rare", "rare", "empty"]
    cells.X = cells.X.multiply((np.arange(cells.n_obs) != 4)[:, None]).tocsr()
    results = fit(cells, tmp_path / "sum", size_factor="sum")
    dropped = results.record["fit"]["dropped"]
    assert dropped["cells"] == {"no donor": 2, "no molecules": 1}
    assert {each["donor"]: each["reason"] for each in dropped["donors"]} == {
        "empty": "no molecules",
        "rare": "too few cells",
    }
    rare = results.fits(donor="rare")
    assert (rare["status"] == "too_few_cells").all()
    assert rare["mean"].isna().all()
    cells.obs["total_molecules"] = np.ravel(cells.X.sum(axis=1))
    pd.testing.assert_frame_equal(results.fits(), fit(cells, tmp_path / "column").fits())


def test_diagnostics_add_columns_and_change_no_estimate(cells, scanned, tmp_path):
    fits = fit(cells, tmp_path, diagnostics=True).fits()
    pd.testing.assert_frame_equal(fits[scanned.fits().columns], scanned.fits())
    for name in ("gof_pvalue", "zero_inflation_pvalue"):
        assert fits[name].between(0, 1).all()
        assert (fits[name] <= 0.05).mean() < 0.07


def test_changed_cells_in_memory_are_other_cells(cells, tmp_path):
    fit(cells, tmp_path)
    fit(cells.copy(), tmp_path)
    cells.X.data[0] += 1
    with pytest.raises(varqtl.InputError, match="other cells"):
        fit(cells, tmp_path)


def test_damage_that_shows_late_leaves_a_folder_that_can_be_used_again(cells, tmp_path):
    damaged = anndata.concat([cells] * 4, index_unique="-")
    damaged.X.data[len(damaged.X.data) // 3] = -1
    damaged.write_h5ad(tmp_path / "damaged.h5ad")
    with pytest.raises(varqtl.InputError, match="negative"):
        fit(tmp_path / "damaged.h5ad", tmp_path / "out")
    assert len(fit(cells, tmp_path / "out").fits()) == 24 * 80
