"""What the plots of a fine-mapped hit share. By default it is the gene's with the most to show."""

from typing import Any

import pandas as pd
import pyarrow.dataset as ds
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from varqtl.analyses.finemap.spec import CREDIBLE_SETS, HIT_KEY
from varqtl.errors import InputError
from varqtl.plotting import style
from varqtl.results import Results
from varqtl.stats.traits.kinds import VARIANCE

_SET_COLOURS = (style.VERMILION, style.BLUE, style.GREEN, style.PURPLE, style.ORANGE, style.SKY)
_OTHERS = "#AEB6BF"


def choose_hit(
    results: Results, table: pd.DataFrame, gene: str, chosen: dict[str, Any]
) -> pd.DataFrame:
    """Return the row of `table` that fits and has the most `merit`."""
    table = table[table["gene_id"].isin(results.gene_ids(gene))]
    if table.empty:
        lacks = "hit" if results.pips(gene=gene).empty else "credible set"
        raise InputError(
            f"{results.name}: {gene} has no {lacks}. Choose a gene of credible_sets.tsv."
        )
    for name, value in chosen.items():
        if value is not None:
            known = list(table[name].dropna().unique())
            table = table[table[name] == results.choose(f"hit of {gene} with {name}", value, known)]
    # Any eQTL moves the variance too, so a variance hit says least about a gene.
    order = table.assign(own=table["trait"] != VARIANCE.name, main=table["context"].isna())
    return order.sort_values(["merit", "main", "own", "trait"], ascending=[False] * 3 + [True])[:1]


def variants_of(results: Results, hit: pd.DataFrame) -> pd.DataFrame:
    """Return a hit's variants with their sets."""
    key, gene = hit[HIT_KEY].astype(object), hit["gene_id"].iloc[0]
    sets = results.table(CREDIBLE_SETS, ds.field("gene_id") == gene).merge(key)
    return results.pips(gene=gene).merge(key).merge(sets[["variant", "credible_set"]], how="left")


def draw_sets(ax: Axes, rows: pd.DataFrame, heights: pd.Series, gid: str) -> list[Artist]:
    """Draw all variants, and return a legend's handle for each set."""
    x, rest, handles = rows["position"] / 1e6, rows["credible_set"].isna(), list[Artist]()
    ax.scatter(x[rest], heights[rest], 11, _OTHERS, lw=0, gid=gid)
    for index, (_, own) in enumerate(rows.groupby("credible_set")):
        colour, sizes = _SET_COLOURS[index % len(_SET_COLOURS)], 22 + 70 * own["pip"]
        edge: dict[str, Any] = {"lw": 0.5, "edgecolors": "white", "gid": f"{gid}-set"}
        ax.scatter(x[own.index], heights[own.index], sizes, colour, **edge)
        handles += ax.plot([], [], "o", ms=5, color=colour)
    return handles


def position_axis(ax: Axes, rows: pd.DataFrame) -> str:
    ax.ticklabel_format(axis="x", useOffset=False)
    return f"Position on chromosome {style.literal(rows['chromosome'].iloc[0])} (Mb)"


def hit_name(hit: pd.DataFrame) -> str:
    row = hit.iloc[0].dropna()
    name = f"{style.literal(row.get('symbol', row['gene_id']))} {row['trait']}"
    if "context" in row:
        name += f" × {style.literal(row.get('level', row['context']))}"
    return name + ("" if row["group"] == "all" else f" in {style.literal(row['group'])}")
