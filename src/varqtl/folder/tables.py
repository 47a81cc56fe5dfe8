"""Build and write tables by their declared columns."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from varqtl.arrays import IntArray
from varqtl.folder.atomic import Parts, atomic
from varqtl.folder.columns import TEXT, Table

_TSV_FIELDS = 500_000
# In a study of several groups, a table with more rows than this keeps only some digits.
HUGE = 1_000_000
_FORMULA = r"(?s)^(\s*[=+\-@].)"


def labels(names: Sequence[str | None] | pd.Series | pa.Array, codes: IntArray) -> pa.Array:
    """Return `names[codes]` as a text column, without repeating the text in memory."""
    distinct = pa.array(names, TEXT).dictionary_encode()
    return distinct.take(np.ravel(codes))


def build(table: Table, columns: Mapping[str, Any] | pd.DataFrame) -> pa.Table:
    """Return the given columns in their declared order and types, with NaN as null."""
    types = {field.name: field.type for field in table.schema}
    if undeclared := set(columns) - set(types):
        raise KeyError(f"{table.file} does not declare {sorted(undeclared)}")
    return pa.table(
        {name: _column(columns[name], types[name]) for name in types if name in columns}
    )


def _column(values: Any, kind: pa.DataType) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    return pa.array(values, from_pandas=True).cast(kind)


def from_rows(table: Table, rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """Return rows as a table with every declared column; what a row lacks is null."""
    return build(table, {c.name: [row.get(c.name) for row in rows] for c in table.columns})


def shortened(rows: pa.Table, digits: int, upward: Collection[str] = ()) -> pa.Table:
    """Cut floats towards 0, by no more than printing so many digits can, so that they compress."""
    spare = np.uint64(2 ** int(52 + np.log2(5 / 10**digits)) - 1)
    for index, field in enumerate(rows.schema):
        if pa.types.is_float64(field.type):
            bits = rows[index].to_numpy().view(np.uint64)
            values = ((bits + spare if field.name in upward else bits) & ~spare).view(np.float64)
            rows = rows.set_column(index, field, pa.array(values, from_pandas=True))
    return rows


def parquet_options(schema: pa.Schema, short: bool = False) -> dict[str, Any]:
    """Return the settings of every Parquet file. Only `short` floats repay time spent on them."""
    floats = [field.name for field in schema if pa.types.is_floating(field.type)]
    packing = {"compression": "zstd", "use_byte_stream_split": floats} if short else {}
    return packing | {
        "use_dictionary": [name for name in schema.names if name not in floats],
        "write_statistics": [name for name in ("group", "gene_id") if name in schema.names],
        # Without Arrow's own schema, labels read back as plain text.
        "store_schema": False,
    }


def write_parquet(rows: pa.Table, path: Path) -> None:
    with atomic(path) as temporary:
        pq.write_table(rows, temporary, **parquet_options(rows.schema))


@contextmanager
def parquet_writer(
    table: Table, path: Path, digits: int | None = None
) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that appends rows to a file, so that a long table is never held whole.

    With `digits`, floats are cut to so many. Errors are rounded up, and so never claim more.
    """
    with atomic(path) as temporary, ExitStack() as stack:
        writers: list[pq.ParquetWriter] = []

        def write(rows: pa.Table) -> None:
            # The first rows settle which text columns come as labels.
            if not writers:
                settings = parquet_options(rows.schema, digits is not None)
                writer = pq.ParquetWriter(temporary, rows.schema, **settings)
                writers.append(stack.enter_context(writer))
            writers[0].write_table(shortened(rows, digits, ["se"]) if digits else rows)

        yield write
        if not writers:
            write(table.schema.empty_table())


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write one of the folder's own tables, so that it reads back with the same types."""
    with atomic(path) as temporary:
        pq.write_table(pa.Table.from_pandas(frame, preserve_index=False, nthreads=1), temporary)


def read_parts(table: Table, parts: Parts) -> pa.Table:
    """Return the rows of all parts that are there, in order. A column that one lacks is null."""
    found = [pq.ParquetFile(file).read() for file in sorted(parts.path.glob("part-*"))]
    return pa.concat_tables([table.schema.empty_table(), *found], promote_options="default")


def to_frame(rows: pa.Table) -> pd.DataFrame:
    """Convert to pandas. Whole numbers stay whole where some are null."""
    frame = rows.to_pandas()
    gapped = [
        f.name for f in rows.schema if pa.types.is_integer(f.type) and rows[f.name].null_count
    ]
    return frame.astype(dict.fromkeys(gapped, "Int64"))


def as_inert_text(rows: pa.Table) -> pa.Table:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    rows = rows.rename_columns([re.sub(_FORMULA, r"'\1", name) for name in rows.column_names])
    for index, field in enumerate(rows.schema):
        if pa.types.is_string(field.type) or pa.types.is_large_string(field.type):
            inert = pc.replace_substring_regex(rows[index], _FORMULA, r"'\1")
            rows = rows.set_column(index, field, inert)
    return rows


def write_tsv(rows: pa.Table, path: Path) -> None:
    """Write tab-separated text. A null is an empty field."""
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(as_inert_text(rows.slice(0, 0)).column_names)
        for start in range(0, len(rows), step := max(_TSV_FIELDS // rows.num_columns, 1)):
            columns = as_inert_text(rows.slice(start, step)).columns
            writer.writerows(zip(*map(_fields, columns), strict=True))


def _fields(column: pa.ChunkedArray) -> list:
    if not pa.types.is_floating(column.type):
        return column.to_pylist()
    values = column.to_numpy()
    # As one of Python's floats, a narrower one would gain digits.
    fields = values if values.dtype == np.float64 else values.astype(str)
    return np.where(np.isnan(values), "", fields.astype(object)).tolist()


def finish_parts(table: Table, parts: Parts) -> None:
    """Give a large table its final name. One without rows gets a part that holds its columns."""
    if not any(parts.path.glob("part-*")):
        write_parquet(table.schema.empty_table(), parts.part(0))
    parts.finish()


def declared(table: Table, rows: pa.Table) -> pa.Table:
    """Return rows with just the table's columns. One that an older release lacked is null."""
    columns = [
        rows[each.name] if each.name in rows.column_names else pa.nulls(len(rows), each.type)
        for each in table.schema
    ]
    return pa.Table.from_arrays(columns, names=table.schema.names)
