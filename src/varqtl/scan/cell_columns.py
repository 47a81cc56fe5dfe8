"""The store's copy of the cells' columns and embeddings, from which a scan takes its contexts."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from varqtl.arrays import FloatArray, IntArray
from varqtl.folder.atomic import atomic
from varqtl.scan.store import CONFOUNDER_PREFIX, Store

_COLUMNS = "cell_columns.parquet"
_ROWS_PER_GROUP = 1 << 16


def write_columns(cells: pd.DataFrame, order: IntArray, folder: Path) -> None:
    """Write the rows `order` of the cells' table, a few at a time."""
    cells = cells.loc[:, ~cells.columns.duplicated()]
    with atomic(folder / _COLUMNS) as temporary:
        schema = _as_arrow(cells.iloc[:0]).schema
        with pq.ParquetWriter(temporary, schema, compression="zstd") as writer:
            for first in range(0, len(order), _ROWS_PER_GROUP):
                writer.write_table(_as_arrow(cells.iloc[order[first : first + _ROWS_PER_GROUP]]))


def _as_arrow(cells: pd.DataFrame) -> pa.Table:
    """Keep numbers and categories as such. Anything else is text, as Parquet cannot mix types."""
    columns = {}
    for name, values in cells.items():
        if values.dtype.kind in "biuf" and not isinstance(values.dtype, pd.SparseDtype):
            columns[str(name)] = pa.array(values, from_pandas=True)
        elif isinstance(values.dtype, pd.CategoricalDtype):
            labels = pa.array(values.cat.categories.astype(str), pa.string())
            codes = values.cat.codes.to_numpy(np.int32)
            columns[str(name)] = pa.DictionaryArray.from_arrays(codes, labels, codes < 0)
        else:
            columns[str(name)] = pa.array(values.astype(object).astype("string"), pa.string())
    return pa.table(columns)


def write_embedding(names: list[str], values: FloatArray, number: int, folder: Path) -> None:
    rows = pa.table(dict(zip(names, values, strict=True)))
    with atomic(folder / f"embedding-{number:03d}.parquet") as temporary:
        pq.write_table(rows, temporary, use_dictionary=False, compression="none")


@dataclass(frozen=True)
class CellColumns:
    """Reads them in the order of the store's cells."""

    store: Store

    @property
    def complete(self) -> bool:
        """A fit of varqtl 0.1.0 kept only the confounders, and what is constant within donors."""
        return self._file(_COLUMNS).exists()

    def _file(self, name: str) -> Path:
        return self.store.path / "store" / name

    @cached_property
    def _sources(self) -> dict[str, tuple[Path, str]]:
        files = [self._file(_COLUMNS), *sorted(self._file("").glob("embedding-*.parquet"))]
        if not self.complete:
            files = [self._file("donor_columns.parquet")]
        found = {name: (file, name) for file in files for name in pq.read_schema(file).names}
        for name in self.store.options["confounders"]:
            found.setdefault(name, (self._file("cells.parquet"), CONFOUNDER_PREFIX + name))
        return found

    def names(self, embeddings: bool = True) -> list[str]:
        return [
            name
            for name, (file, _) in self._sources.items()
            if embeddings or not file.name.startswith("embedding")
        ]

    def read(self, name: str, cells: IntArray | None = None) -> pd.Series:
        """Return a column, for all cells or for some in ascending order."""
        file, column = self._sources[name]
        with pq.ParquetFile(file) as source:
            if cells is not None and file.name == _COLUMNS:
                first, last = cells[[0, -1]] // _ROWS_PER_GROUP
                rows = source.read_row_groups(range(first, last + 1), [column])
                return rows[0].take(cells - first * _ROWS_PER_GROUP).to_pandas().rename(name)
            values = source.read([column])[0].to_pandas().rename(name)
        if file.name == "donor_columns.parquet":
            donors = pd.factorize(self.store.units["donor"], sort=True)[0]
            values = values.iloc[np.repeat(donors, self.store.units["n_cells"])]
        return (values if cells is None else values.iloc[cells]).reset_index(drop=True)
