"""Counts as Scanpy, SeuratDisk and Parse's pipeline write them."""

import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
from scipy import io

from tests.readers.writers import make_cells, read_matrix, write_matrix_folder
from varqtl.errors import InputError
from varqtl.readers.counts import open_counts

CELLS = make_cells(6, 4)
R_MISSING = -(2**31)


@pytest.mark.parametrize("column", ["gene_ids", "ID"])
def test_ids_kept_aside_win_over_symbols_that_look_like_ids(column):
    cells, symbols = CELLS.copy(), ["ENSA", "ACTB", CELLS.var_names[2], "LYZ"]
    cells.var = pd.DataFrame({column: CELLS.var_names}, symbols)
    genes = open_counts([cells]).genes
    assert genes.to_dict("list") == {"gene_id": list(CELLS.var_names), "symbol": symbols}


@pytest.mark.parametrize("layer", [None, "raw"])
def test_seuratdisk(layer, tmp_path):
    with h5py.File(tmp_path / "c.h5ad", "w") as file:
        for prefix in ("", "raw/"):
            for name in ("data", "indices", "indptr"):
                file[f"{prefix}X/{name}"] = getattr(CELLS.X, name)
            file[f"{prefix}X"].attrs.update({"encoding-type": "csr_matrix", "shape": CELLS.shape})
            file[f"{prefix}var/_index"] = list(CELLS.var_names)
            file[f"{prefix}var"].attrs["_index"] = "_index"
        file["obs/_index"] = list(CELLS.obs_names)
        file["obs/donor"] = np.int32([0, 1, 2, R_MISSING, 1, 0])
        file["obs/__categories/donor"] = ["1", "2", "10"]
        file["obs/age"] = np.int32([30, 40, R_MISSING, 50, 40, 30])
        marks = {"encoding-type": "dataframe", "encoding-version": "0.1.0", "_index": "_index"}
        file["obs"].attrs.update(marks | {"column-order": ["donor", "age"]})
    counts = open_counts([tmp_path / "c.h5ad"], layer=layer)
    assert list(map(str, counts.cells["donor"])) == ["1", "2", "10", "nan", "2", "1"]
    np.testing.assert_array_equal(counts.cells["age"], [30, 40, np.nan, 50, 40, 30])
    assert list(counts.genes["gene_id"]) == list(CELLS.var_names)
    np.testing.assert_array_equal(read_matrix(counts), CELLS.X.toarray())


@pytest.mark.parametrize("name", ["count_matrix.mtx", "DGE.mtx"])
def test_parse(name, tmp_path):
    cells, folder = make_cells(4, 4), tmp_path / "DGE_filtered"
    folder.mkdir()
    io.mmwrite(folder / name, cells.X, symmetry="general")
    cells.obs.to_csv(folder / "cell_metadata.csv", index_label="bc_wells")
    genes = cells.var.rename(columns={"symbol": "gene_name"})
    genes.to_csv(folder / "all_genes.csv", index_label="gene_id")
    for source in (folder, tmp_path, folder / name):
        counts = open_counts([source])
        assert counts.cells.to_dict() == cells.obs.to_dict()
        assert counts.genes.set_index("gene_id").to_dict() == cells.var.to_dict()
        np.testing.assert_array_equal(read_matrix(counts), cells.X.toarray())


def test_a_matrix_folder_with_its_cells_in_rows(tmp_path):
    (write_matrix_folder(CELLS, tmp_path) / "matrix.mtx.gz").unlink()
    io.mmwrite(tmp_path / "matrix.mtx", CELLS.X)
    np.testing.assert_array_equal(read_matrix(open_counts([tmp_path])), CELLS.X.toarray())


def test_zstandard(tmp_path):
    CELLS.copy().write_h5ad(tmp_path / "c.h5ad", compression=hdf5plugin.FILTERS["zstd"])
    # In a process of its own, since this one has loaded the filter to write the file.
    code = "import sys, varqtl.readers.counts as c; print(c.open_counts(sys.argv[1:]).n_entries)"
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "c.h5ad"])
    assert int(printed) == CELLS.X.nnz


def test_a_file_that_another_process_is_writing_is_called_locked(tmp_path):
    CELLS.copy().write_h5ad(path := tmp_path / "c.h5ad")
    code = "import h5py, sys; f = h5py.File(sys.argv[1], 'r+'); print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match=r"c\.h5ad: is locked.*Close it"):
            open_counts([path])
    assert open_counts([path]).n_entries == CELLS.X.nnz
