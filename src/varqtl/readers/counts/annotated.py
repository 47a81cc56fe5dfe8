"""Matrices with layers and annotations: AnnData in memory, in .h5ad or in Zarr, and Loom."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varqtl.errors import InputError
from varqtl.readers.annotation import SYMBOL_COLUMNS
from varqtl.readers.columns import as_labels, first_column
from varqtl.readers.counts.blocks import (
    CompressedMatrix,
    DenseMatrix,
    Matrix,
    Pool,
    fault_of,
    gene_table,
    in_memory,
    not_counts,
)
from varqtl.readers.counts.embeddings import embeddings_of_object, embeddings_of_store
from varqtl.readers.counts.hierarchy import (
    open_node,
    read_column,
    refuse_lost_chunks,
    refuse_lost_rows,
)
from varqtl.readers.files import examples
from varqtl.readers.genes import count_ensembl

_ID_COLUMNS = [
    "gene_ids",
    "gene_id",
    "ensembl_id",
    "ensembl_ids",
    "ensembl_gene_id",
    "ensembl",
    "feature_id",
    "accession",
    "id",
]
_R_MISSING = -(2**31)


def from_object(data: Any, layer: str | None, name: str) -> Pool:
    if not all(hasattr(data, part) for part in ("obs", "var", "layers", "raw")):
        raise InputError(f"Counts cannot be a {type(data).__name__}. Give an AnnData or a path.")
    matrices: dict[str | None, Callable[[], Matrix]] = {}
    files = [Path(data.filename)] if data.isbacked else []
    if data.isbacked and data.is_view:
        raise InputError(f"{name}: is a view of a backed AnnData. Call .to_memory() on it first.")
    if data.isbacked:
        with open_node(files[0]) as root:
            keys = _matrix_keys(root)
        matrices = {k: partial(_stored, files[0], keys[k]) for k in (None, "raw") if k in keys}
    else:
        if data.X is not None:
            matrices[None] = lambda: in_memory(data.X)
        if data.raw is not None:
            matrices["raw"] = lambda: in_memory(data.raw.X)
    own_genes = "raw" in matrices
    for key in data.layers:
        if key is not None:
            matrices.setdefault(key, partial(_layer, data, key))
    layer, matrix = choose_layer(name, matrices, layer)
    var = data.raw.var if layer == "raw" and own_genes else data.var
    pool = _pool(name, files, data.obs, var, matrix)
    return replace(pool, embeddings=embeddings_of_object(data))


def _layer(data: Any, key: str) -> Matrix:
    return in_memory(data.layers[key])


def from_store(path: Path, layer: str | None) -> Pool:
    with open_node(path) as root:
        keys = _matrix_keys(root)
    matrices: dict[str | None, Callable[[], Matrix]] = {
        choice: partial(_stored, path, key) for choice, key in keys.items()
    }
    layer, matrix = choose_layer(str(path), matrices, layer)
    obs, var = _read_tables(path, raw=keys[layer].startswith("raw"))
    if path.is_dir() and isinstance(matrix, DenseMatrix):
        with matrix.open() as array:
            refuse_lost_rows(path, array, obs)
    files = sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]
    pool = _pool(str(path), files, obs, var, matrix)
    return replace(pool, embeddings=embeddings_of_store(path, len(obs)))


def _matrix_keys(root: Any) -> dict[str | None, str]:
    keys: dict[str | None, str] = {None: "X"} if "X" in root else {}
    if "layers" in root:
        keys |= {layer: f"layers/{layer}" for layer in root["layers"]}
    for key in ("raw.X", "raw/X"):
        if key in root:
            keys["raw"] = key
    return keys


def _stored(path: Path, key: str) -> Matrix:
    opener = partial(open_node, path, key)
    with opener() as node:
        if hasattr(node, "shape"):
            n_cells, n_genes = node.shape
            return DenseMatrix(opener, (n_cells, n_genes))
        if path.is_dir():
            refuse_lost_chunks(path, node)
        attributes = dict(node.attrs)
        indptr = node["indptr"][:]
    layout = attributes.get("encoding-type") or attributes["h5sparse_format"]
    n_cells, n_genes = attributes["shape" if "shape" in attributes else "h5sparse_shape"]
    return CompressedMatrix(opener, (int(n_cells), int(n_genes)), indptr, "csr" in str(layout))


def _read_tables(path: Path, raw: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    import anndata

    with warnings.catch_warnings(), open_node(path) as root:
        warnings.simplefilter("ignore")  # They are about old layouts and repeated names.
        try:
            if not hasattr(root["obs"], "shape"):
                return _read_frame(root["obs"]), _read_frame(root["raw/var" if raw else "var"])
            # The oldest layout scatters its categories, and only the full reader gathers them.
            old = anndata.read_h5ad(path, backed="r")
            old.file.close()
            return old.obs, old.raw.var if raw else old.var
        except Exception as error:  # anndata has exception types of its own for foreign content.
            raise ValueError(error) from error


def _read_frame(group: Any) -> pd.DataFrame:
    from anndata.io import read_elem

    if group.attrs.get("encoding-version", "0.1.0") != "0.1.0":
        return read_elem(group)
    # SeuratDisk writes this older layout with parts left out: the link from a factor's codes to
    # its levels, which anndata then ignores, and for raw all that marks a table.
    index, levels = group.attrs.get("_index", "_index"), group.get("__categories", {})
    columns = {}
    for name in dict.fromkeys([*np.ravel(group.attrs.get("column-order", [])), *group]):
        if name in (index, "__categories") or not hasattr(group.get(name), "shape"):
            continue
        values = pd.Series(read_column(group[name]))
        if name in levels:
            known = pd.Series(read_column(levels[name]))
            kind = pd.CategoricalDtype(known.unique(), bool(levels[name].attrs.get("ordered")))
            values = values.map(known).astype(kind)
        columns[name] = values.mask(values == _R_MISSING) if values.dtype == np.int32 else values
    names = pd.Index(read_column(group[index]))
    return pd.DataFrame(columns, pd.RangeIndex(len(names))).set_axis(names)


def _pool(name: str, files: list[Path], obs: Any, var: pd.DataFrame, matrix: Matrix) -> Pool:
    var = var.rename(columns=str)
    ids, symbols, notes = var.index.astype(str), None, []
    if column := first_column(var, SYMBOL_COLUMNS):
        symbols = var[column]
    # Scanpy names genes by symbol, makes repeats unique with a suffix, and keeps the ids aside.
    for column in filter(None, (first_column(var, [name]) for name in _ID_COLUMNS)):
        aside = var[column].astype("string")
        if aside.notna().all() and aside.is_unique and count_ensembl(aside) > count_ensembl(ids):
            ids, symbols = aside, ids if symbols is None else symbols
            notes = [f"Gene ids are from the column {column} of the genes."]
    types = first_column(var, ["feature_types", "feature_type"])
    genes = gene_table(ids, symbols, var[types] if types else None)
    cells = obs.copy(deep=False)
    cells.index, cells.columns = cells.index.astype(str), cells.columns.astype(str)
    return Pool(name, files, cells, genes, matrix, notes)


def from_loom(path: Path, layer: str | None) -> Pool:
    with open_node(path) as root:
        n_genes, n_cells = root["matrix"].shape
        cells = _attributes(root["col_attrs"], n_cells)
        rows = _attributes(root["row_attrs"], n_genes)
        keys = {None: "matrix"} | {name: f"layers/{name}" for name in root.get("layers", ())}
    matrices: dict[str | None, Callable[[], Matrix]] = {
        name: partial(DenseMatrix, partial(open_node, path, key), (n_cells, n_genes), True)
        for name, key in keys.items()
    }
    _, matrix = choose_layer(str(path), matrices, layer)

    symbols = first_column(rows, [*SYMBOL_COLUMNS, "Gene"])
    ids = first_column(
        rows, ["Accession", "gene_ids", "gene_id", "ensembl_id", "var_names", "Gene"]
    )
    if not (ids or symbols):
        raise InputError(f"{path}: does not name its genes. Add the row attribute Gene.")
    genes = gene_table(as_labels(rows[ids or symbols]), rows[symbols] if symbols else None)
    barcodes = first_column(cells, ["CellID", "obs_names", "barcode", "cell_names"])
    cells.index = pd.Index(cells.pop(barcodes) if barcodes else cells.index).astype(str)
    return Pool(str(path), [path], cells, genes, matrix)


def _attributes(group: Any, length: int) -> pd.DataFrame:
    """Read the attributes that have one value for each row or column."""
    columns = {
        name: read_column(node)
        for name, node in group.items()
        if getattr(node, "shape", None) in ((length,), (length, 1)) and node.dtype.kind != "V"
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(length))


def choose_layer(
    name: str, matrices: Mapping[str | None, Callable[[], Matrix]], layer: str | None
) -> tuple[str | None, Matrix]:
    """Open the matrix that --layer names. The main one has the key None."""
    if layer == "X" and layer not in matrices:
        layer = None
    if layer not in matrices:
        others = [key for key in matrices if key is not None]
        lack = "has no matrix X" if layer is None else f"has no layer {layer!r}"
        listed = f"Its layers are {examples(others, 10)}." if others else "It has no layers."
        remedy = _point_to_counts(matrices, layer) or "Give a file that holds raw counts."
        raise InputError(f"{name}: {lack}. {listed} {remedy}")
    matrix = matrices[layer]()
    if fault := fault_of(matrix.sample()):
        where = name if layer is None else f"{name} (--layer {layer})"
        raise not_counts(where, fault, _point_to_counts(matrices, layer))
    return layer, matrix


def _point_to_counts(matrices: Mapping[str | None, Callable[[], Matrix]], tried: str | None) -> str:
    raw = [key for key in matrices if key != tried and not fault_of(matrices[key]().sample())]
    if not raw:
        return ""
    if None in raw:
        return "The main matrix does look raw: leave out --layer."
    raw.sort(key=lambda key: "count" not in str(key).lower())
    options = " or ".join(f"--layer {key}" for key in raw)
    return f"Give {options}, which does look raw."
