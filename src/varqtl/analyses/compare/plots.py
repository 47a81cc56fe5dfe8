"""Plots of a folder that `compare` wrote."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from varqtl.plotting import style
from varqtl.plotting.gene import by_genotype
from varqtl.plotting.gene_view import view_of
from varqtl.plotting.sources import Source, opened
from varqtl.stats.traits.kinds import KINDS

__all__ = ["by_condition", "volcano"]

_NAMED_HITS = 5


def volcano(
    results: Source,
    trait: str | None = None,
    group: str | None = None,
    level: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each gene's difference against its p-value, and name the strongest hits.

    The default is the trait, group and level that have the most hits.
    """
    results = opened(results)
    rows, step = results.comparison, results.folder.require("compare")
    for kind, name in (("trait", trait), ("group", group), ("level", level)):
        if name is not None:
            rows = rows[rows[kind] == results.choose(kind, name, list(rows[kind].unique()))]
    rows = rows.assign(hit=rows["qvalue"] <= step["options"]["fdr"], y=-np.log10(rows["pvalue"]))
    (trait, group, level), rows = max(
        rows.groupby(["trait", "group", "level"]),
        key=lambda each: (each[1]["hit"].sum(), each[1]["y"].count()),
    )
    assert trait is not None
    ax, rows = style.styled(ax), rows.dropna(subset="y")
    title = trait.capitalize() + ("" if group == "all" else f" in {style.literal(group)}")
    if rows.empty:
        return style.nothing(ax, title, "No gene was tested.")
    hits, rest = rows[rows["hit"]], rows[~rows["hit"]]
    ax.axvline(0, color=style.PALE, linewidth=0.8)
    dots: dict[str, Any] = {"marker": "o", "ls": "", "ms": 3, "rasterized": len(rows) > 5000}
    ax.plot(rest["beta"], rest["y"], color=style.GREY, alpha=0.4, gid="rest", **dots)
    ax.plot(hits["beta"], hits["y"], color=style.TRAIT_COLOURS[trait], gid="hits", **dots)
    ax.margins(x=0.12)
    ax.set_ylim(0, 1.1 * max(rows["y"].max(), 1))
    _name_hits(ax, hits)
    sides = f"{style.literal(level)} − {style.literal(step['reference'])}"
    title += f"\n{len(hits):,} of {len(rows):,} genes differ"
    return style.label(ax, title, f"{sides}, in {KINDS[trait].unit}", "−log₁₀ p")


def _name_hits(ax: Axes, hits: pd.DataFrame) -> None:
    room = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1) * (0.22, 0.05)
    named: list[tuple[float, float]] = []
    for hit in hits.nlargest(_NAMED_HITS, "y").itertuples():
        if all((np.abs(np.subtract(other, (hit.beta, hit.y))) > room).any() for other in named):
            named.append((hit.beta, hit.y))
            name = style.literal(hit.symbol if pd.notna(hit.symbol) else hit.gene_id)
            above: dict[str, Any] = {"textcoords": "offset points", "ha": "center"}
            ax.annotate(name, named[-1], (0, 3), fontsize=style.SMALL, color=style.INK, **above)


def by_condition(
    results: Source,
    gene: str,
    trait: str = "mean",
    group: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the donors' `trait` as it was tested, with a line through each donor's two conditions.

    The level, and by default the group, are those in which the trait differs most clearly.
    """
    results = opened(results)
    results.folder.require("compare")
    ax = by_genotype(results, gene, trait, group, trait, ax)
    title = f"{trait.capitalize()} of {view_of(results, gene, group, trait).name}"
    return style.label(ax, title, ax.get_xlabel(), ax.get_ylabel())
