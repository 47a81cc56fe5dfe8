"""What the search and the view of a gene draw on: every table that names genes.

Where a study is too large for the page, findings and each gene's best rows stay whole. Of
the others, a table keeps its `brief` columns or nothing, and the view says so.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from varqtl.arrays import IntArray
from varqtl.folder.columns import TEXT, VARIANT, Table
from varqtl.reporting.packing import deflated, packed, places
from varqtl.results import Results

_SAMPLE = 10_000  # rows that tell what a row costs
_STRONGEST = 4
# Brief rows may take this share of a table's room, so that some rows are always whole.
_BRIEF_SHARE = 0.8


class GeneTable:
    """A table's shown columns, in the order of the genes."""

    def __init__(self, results: Results, table: Table, genes: pd.Index) -> None:
        self.table, self.genes, shown = table, genes, table.shown
        self.best = shown.best.lstrip("-")
        self.names = [*table.gene_columns, *table.shown_columns, self.best]
        wanted = {*self.names, *re.findall(r"\w+", f"{shown.found} {shown.only}"), "qvalue"}
        wanted |= {each.name for each in VARIANT if "variant" in wanted}
        declared = [each for each in table.columns if each.name in wanted]
        held = sorted(wanted & {*pq.read_schema(file := results.file(table)).names})
        texts = [each.name for each in declared if each.type == TEXT and each.name in held]
        rows = pq.read_table(file, columns=held, read_dictionary=texts).to_pandas()
        rows = rows.assign(**{each.name: np.nan for each in declared if each.name not in held})
        rows = rows.query(shown.only).reset_index(drop=True) if shown.only else rows
        found = results.found(table, rows)
        self.judged = found is not None
        rows["found"] = found if self.judged else False
        self.names.append("found")
        self.rows, self.places = rows, places(rows[table.gene_columns[0]], genes)
        self.weakness = np.zeros(len(rows))
        if self.best in rows:
            self.weakness = rows[self.best].to_numpy(float) * (1 if self.best == shown.best else -1)

    def strongest(self, trait: str | None = None) -> list[int]:
        """Return the places of the genes with the best findings."""
        own = self.rows["found"] & (trait is None or self.rows["trait"] == trait)
        own = np.flatnonzero(own & (self.places >= 0))
        order = own[np.argsort(self.weakness[own], kind="stable")]
        return pd.unique(self.places[order])[:_STRONGEST].tolist()

    def described(self, room: float) -> dict[str, Any]:
        """Return the table for the page, in at most `room` characters."""
        parts, lost = self._fitted(room)
        counts = sum(
            np.bincount(places(self.rows[c].iloc[lost], self.genes) + 1, None, len(self.genes) + 1)
            for c in self.table.gene_columns
        )
        return {
            "title": self.table.title,
            "file": self.table.file,
            "by": self.table.shown.by.split(),
            "best": self.best,
            "sign": 1 if self.best == self.table.shown.best else -1,
            "effect": self.table.shown.effect.split(),
            "judged": self.judged,
            "complete": bool(self.table.shown.brief),
            "parts": parts,
            "lost": deflated(np.asarray(counts)[1:].tolist() if len(lost) else []),
        }

    @cached_property
    def _by_gene(self) -> IntArray:
        return np.argsort(self.places, kind="stable")

    def _packed(self, chosen: IntArray, brief: bool = False) -> str:
        kept = np.zeros(len(self.rows), bool)
        kept[chosen] = True
        shown, names = self.table.shown, self.names
        if brief:
            by = [name for name in shown.by.split() if name != "variant"]
            names = [*self.table.gene_columns, *by, *shown.brief.split(), "found"]
        columns = [name for name in self.rows if name in names or not brief]
        rows = self.rows[columns].iloc[self._by_gene[kept[self._by_gene]]]
        return packed(rows, names, self.table, self.genes, 2 if brief else 3)

    def _fitted(self, room: float) -> tuple[list[str], IntArray]:
        """Return the whole rows and the brief ones, and the numbers of those that are left out."""
        n, sample = len(self.rows), self._by_gene[:_SAMPLE]
        whole = self._packed(sample)
        cost = len(whole) / max(len(sample), 1)
        if n > _SAMPLE and cost * n < room:
            whole = self._packed(self._by_gene)
        if cost * n < room and len(whole) < room:
            return [whole], sample[:0]
        order, has_brief = self._in_order_of_merit(), bool(self.table.shown.brief)
        brief_cost = len(self._packed(sample, brief=True)) / len(sample) if has_brief else 0
        # The best rows cost more than others, since their numbers have more digits.
        cost, aim = len(self._packed(np.sort(order[:_SAMPLE]))) / len(sample), 0.95 * room
        while True:
            n_brief = min(n, int(_BRIEF_SHARE * aim / brief_cost)) if has_brief else 0
            n_whole = min(n, int((aim - n_brief * brief_cost) / cost))
            parts = [self._packed(order[:n_whole])]
            parts += [self._packed(order[n_whole:n_brief], brief=True)] * (n_brief > n_whole)
            if (size := sum(map(len, parts))) <= room or n_whole == 0:
                return parts, order[max(n_whole, n_brief) :]
            aim *= 0.9 * room / size

    def _in_order_of_merit(self) -> IntArray:
        """Findings come first, and among them or the rest, every block's best before any second."""
        order = np.argsort(self.weakness, kind="stable")
        keys = self.rows[self.table.shown.by.split()].assign(place=self.places)
        blocks = keys.groupby([*keys], observed=True, dropna=False, sort=False).ngroup().to_numpy()
        turns = pd.Series(order).groupby(blocks[order]).cumcount().to_numpy()
        late = turns.clip(max=30_000) + 30_001 * ~self.rows["found"].to_numpy()[order]
        return order[np.argsort(late.astype(np.uint16), kind="stable")]


def gene_data(genes: pd.DataFrame, tables: Sequence[GeneTable], room: float) -> dict[str, Any]:
    """Return the genes and their tables, in about `room` characters at most."""
    known = genes.astype(object).where(genes.notna(), None)
    listed = deflated({name: known[name].tolist() for name in known})
    # A table's share leaves out its headings, and its counts of the rows that found no room.
    room, described = room - len(listed) - 500 * len(tables) - 2 * len(genes), {}
    # The main table counts most, and then those that account for every test. What a small table
    # leaves goes to the larger ones.
    weights = {each: 1 + bool(each.table.shown.brief) + 4 * (each is tables[0]) for each in tables}
    for each in sorted(tables, key=lambda each: len(each.rows) / weights[each]):
        share = room * weights[each] / sum(weights.values())
        described[each] = own = each.described(share)
        room -= sum(map(len, [*own["parts"], own["lost"]]))
        del weights[each]
    return {"genes": listed, "tables": [described[each] for each in tables]}
