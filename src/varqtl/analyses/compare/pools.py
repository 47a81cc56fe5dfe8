"""Find the pools that go with the condition, which are then the replicates in place of donors.

A column whose name ends in a word such as `pool`, `batch`, `lane`, `library`, `run` or `sample` is
taken for pools, and so are the files of an input of several. It counts if pools go with the
condition half as much again as they would by chance. Of several such columns, the one that goes
with it most is used.

With only one pool for each condition, nothing can tell the two apart. As a confounder that is an
error. Otherwise the donors are the replicates, and the summary says that the differences include
the pools'. The same holds where every donor is spread evenly over its condition's pools.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.readers.columns import as_labels, plain

_NAMES = re.compile(
    "(pool|batch|lane|library|channel|capture|chip|plate|flowcell|run|well|sample|origident)"
    "(id|name|number)?$"
)
# Pools that are dealt to the conditions at random have a `lean` of about 1.
LEANING = 1.5


@dataclass(frozen=True)
class Pools:
    """A column of the cells that says which of them were handled together."""

    shares: sparse.csr_array  # (units, pools): where each unit's cells are
    is_confounder: bool

    def of(self, units: IntArray) -> "Pools":
        own = self.shares[units]
        return Pools(own[:, np.unique(own.indices)], self.is_confounder)

    @property
    def hold_whole_units(self) -> bool:
        return bool((np.diff(self.shares.indptr) == 1).all())

    def lean(self, treated: BoolArray) -> float:
        """Return how much more an effect of pools moves the difference than one of units does."""
        weights: FloatArray = np.where(treated, 1 / treated.sum(), -1 / (~treated).sum())
        return float(((self.shares.T @ weights) ** 2).sum() / (weights @ weights))


def find_pools(
    cells: pd.DataFrame, confounders: pd.DataFrame, unit_codes: IntArray
) -> Mapping[str, Pools]:
    """Return the categorical confounders, and the other columns that are named as pools are."""
    columns = {str(name): each for name, each in cells.items() if _NAMES.search(plain(str(name)))}
    columns = {name: each for name, each in columns.items() if name not in confounders}
    columns |= {str(name): each for name, each in confounders.select_dtypes("category").items()}
    n_cells, found = np.bincount(unit_codes[unit_codes >= 0]), {}
    for name, values in columns.items():
        codes = as_labels(values).codes
        kept = (unit_codes >= 0) & (codes >= 0)
        if kept.any():
            entries = 1 / n_cells[unit_codes[kept]], (unit_codes[kept], codes[kept])
            shares = sparse.csr_array(entries, (len(n_cells), int(codes.max()) + 1))
            found[name] = Pools(shares, name in confounders)
    return found
