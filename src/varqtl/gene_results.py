"""All that a folder holds about one gene, gathered from the declarations of its tables."""

import operator
from functools import reduce
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow.dataset as ds

from varqtl.errors import InputError
from varqtl.readers.genes import unversioned
from varqtl.wording import counted

if TYPE_CHECKING:
    from varqtl.results import Results

_ROWS_SHOWN = 5


class GeneResults(dict[str, pd.DataFrame]):
    """A gene's rows of each table, by the table's name. Each is an attribute too.

    Printed, it gives the best rows of each.
    """

    def __init__(self, results: "Results", name: str) -> None:
        if not (tables := results.gene_tables()):
            results.folder.require("map")
        self.gene_id, self.symbol = find_gene(results.genes, name, results.name)
        self._lines = [f"{self.symbol} ({self.gene_id})" if self.symbol else self.gene_id]
        for table in tables:
            own = (ds.field(column) == self.gene_id for column in table.gene_columns)
            self[table.name] = rows = results.table(table, reduce(operator.or_, own))
            if (rows := rows.query(table.shown.only) if table.shown.only else rows).empty:
                continue
            found = results.found(table, rows)
            counts = f", {counted(found.sum(), 'finding')}" if found is not None else ""
            if (best := table.shown.best.lstrip("-")) in rows:
                rows = rows.sort_values(best, ascending=best == table.shown.best, kind="stable")
            shown = rows[table.shown_columns].head(_ROWS_SHOWN).dropna(axis=1, how="all")
            self._lines += [
                "",
                f"{table.title} (.{table.name}: {counted(len(self[table.name]), 'row')}{counts})",
                shown.where(shown.notna()).to_string(
                    index=False, na_rep="", float_format="{:.3g}".format
                ),
                *[f"… and {len(rows) - len(shown):,} more"] * (len(rows) > len(shown)),
            ]

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in self:
            raise AttributeError(f"There is no table {name!r}. Choose from {', '.join(self)}.")
        return self[name]

    def __repr__(self) -> str:
        return "\n".join(self._lines)


def find_gene(genes: pd.DataFrame, name: str, source: str) -> tuple[str, str | None]:
    """Return the id and symbol of a gene. If need be, case and an id's version are ignored."""
    ids, symbols = (genes[column].astype("string") for column in ("gene_id", "symbol"))
    found = genes[ids == name]
    if found.empty:
        found = genes[(symbols == name).fillna(False)]
    if found.empty:
        stem = unversioned(pd.Series([name.upper()]))[0]
        alike = (unversioned(ids).str.upper() == stem) | (symbols.str.upper() == name.upper())
        found = genes[alike.fillna(False)]
    if len(found := found.drop_duplicates("gene_id")) > 1:
        raise InputError(
            f"{source}: {len(found)} genes have the symbol {name!r}. Name one by its id: "
            f"{', '.join(found['gene_id'][:5])}."
        )
    for gene in found.itertuples():
        return gene.gene_id, None if pd.isna(gene.symbol) else gene.symbol
    raise InputError(f"{source}: no gene has the id or symbol {name!r}. Check its spelling.")
