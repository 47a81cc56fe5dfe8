"""Joining the user's table of cells to the cells of the counts, by what identifies a cell.

Barcodes are matched by the column that matches the most cells: exactly, or else without `-1` and as
R spells them (`.2` for `-2`). Cells named 0, 1, 2, … are matched by their own column of barcodes.
With a column `pool` in the metadata, each file takes only its own pool's rows. If barcodes recur
between files, add that column, or write them as `POOL_BARCODE`. A pool's name is that of its file
or folder.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from varqtl.arrays import BoolArray
from varqtl.errors import InputError
from varqtl.readers.columns import as_ids, count_rows, first_column, plain, refuse_repeats
from varqtl.readers.counts.blocks import Pool
from varqtl.readers.counts.pools import (
    BARCODE_COLUMNS,
    are_numbers,
    barcode_column,
    pool_names,
    pool_of_cells,
)
from varqtl.readers.files import examples
from varqtl.readers.tables import open_table

_POOL_WORDS = "pool|library|lane|channel|capture|sample|origident|batch"
_SAMPLE = 1000

# A column of the table, the keys of the cells, and the keys of the table's rows.
Keys = tuple[str, pd.Index, pd.Index]


def join_metadata(
    cells: pd.DataFrame, pools: Sequence[Pool], path: Path, notes: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Add the columns of a table of cells, and name those of the same name that they replace."""
    table = open_table(path).frame()
    refuse_repeats(filter(None, table.columns), path, "columns", "Give each its own name.")
    table = table.loc[:, ~table.columns.duplicated()]
    column, ours, theirs = find_keys(cells, pools, table, path)
    remedy = (
        "Keep one row for each cell. Where barcodes recur between pools, add a column pool to the "
        f"cell metadata, with the values {examples(pool_names(pools))}."
    )
    codes, _ = pd.factorize(ours.append(theirs))
    our_codes, their_codes = codes[: len(ours)], codes[len(ours) :]
    listed, used = np.isin(our_codes, their_codes), np.isin(their_codes, our_codes)
    if np.bincount(their_codes[used]).max(initial=0) > 1:
        refuse_repeats(theirs[used], path, "barcodes", remedy)
    if np.bincount(our_codes[listed]).max(initial=0) > 1:
        source = ", ".join(pool.name for pool in pools[:3])
        remedy = remedy if len(pools) > 1 else "Make the barcodes unique."
        refuse_repeats(ours[listed], source, f"barcodes, which {path} cannot tell apart", remedy)
    n_listed = np.bincount(pool_of_cells(pools).codes[listed], minlength=len(pools))
    if n_listed[number := int(n_listed.argmin())] == 0:
        raise InputError(
            f"{path}: lists none of the cells of {pools[number].name}, which begin "
            f"{examples(pools[number].cells.index)}. Add them, or leave that file out."
        )
    table = table[used].set_axis(their_codes[used]).drop(columns=[column, ""], errors="ignore")
    if unlisted := len(ours) - len(table):
        notes.append(f"{unlisted:,} of {len(ours):,} cells are not in {path}.")
    replacing = set(map(plain, table.columns))
    replaced = [name for name in cells if plain(name) in replacing]
    if own := [name for name in replaced if any(name in pool.cells for pool in pools)]:
        notes.append(f"The columns {examples(own, 10)} of {path} replace those of the counts.")
    added = {name: values.array for name, values in table.reindex(our_codes).items()}
    kept = {name: values.array for name, values in cells.drop(columns=replaced).items()}
    return pd.DataFrame(kept | added, index=cells.index), replaced


def find_keys(cells: pd.DataFrame, pools: Sequence[Pool], table: pd.DataFrame, path: Path) -> Keys:
    """Return the keys that match the most cells, by barcode and, where it is given, by pool."""
    files = pd.Index(pool_of_cells(pools), dtype=object)
    best, most, named = None, 0, first_column(table, ["pool"])
    by_file = named and len(pools) > 1 and table[named].isin(pool_names(pools)).any()
    for column, ours, theirs in _candidates(cells, files, table):
        known, listed = set(ours), set(theirs)
        # Numbers always match well, so they serve only where nothing else does.
        if (matched := len(known & listed)) > most and not (most and are_numbers(ours)):
            best, most = (column, ours, theirs), matched
        # Where barcodes recur, a longer key may match more, unless the table gives the pool.
        if most >= min(len(known) if by_file else len(cells), len(table)):
            break
    if best is None:
        column = barcode_column(table) or table.columns[0]
        raise InputError(
            f"{path}: has none of the barcodes of the counts. Those begin {examples(cells.index)}; "
            f"the table's begin {examples(table[column])}. Give the table of these cells, with "
            "their names in a column barcode. Row numbers alone do not identify cells."
        )
    column, ours, theirs = best
    if found := _pool_column(cells, pools, table, ours):
        by_pool, labels = found
        return column, labels + "_" + ours, pd.Index(table[by_pool]) + "_" + theirs
    if named:
        for name, pool in zip(pool_names(pools), pools, strict=True):
            _refuse_strays(theirs.isin(ours[files == name]), table[named], pool, name, path)
    return best


