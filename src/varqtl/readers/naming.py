"""Recognise our genes and groups under the names that another study gives them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from varqtl.arrays import IntArray
from varqtl.errors import InputError
from varqtl.readers.columns import as_ids, first_column
from varqtl.readers.files import examples
from varqtl.readers.genes import count_ensembl, unversioned
from varqtl.readers.tables import open_table


class GeneNames:
    """Finds genes by id, by id without its version, and then by symbol."""

    def __init__(self, genes: pd.DataFrame) -> None:
        """Take `gene_id` and `symbol`. A name that several genes have stands for none."""
        ids = genes["gene_id"].astype(object)
        self._is_ensembl = [bool(count_ensembl([each])) for each in ids]
        self._rows: dict[str, int] = {}
        for names in (genes["symbol"], unversioned(ids), ids):
            own = pd.Series(names.to_numpy(object)).dropna().drop_duplicates(keep=False)
            self._rows |= zip(own, own.index, strict=True)

    def find(self, ids: Sequence[str], symbols: Sequence[str | None] | None = None) -> IntArray:
        """Return each gene's row, or −1."""
        rows, bare = np.full(len(ids), -1), unversioned(pd.Series(ids, dtype=object)).tolist()
        for index, (name, plain) in enumerate(zip(ids, bare, strict=True)):
            row = self._rows.get(name, self._rows.get(plain, -1))
            if row < 0 and symbols is not None:
                row = self._rows.get(str(symbols[index]), -1)
                # Symbols move between genes, so two different Ensembl ids are two genes.
                if row >= 0 and self._is_ensembl[row] and count_ensembl([name]):
                    row = -1
            rows[index] = row
        return rows


def _bare(name: str) -> str:
    """Signs tell cell types apart, as in CD16+ and CD16-. Case and other punctuation do not."""
    return re.sub(r"[^\w+-]|_", "", name.casefold())


def same_group(name: str, among: Iterable[str]) -> str | None:
    """Return the one of some groups that has this name, however it is spelt."""
    alike = [each for each in among if _bare(each) == _bare(name)]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def read_group_pairs(source: str | Path | pd.DataFrame, other: str) -> list[list[str]]:
    """Return the rows of a table with `group`, `<other>_group`, and perhaps `<other>`.

    Where a row does not say which study or cohort it is of, the last of its three is empty.
    """
    in_memory = isinstance(source, pd.DataFrame)
    table = source if isinstance(source, pd.DataFrame) else open_table(source).frame()
    names = "group", f"{other}_group", other
    found = [first_column(table.columns, [name]) for name in names]
    if None in found[:2]:
        raise InputError(
            f"{'The table of groups' if in_memory else source}: it needs the columns {names[0]} "
            f"and {names[1]}, and has {examples(table.columns, 6)}. Name them in its first row."
        )
    columns = [as_ids(table[name]) if name else [""] * len(table) for name in found]
    rows = dict.fromkeys(zip(*columns, strict=True))
    return [list(row) for row in rows if row[0] and row[1]]
