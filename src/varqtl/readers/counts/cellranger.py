"""Cell Ranger's .h5 file, and folders with a Matrix Market file, from it or from Parse."""

import re
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from varqtl.errors import InputError
from varqtl.readers.columns import first_column
from varqtl.readers.counts.blocks import CompressedMatrix, Part, Pool, gene_table
from varqtl.readers.counts.hierarchy import open_node, read_column
from varqtl.readers.files import examples, open_text
from varqtl.readers.tables import open_table

_MATRIX_NAMES = ("matrix.mtx", "matrix.mtx.gz", "DGE.mtx", "DGE.mtx.gz")


def from_h5(path: Path) -> Pool:
    with open_node(path) as root:
        keys = [key for key in root if f"{key}/barcodes" in root and f"{key}/indptr" in root]
        if len(keys) != 1:
            raise InputError(
                f"{path}: is HDF5 with the entries {examples(root, 6)}, but not AnnData, loom or "
                "a Cell Ranger matrix of one genome. Give filtered_feature_bc_matrix.h5, or "
                "convert the file to .h5ad."
            )
        node = root[keys[0]]
        columns = ["features/id", "features/name", "features/feature_type"]
        if "features" not in node:
            columns = ["genes", "gene_names"]
        genes = gene_table(*(read_column(node[column]) for column in columns))
        cells = pd.DataFrame(index=read_column(node["barcodes"]))
        n_genes, n_cells = map(int, node["shape"][:])
        indptr = node["indptr"][:]
    matrix = CompressedMatrix(partial(open_node, path, keys[0]), (n_cells, n_genes), indptr, True)
    return Pool(str(path), [path], cells, genes, matrix)


def from_folder(path: Path) -> Pool:
    """Read a matrix folder, given as the folder, the one above it, or the matrix file."""
    matrix = _find_matrix(path) if path.is_dir() else path
    # GEO puts many pools in one folder, with a prefix on each file.
    parse = re.fullmatch(r"(.*)(count_matrix|DGE)\.mtx(\.gz)?", matrix.name)
    if parse and any(matrix.parent.glob("*genes.csv*")):
        return _from_parse(path, matrix, parse[1])
    prefix = matrix.name.rpartition("matrix.mtx")[0]
    features = _beside(matrix, [f"{prefix}features.tsv", f"{prefix}genes.tsv"])
    barcodes = _beside(matrix, [f"{prefix}barcodes.tsv"])
    genes = gene_table(*_columns(features)[:3])
    cells = pd.DataFrame(index=_columns(barcodes)[0])
    # Written from an AnnData, the matrix has its cells in rows.
    counts = MarketMatrix(matrix, by_cell=False)
    if counts.shape == (len(genes), len(cells)) and len(genes) != len(cells):
        counts = MarketMatrix(matrix, by_cell=True)
    return Pool(str(path), [matrix, features, barcodes], cells, genes, counts)


def _from_parse(path: Path, matrix: Path, prefix: str) -> Pool:
    features = _beside(matrix, [f"{prefix}all_genes.csv", f"{prefix}genes.csv"])
    metadata = _beside(matrix, [f"{prefix}cell_metadata.csv"])
    listed, cells = open_table(features).frame(), open_table(metadata).frame()
    genes = gene_table(listed["gene_id"], listed.get("gene_name"))
    cells = cells.set_index(first_column(cells, ["bc_wells", "cell_barcode"]) or cells.columns[0])
    counts = MarketMatrix(matrix, by_cell=True)
    return Pool(str(path), [matrix, features, metadata], cells.rename_axis(None), genes, counts)


def _find_matrix(folder: Path) -> Path:
    for pattern in ("[!.]*.mtx*", "[!.]*/[!.]*.mtx*"):
        found = sorted(p for p in folder.glob(pattern) if p.name.endswith(_MATRIX_NAMES))
        if len({str(p).removesuffix(".gz") for p in found}) == 1:
            return found[0]
        if found:
            names = examples(p.relative_to(folder) for p in found)
            raise InputError(f"{folder}: holds several matrices ({names}). Give those you mean.")
    raise InputError(
        f"{folder}: holds neither AnnData Zarr nor a matrix.mtx. Give the folder with matrix.mtx, "
        "features.tsv and barcodes.tsv, or a file of counts."
    )


def _beside(matrix: Path, names: list[str]) -> Path:
    for name in names:
        for path in (matrix.with_name(name), matrix.with_name(f"{name}.gz")):
            if path.is_file():
                return path
    raise InputError(f"{matrix}: has no {' or '.join(names)} beside it. Put that file there.")


def _columns(path: Path) -> list[np.ndarray]:
    with open_text(path, "a list of genes or barcodes") as text:
        table = pd.read_csv(text, sep="\t", header=None, dtype=str, na_filter=False)
    return [values.str.strip().to_numpy(object) for _, values in table.items()]


class MarketMatrix:
    """Text has no random access: it is loaded for its first part, and let go after its last."""

    def __init__(self, path: Path, by_cell: bool) -> None:
        with open_text(path, "a Matrix Market file") as text:
            if not {"coordinate", "general"} <= set(text.readline().lower().split()):
                raise ValueError("it does not begin as a general sparse matrix does")
            lines = (line.split() for line in text if line.strip() and not line.startswith("%"))
            n_rows, n_columns, self.n_entries = map(int, next(lines, []))
            self._first_values = np.array([float(line[2]) for line in islice(lines, 10_000)])
        self.shape = (n_rows, n_columns) if by_cell else (n_columns, n_rows)
        self._path, self._by_cell = path, by_cell
        self._lock = threading.Lock()
        self._loaded: CompressedMatrix | None = None
        self._unread = 0

    def sample(self) -> np.ndarray:
        return self._first_values

    def parts(self, max_entries: int) -> list[Callable[[], Part]]:
        n_parts = min(self.n_entries // max_entries + 1, self.shape[0])
        return [partial(self._read, i, n_parts) for i in range(n_parts)]

    def _read(self, part: int, n_parts: int) -> Part:
        with self._lock:
            if self._loaded is None:
                self._loaded, self._unread = self._load(), n_parts
            matrix = self._loaded
            self._unread -= 1
            if self._unread == 0:
                self._loaded = None
        cuts = np.searchsorted(matrix.indptr, np.linspace(0, matrix.n_entries, n_parts + 1))
        cuts[-1] = self.shape[0]
        return matrix.read(int(cuts[part]), int(cuts[part + 1]))

    def _load(self) -> CompressedMatrix:
        # SciPy's mmread takes every core, and aborts the process on some damaged streams.
        with open_text(self._path, "a Matrix Market file") as text:
            entries = np.loadtxt(text, dtype="i4,i4,f8", comments="%", ndmin=1)[1:]
            if len(entries) != self.n_entries:
                raise ValueError(f"it has {len(entries):,} of its {self.n_entries:,} entries")
            rows, columns, values = (entries[name] for name in entries.dtype.names or ())
            cells, genes = (rows, columns) if self._by_cell else (columns, rows)
            matrix = sparse.csr_array((values, (cells - 1, genes - 1)), shape=self.shape)
        arrays = partial(nullcontext, {"data": matrix.data, "indices": matrix.indices})
        return CompressedMatrix(arrays, self.shape, matrix.indptr, True)
