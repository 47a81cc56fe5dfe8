import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import varqtl
from varqtl.scan import cell_columns
from varqtl.scan.cell_columns import CellColumns


@pytest.fixture
def cells():
    rng, n = np.random.default_rng(0), 90
    obs = {
        "donor": rng.choice(["a", "b", "c", ""], n),
        "time": np.where(rng.random(n) < 0.1, np.nan, rng.random(n)),
        "arm": pd.Categorical(rng.choice(["x", "y", None], n)),
        "cluster": pd.Categorical(rng.integers(3, size=n)),
        "kept": rng.random(n) < 0.5,
        "gaps": pd.array([None, *range(n - 1)], "Int64"),
    }
    return anndata.AnnData(
        rng.poisson(3, (n, 4)),
        obs=pd.DataFrame(obs, pd.Index([f"cell{i}" for i in range(n)], dtype=object)),
        obsm={
            "X_pca": rng.random((n, 60)),
            "table": pd.DataFrame({"word": "w"}, [f"cell{i}" for i in range(n)]),
            "sparse": scipy.sparse.csr_matrix(np.eye(n)),
        },
    )


@pytest.mark.parametrize("source", ["object", "pools", "cells.h5ad", "cells.zarr"])
def test_the_store_keeps_columns_and_embeddings_with_their_cells(
    cells, source, tmp_path, monkeypatch
):
    monkeypatch.setattr(cell_columns, "_ROWS_PER_GROUP", 16)
    given = [cells[:40].copy(), cells[40:].copy()] if source == "pools" else cells
    if "." in source:
        given = tmp_path / source
        (cells.write_h5ad if source.endswith("h5ad") else cells.write_zarr)(given)
    store = varqtl.fit(given, donor="donor", size_factor="sum", out=tmp_path / "out").store
    columns, own = CellColumns(store), cells[list(store.table("cells")["barcode"])]

    assert 0 < own.n_obs < cells.n_obs
    embedded = set(columns.names()) - set(columns.names(embeddings=False))
    assert embedded == {f"X_pca:{k}" for k in range(1, 51)}
    np.testing.assert_allclose(columns.read("X_pca:2"), own.obsm["X_pca"][:, 1], rtol=1e-6)
    for name in ("time", "kept", "gaps", "cluster"):
        np.testing.assert_array_equal(columns.read(name).astype(float), own.obs[name].astype(float))
    assert list(columns.read("arm").astype(str)) == list(own.obs["arm"].astype(str))
    some = np.array([17, 20, 50])
    np.testing.assert_array_equal(columns.read("time", some), own.obs["time"].iloc[some])


def test_a_column_of_mixed_types_is_kept_as_text(cells, tmp_path):
    cells.obs["mixed"] = [1, "two", None] * 30
    store = varqtl.fit(cells, donor="donor", size_factor="sum", out=tmp_path).store
    assert set(CellColumns(store).read("mixed").fillna("none")) == {"1", "two", "none"}


def test_a_changed_embedding_is_another_input(cells, tmp_path):
    varqtl.fit(cells, donor="donor", size_factor="sum", out=tmp_path)
    cells.obsm["X_pca"] = -cells.obsm["X_pca"]
    with pytest.raises(varqtl.InputError, match="other cells"):
        varqtl.fit(cells, donor="donor", size_factor="sum", out=tmp_path)
