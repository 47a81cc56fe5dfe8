"""The names of the pools, and their cells in one table."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from varqtl.readers.columns import as_labels, first_column, plain
from varqtl.readers.counts.blocks import Pool
from varqtl.readers.files import examples

_SUFFIXES = r"(\.(gz|h5ad|h5|zarr|loom|mtx|tsv|csv|txt))+$"
_TOOL_NAMES = (
    r"[._-]?((sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces)(_h5)?|matrix)$"
    r"|^(outs|count|DGE|DGE_(un)?filtered)$"
)


def pool_names(pools: Sequence[Pool]) -> list[str]:
    """Name each pool by the last part of its path that tells it from the others."""
    parts = []
    for pool in pools:
        path = Path(pool.name).absolute()
        names = [re.sub(_TOOL_NAMES, "", re.sub(_SUFFIXES, "", part)) for part in path.parts]
        parts.append([name for name in reversed(names) if name])
    for names_at_depth in zip(*parts, strict=False):
        if len(set(names_at_depth)) == len(pools):
            return list(names_at_depth)
    return [pool.name for pool in pools]


def pool_of_cells(pools: Sequence[Pool]) -> pd.Categorical:
    codes = np.repeat(np.arange(len(pools)), [len(pool.cells) for pool in pools])
    return pd.Categorical.from_codes(codes, pool_names(pools))


def stack_cells(pools: Sequence[Pool], notes: list[str]) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return all cells and, for each column that a file lacks, the name of that file."""
    if len(pools) == 1:
        return pools[0].cells, {}
    tables = _spelt_alike([pool.cells for pool in pools])
    cells, lacking = pd.concat(tables), {}
    for name in cells:
        if without := [p.name for p, table in zip(pools, tables, strict=True) if name not in table]:
            lacking[name] = without[0]
        # Categories that differ between pools are lost in stacking.
        if all(isinstance(t[name].dtype, pd.CategoricalDtype) for t in tables if name in t):
            cells[name] = as_labels(cells[name])
    if first_column(cells, ["pool"]) is None:
        cells["pool"] = pool_of_cells(pools)
        notes.append(f"The column pool names each cell's file: {examples(pool_names(pools))}.")
    return cells, lacking


def _spelt_alike(tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Give each column its first spelling, unless some file has two columns spelt so."""
    spelt = {plain(name): name for table in reversed(tables) for name in table}
    for table in tables:
        names = table.columns.map(plain)
        for name in names[names.duplicated()]:
            spelt.pop(name, None)
    return [table.rename(columns=lambda name: spelt.get(plain(name), name)) for table in tables]
