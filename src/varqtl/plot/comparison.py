"""Plots of a folder that `compare` wrote."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from varqtl.plot import style
from varqtl.plot.sources import Source, opened
from varqtl.traits.kinds import KINDS, TRAITS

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
    """Plot each donor's fitted `trait` by condition, with a line through the donor's conditions.

    The default group is the one in which the gene's trait differs most clearly.
    """
    results = opened(results)
    reference = results.folder.require("compare")["reference"]
    results.choose("trait", trait, list(TRAITS))
    fits, tests = results.fits(gene=gene), results.comparison
    tests = tests[tests["gene_id"] == fits["gene_id"].iloc[0]].sort_values("pvalue")
    groups = pd.concat([tests[tests["trait"] == trait], tests])["group"].unique()
    group = results.choose("group", group or groups[0], list(groups))
    ax, fits = style.styled(ax, (4.0, 3.6)), fits[fits["group"] == group].dropna(subset=trait)
    title = style.literal(gene) + ("" if group == "all" else f" in {style.literal(group)}")
    if fits.empty:
        return style.nothing(ax, title, "Too few molecules to estimate it.")
    levels = sorted(set(fits["condition"]), key=lambda level: (level != reference, level))
    values = fits.pivot(index="donor", columns="condition", values=trait)[levels]
    units = results.store.units
    depth = units.loc[units["group"] == group, "median_depth"].median()
    power, y_label = {
        "mean": (1, "Fitted molecules per median cell"),
        "variance": (2, "Fitted molecules² per median cell"),
        "dispersion": (0, "Fitted variance / mean²"),
    }[trait]
    look: dict[str, Any] = {"c": style.PALE, "mfc": style.TRAIT_COLOURS[trait], "mew": 0, "ms": 5}
    for offset, row in zip(np.linspace(-0.06, 0.06, len(values)), values.to_numpy(), strict=True):
        known = np.flatnonzero(np.isfinite(row))
        ax.plot(known + offset, row[known] * depth**power, "o-", gid="donor", clip_on=False, **look)
    ax.set_xticks(range(len(levels)), [style.literal(level) for level in levels])
    ax.set(xlim=(-0.5, len(levels) - 0.5), ylim=(0, 1.05 * ax.get_ylim()[1]))
    return style.label(ax, title, "", y_label)
