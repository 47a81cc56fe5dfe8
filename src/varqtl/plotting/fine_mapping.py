"""Plots of a fine-mapped hit. By default it is the gene's hit with the most to show."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter
from scipy import special

from varqtl.analyses.finemap.spec import HIT_KEY
from varqtl.errors import InputError
from varqtl.plotting import style
from varqtl.plotting.sources import Source, opened
from varqtl.results.opened import Results
from varqtl.stats.traits.kinds import VARIANCE
from varqtl.wording import counted

_SET_COLOURS = (style.VERMILION, style.BLUE, style.GREEN, style.PURPLE, style.ORANGE, style.SKY)
_OTHERS = "#AEB6BF"


def credible_sets(
    results: Source,
    gene: str,
    group: str | None = None,
    trait: str | None = None,
    context: str | None = None,
    level: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a hit's window, with each credible set in a colour. Marks grow with the PIP."""
    results = opened(results)
    chosen = {"group": group, "trait": trait, "context": context, "level": level}
    hits = results.finemapped
    hit, rows = _choose(results, hits.assign(merit=hits["n_sets"] > 0), gene, chosen)
    ax = style.styled(ax, (6.4, 3.8))
    handles, names = _draw(ax, rows, rows["neg_log_pvalue"], "qtl"), []
    for number, own in rows.groupby("credible_set"):
        best = own.loc[own["pip"].idxmax()]
        names.append(
            f"Set {number:.0f}, {counted(len(own), 'variant')}: "
            f"{style.literal(best['variant'])} has PIP {best['pip']:.2f}"
        )
    if names:
        style.legend(ax, handles, names, loc="upper left", borderaxespad=0.2)
    ax.set_ylim(0, (1.1 + 0.1 * len(names)) * max(rows["neg_log_pvalue"].max(), 2))
    title = f"{_name(hit)}: {counted(len(names), 'credible set') if names else 'no credible set'}"
    return style.label(ax, title, _position_axis(ax, rows), "Nominal −log₁₀ p")


def colocalisation(
    results: Source,
    gene: str,
    gwas: str | None = None,
    group: str | None = None,
    trait: str | None = None,
    context: str | None = None,
    level: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a hit above a GWAS, each scaled to its own peak, with the credible sets in both."""
    results = opened(results)
    chosen = {"gwas": gwas, "group": group, "trait": trait, "context": context, "level": level}
    pairs = results.coloc
    hit, rows = _choose(results, pairs.assign(merit=pairs["pp_h4"].round(1)), gene, chosen)
    rows = rows.merge(results.gwas(hit["gwas"].iloc[0]), how="left")
    scores = np.abs(rows["gwas_beta"] / rows["gwas_se"])
    disease = -(special.log_ndtr(-scores) + np.log(2)) / np.log(10)
    tops = [float(np.fmax(each.max(), 8)) for each in (rows["neg_log_pvalue"], disease)]
    ax = style.styled(ax, (6.4, 4.6))
    handles = _draw(ax, rows, rows["neg_log_pvalue"] / tops[0], "qtl")
    _draw(ax, rows, -disease / tops[1], "gwas")
    names = [
        f"Set {pair.credible_set}: "
        + (
            f"P(same variant) = {pair.pp_h4:.2f}, P(another) = {pair.pp_h3:.2f}"
            if pair.status == "tested"
            else "the GWAS lacks its variants"
        )
        for pair in pairs.merge(hit[[*HIT_KEY, "gwas"]]).itertuples()
    ]
    style.legend(ax, handles, names, loc="upper left", borderaxespad=0.2)
    ax.axhline(0, color=style.GREY, lw=0.8)
    ticks = [np.divide(ax.yaxis.get_major_locator().tick_values(0, top), top) for top in tops]
    ax.set_yticks([*(t for t in ticks[0] if t <= 1.05), *(-t for t in ticks[1] if 0 < t <= 1.05)])
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{abs(y) * tops[int(y < 0)]:g}"))
    ax.set_ylim(-1.1, 1.15 + 0.15 * len(names))
    title = f"{_name(hit)}, above {style.literal(hit['gwas'].iloc[0])}"
    return style.label(ax, title, _position_axis(ax, rows), "−log₁₀ p: GWAS down, QTL up")


def _choose(
    results: Results, table: pd.DataFrame, gene: str, chosen: dict[str, Any]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the best row of `table` that fits, and that hit's variants with their sets."""
    rows = results.pips(gene=gene)
    table = table[table["gene_id"].isin(rows["gene_id"])]
    if table.empty:
        raise InputError(
            f"{results.name}: {gene} has no {'hit' if rows.empty else 'credible set'}. Choose a "
            "gene of credible_sets.tsv."
        )
    for name, value in chosen.items():
        if value is not None:
            known = list(table[name].dropna().unique())
            table = table[table[name] == results.choose(f"hit of {gene} with {name}", value, known)]
    # Any eQTL moves the variance too, so a variance hit says least about a gene.
    order = table.assign(own=table["trait"] != VARIANCE.name, main=table["context"].isna())
    hit = order.sort_values(["merit", "main", "own", "trait"], ascending=[False] * 3 + [True])[:1]
    sets = results.credible_sets.merge(hit[HIT_KEY])[["variant", "credible_set"]]
    return hit, rows.merge(hit[HIT_KEY]).merge(sets, how="left")


def _draw(ax: Axes, rows: pd.DataFrame, heights: pd.Series, gid: str) -> list[Artist]:
    """Draw all variants, and return a legend's handle for each set."""
    x, rest, handles = rows["position"] / 1e6, rows["credible_set"].isna(), list[Artist]()
    ax.scatter(x[rest], heights[rest], 11, _OTHERS, lw=0, gid=gid)
    for index, (_, own) in enumerate(rows.groupby("credible_set")):
        colour, sizes = _SET_COLOURS[index % len(_SET_COLOURS)], 22 + 70 * own["pip"]
        edge: dict[str, Any] = {"lw": 0.5, "edgecolors": "white", "gid": f"{gid}-set"}
        ax.scatter(x[own.index], heights[own.index], sizes, colour, **edge)
        handles += ax.plot([], [], "o", ms=5, color=colour)
    return handles


def _position_axis(ax: Axes, rows: pd.DataFrame) -> str:
    ax.ticklabel_format(axis="x", useOffset=False)
    return f"Position on chromosome {style.literal(rows['chromosome'].iloc[0])} (Mb)"


def _name(hit: pd.DataFrame) -> str:
    row = hit.iloc[0].dropna()
    name = f"{style.literal(row.get('symbol', row['gene_id']))} {row['trait']}"
    if "context" in row:
        name += f" × {style.literal(row.get('level', row['context']))}"
    return name + ("" if row["group"] == "all" else f" in {style.literal(row['group'])}")
