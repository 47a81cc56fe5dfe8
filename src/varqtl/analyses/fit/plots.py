"""Plots of what went into the fits, and of how they came out."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from varqtl.arrays import FloatArray
from varqtl.plotting import sources, style
from varqtl.plotting.sources import Source, opened

__all__ = [
    "cells_per_donor",
    "confounder_effects",
    "depth_per_donor",
    "dispersion_against_mean",
    "fit_statuses",
    "goodness_of_fit",
]

_STATUS_COLOURS = {
    "converged": style.BLUE,
    "boundary": style.SKY,
    "all_zero": style.GREY,
    "too_few_cells": style.ORANGE,
    "not_converged": style.VERMILION,
}
MAX_ROWS = 40
MAX_DOTS_PER_ROW = 300


def cells_per_donor(results: Source, ax: Axes | None = None) -> Axes:
    """Plot each donor's number of cells, by group, against the least that is fitted."""
    store, ax = opened(results).store, style.styled(ax)
    _by_group(ax, results, "n_cells")
    if not store.units["usable"].all():
        ax.axvline(store.enough_cells, color=style.VERMILION, lw=1, ls="--")
    style.log_x(ax)
    return style.label(ax, "Cells per donor", "Cells")


def depth_per_donor(results: Source, ax: Axes | None = None) -> Axes:
    """Plot the median size factor of each donor's cells, by group."""
    results, ax = opened(results), style.styled(ax)
    _by_group(ax, results, "median_depth")
    style.log_x(ax)
    column = results.store.options["size_factor"]
    unit = "molecules" if column in (None, "sum") else style.literal(column)
    return style.label(ax, "Depth per donor", f"Size factor of the median cell ({unit})")


def _by_group(ax: Axes, results: Source, column: str) -> None:
    groups = opened(results).store.units.groupby("group")[column]
    rows = {str(name): values.to_numpy(float) for name, values in groups}
    largest = sorted(rows, key=lambda name: -len(rows[name]))[:MAX_ROWS]
    _strips(ax, {name: rows[name] for name in sorted(largest)})


def _strips(ax: Axes, rows: dict[str, FloatArray]) -> None:
    """Draw a row of dots per name, with its median and quartiles. Long rows show quantiles."""
    rng = np.random.default_rng(0)
    dots = [
        np.quantile(values, np.linspace(0, 1, min(len(values), MAX_DOTS_PER_ROW)))
        for values in rows.values()
    ]
    x, at = np.concatenate(dots), np.arange(len(rows))
    y = np.repeat(at, [len(each) for each in dots]) + rng.uniform(-0.3, 0.3, len(x))
    size, alpha = (5, 0.9) if len(x) < 50 else (3.5, 0.6) if len(x) < 1000 else (2, 0.5)
    ax.plot(x, y, "o", ms=size, mew=0, alpha=alpha, color=style.SKY)
    low, median, high = np.array([np.quantile(v, [0.25, 0.5, 0.75]) for v in rows.values()]).T
    ax.hlines(at, low, high, color=style.INK, lw=1.5, zorder=3)
    ax.plot(median, at, "o", ms=5, color=style.INK, gid="medians")
    ax.set_yticks(at, [style.literal(name) for name in rows])
    ax.set_ylim(len(rows) - 0.4, -0.6)


def fit_statuses(results: Source, ax: Axes | None = None) -> Axes:
    """Plot how the fits ended, as shares of all fits."""
    counts = opened(results).folder.fits_folder().require("fit")["statuses"]
    ax, total = style.styled(ax), sum(counts.values())
    bars = ax.barh(
        range(len(counts)),
        [n / total for n in counts.values()],
        color=[_STATUS_COLOURS[status] for status in counts],
        height=0.65,
    )
    ax.bar_label(bars, [f"{n:,}" for n in counts.values()], padding=3, fontsize=style.SMALL)
    ax.set_yticks(range(len(counts)), [status.replace("_", " ") for status in counts])
    ax.invert_yaxis()
    ax.margins(x=0.25)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return style.label(ax, "How the fits ended", "Share of fits")


def dispersion_against_mean(results: Source, ax: Axes | None = None) -> Axes:
    """Plot each gene's dispersion against its expression, by group; large runs are sampled."""
    genes = sources.gene_summaries(opened(results)).rows
    ax, title = style.styled(ax), "Dispersion against mean"
    if genes.empty:
        return style.nothing(ax, title, "No gene has a fitted dispersion.")
    size, alpha = (4, 0.7) if len(genes) < 500 else (2.5, 0.35)
    ax.plot(genes["molecules"], genes["dispersion"], "o", ms=size, mew=0, alpha=alpha, c=style.BLUE)
    style.log_x(ax)
    # Many fits end at a dispersion of exactly 0, which a plain log scale would hide.
    ax.set_yscale("symlog", linthresh=0.01, linscale=0.4)
    ax.set_ylim(-0.004, max(1, 2 * genes["dispersion"].max()))
    style.plain_numbers(ax.yaxis)
    return style.label(ax, title, "Mean (molecules per cell)", "Dispersion (variance / mean²)")


def confounder_effects(results: Source, ax: Axes | None = None) -> Axes:
    """Plot each confounder's effects over genes, levels and groups; large runs are sampled."""
    results, ax, title = opened(results), style.styled(ax), "Confounder effects"
    effects = sources.confounder_sample(results).rows
    if effects.empty:
        named = results.store.options["confounders"]
        reason = "No confounder varies within donors." if named else "No confounder was named."
        return style.nothing(ax, title, reason)
    ax.axvline(0, color=style.PALE, lw=1)
    _strips(ax, {str(name): own.to_numpy() for name, own in effects.groupby("confounder")["beta"]})
    return style.label(ax, title, "Effect on ln expression (per level, or per unit)")


def goodness_of_fit(results: Source, ax: Axes | None = None) -> Axes:
    """Plot the fits' Kolmogorov-Smirnov p-values. A pile near 0 marks a model that fits badly.

    Without `--diagnostics` they are worked out here, for a seeded sample of genes.
    """
    ax, title = style.styled(ax), "Goodness of fit"
    pvalues = sources.diagnostics(opened(results)).rows["gof_pvalue"].dropna()
    if pvalues.empty:
        return style.nothing(ax, title, "No fit could be checked.")
    counts, edges = np.histogram(pvalues, 20, (0, 1))
    ax.stairs(counts / len(pvalues), edges, fill=True, color=style.SKY)
    even = ax.axhline(0.05, color=style.INK, lw=1, ls="--")
    style.legend(ax, [even], ["uniform"], loc="upper center", handlelength=2)
    ax.set_xlim(0, 1)
    ax.margins(y=0.15)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return style.label(ax, title, "Kolmogorov-Smirnov p-value", "Share of fits")
