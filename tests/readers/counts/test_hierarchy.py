import anndata
import numpy as np
import pytest
import zarr
from scipy import sparse

from tests.readers.writers import make_cells, read_matrix
from varqtl.errors import InputError
from varqtl.readers.counts import open_counts

pytestmark = pytest.mark.filterwarnings("ignore:.*(zarr|Zarr)")

LAYOUTS = {
    "v2": (2, {"chunks": (20,)}, "{}"),
    "v3": (3, {"chunks": (20,), "shards": None}, "c/{}"),
    "shards": (3, {"chunks": (10,), "shards": (20,)}, "c/{}"),
}


def saved(matrix, path, layout):
    version, chunking, _ = LAYOUTS[layout]
    cells, root = make_cells(*matrix.shape), zarr.open_group(path, mode="w", zarr_format=version)
    anndata.io.write_elem(root, "obs", cells.obs)
    anndata.io.write_elem(root, "var", cells.var)
    anndata.io.write_elem(root, "X", matrix, dataset_kwargs=chunking)
    return path


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_lost_chunk_of_a_sparse_matrix_is_refused(layout, tmp_path):
    matrix = make_cells(50, 4).X
    matrix.data[::7] = 0
    path = saved(matrix, tmp_path / "c.zarr", layout)
    for array in ("data", "indices", "indptr"):
        for chunk in range(3):
            name = f"X/{array}/{LAYOUTS[layout][2].format(chunk)}"
            (path / name).rename(tmp_path / "aside")
            with pytest.raises(InputError, match=rf"c\.zarr: has lost the chunk file {name}\."):
                open_counts([path])
            (tmp_path / "aside").rename(path / name)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_chunks_that_zarr_leaves_out_are_no_loss(layout, tmp_path):
    dense = make_cells(120, 4).X.toarray()
    dense[:25], dense[25:70] = 0, [3, 0, 0, 0]
    matrix = sparse.csr_matrix(dense)
    matrix.data[62:120] = 0
    path = saved(matrix, tmp_path / "c.zarr", layout)
    for array, chunk in (("indptr", 0), ("indices", 1), ("data", 4)):
        assert not (path / "X" / array / LAYOUTS[layout][2].format(chunk)).exists()
    np.testing.assert_array_equal(read_matrix(open_counts([path])), matrix.toarray())


@pytest.mark.parametrize("others", [0, 1])
@pytest.mark.parametrize("version", [2, 3])
def test_the_cells_totals_show_a_lost_chunk_of_a_dense_matrix(version, others, tmp_path):
    cells, path = make_cells(30, 8), tmp_path / "c.zarr"
    matrix = cells.X.toarray() + 3
    matrix[20:, 4:] = 0
    root = zarr.open_group(path, mode="w", zarr_format=version)
    anndata.io.write_elem(root, "obs", cells.obs.assign(nCount_RNA=matrix.sum(axis=1) + others))
    anndata.io.write_elem(root, "var", cells.var)
    chunks = {"chunks": (10, 4)} | ({"shards": None} if version == 3 else {})
    anndata.io.write_elem(root, "X", matrix, dataset_kwargs=chunks)
    np.testing.assert_array_equal(read_matrix(open_counts([path])), matrix)
    (path / ("X/1.0" if version == 2 else "X/c/1/0")).unlink()
    with pytest.raises(InputError, match=r"lost a chunk file, such as X/.*1.0.*nCount_RNA"):
        open_counts([path])