def _candidates(cells: pd.DataFrame, files: pd.Index, table: pd.DataFrame) -> Iterator[Keys]:
    """Yield the pairs of keys that may match, the most literal first."""
    named, own = barcode_column(table), barcode_column(cells)
    names = [cells.index, *([] if own is None else [as_ids(cells[own])])]
    for ours in sorted(names, key=are_numbers):
        if are_numbers(ours):
            columns = _numbering_columns(table, ours)
            yield from ((column, ours, pd.Index(table[column])) for column in columns)
            if named is not None:
                yield named, files + "_" + ours, pd.Index(table[named])
            continue
        columns = [c for c in table if _may_name_cells(table[c].head(_SAMPLE))]
        columns = list(dict.fromkeys([named or table.columns[0], *columns]))
        for spell in (pd.Index, _loosen):
            theirs = {column: spell(pd.Index(table[column])) for column in columns}
            # Seurat's merge puts the pool's name before each barcode.
            for prefix in ("", files + "_"):
                keys = spell(prefix + ours)
                yield from ((column, keys, theirs[column]) for column in columns)


def _numbering_columns(table: pd.DataFrame, numbers: pd.Index) -> list[str]:
    """Return the columns that may hold the cells' numbers. Any count shares values with those."""
    columns = [column for column in table if first_column([column], BARCODE_COLUMNS)]
    if barcode_column(table) is None:
        first = pd.Index(table.iloc[:, 0])
        # Rows that were numbered afresh have lost their cells, unless all numbers are the same.
        is_index = plain(table.columns[0]) in ("", "index", "id") and not count_rows(first)
        columns = [table.columns[0]] if is_index or first.equals(numbers) else []
    if not count_rows(numbers):
        return columns
    # R counts from 1 and pandas from 0, and then each side has a number that the other lacks.
    return [c for c in columns if table[c].isin(numbers).all() or numbers.isin(table[c]).all()]


def _may_name_cells(values: pd.Series) -> bool:
    numbers = pd.to_numeric(values, errors="coerce")
    return bool(values[numbers.isna()].nunique() > len(values) / 10)


def _loosen(barcodes: pd.Index) -> pd.Index:
    """Spell names as R does in a header, and drop Cell Ranger's -1, which some tools leave out."""
    names = barcodes.astype("string[pyarrow]").str.replace(r"[^\w.]", ".", regex=True)
    return names.str.replace(r"^X(\d)|([ACGT])\.1$", r"\1\2", regex=True).astype(object)


def _pool_column(
    cells: pd.DataFrame, pools: Sequence[Pool], table: pd.DataFrame, barcodes: pd.Index
) -> tuple[str, pd.Index] | None:
    """Return the table's column of pools, and each cell's pool in the same terms."""
    files, names = pd.Index(pool_of_cells(pools), dtype=object), set(pool_names(pools))
    if named := first_column(table, ["pool"]):
        listed = set(table[named].unique())
        if own := first_column(cells, ["pool"]):
            labels = as_ids(cells[own])
            telling = barcodes.has_duplicates or labels.nunique() == len(pools)
            if telling and set(labels) <= listed:
                return named, labels
        if names & listed:
            return named, files
    for column in table:
        # One file's name alone may as well be that of a cell type or a donor.
        likely = len(pools) > 1 or re.search(_POOL_WORDS, plain(column))
        if likely and names <= set(table[column].unique()):
            return column, files
    return None


def _refuse_strays(
    matched: BoolArray, labels: pd.Series, pool: Pool, name: str, path: Path
) -> None:
    """Refuse a file that is one pool of the table, yet would take a few rows of the others."""
    shares = pd.Series(matched, labels.index).groupby(labels).mean().sort_values(ascending=False)
    if len(shares) > 1 and shares.iloc[0] > 0.5 and 0 < shares.iloc[1] < 0.1:
        raise InputError(
            f"{path}: the cells of {pool.name} seem to be the pool {shares.index[0]!r}, but a few "
            f"have barcodes listed under {shares.index[1]!r}. Name the pool {name!r} in the column "
            f"{labels.name}, as its file is, or keep only the rows of these cells."
        )
