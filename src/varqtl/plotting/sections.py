"""What an analysis adds to the report."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pandas as pd

from varqtl.folder.columns import Table
from varqtl.plotting.listings import GENE, Listing, listing
from varqtl.plotting.pictures import Picture

MAX_ROWS_PER_TRAIT = 500
_PICTURES = 2
HIT = [*GENE, "context", "level"]


@dataclass(frozen=True)
class Section:
    id: str
    name: str  # in the bar of links
    title: str
    sentences: list[str]
    table: Listing | None = None
    pictures: list[Picture] = field(default_factory=list)
    caption: str = ""
    brief: str = ""  # for the first screen
    aside: bool = False  # it comes last, and has no link in the bar


def as_sentences(lines: Iterable[str]) -> list[str]:
    return [line.strip().replace("`", "") for line in lines]


def short_listing(rows: pd.DataFrame, names: list[str], table: Table) -> Listing | None:
    return listing(rows, names, table, most=MAX_ROWS_PER_TRAIT) if len(rows) else None


def best_genes(rows: pd.DataFrame, keys: list[str]) -> Iterator[dict[str, str]]:
    """Yield the keywords that choose the first few genes of `rows` for a plot."""
    for row in rows.drop_duplicates("gene_id").head(_PICTURES).to_dict("records"):
        yield {"gene": row["gene_id"]} | {key: row[key] for key in keys if pd.notna(row[key])}
