"""Plots of a whole scan: its p-values, where they lie, and the negative control."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy import special

from varqtl.arrays import FloatArray
from varqtl.plotting import style
from varqtl.plotting.sources import Source, leads, opened, scanned_traits

_LINEAR_UP_TO = 10
_MAX_QQ_POINTS = 2000
_MAX_LABELS = 6
_GROUP_MARKERS = "o^sDvP"


def proportion_interval(
    successes: float, trials: float, level: float = 0.95
) -> tuple[float, float]:
    """Return the Clopper-Pearson interval of a proportion."""
    tail, failures = (1 - level) / 2, trials - successes
    low = special.betaincinv(successes, failures + 1, tail) if successes else 0.0
    high = special.betaincinv(successes + 1, failures, 1 - tail) if failures else 1.0
    return float(low), float(high)


def qq(
    results: Source, trait: str | None = None, group: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot a trait's gene-level p-values against uniform ones, with a 95% band for no effects.

    The default is dispersion, where it was scanned, in all groups together.
    """
    results = opened(results)
    trait = trait or scanned_traits(results)[0]
    pvalues = np.sort(leads(results, ["p_beta"], group, trait)["p_beta"])
    ax, title, n = style.styled(ax, (4.0, 3.6)), f"{trait.capitalize()}: QQ plot", len(pvalues)
    if not n:
        return style.nothing(ax, title, "No gene was tested.")
    ranks = np.arange(1, n + 1)
    if n > _MAX_QQ_POINTS:  # Ranks that are even on the log scale draw the same curve.
        ranks = np.unique(np.geomspace(1, n, _MAX_QQ_POINTS).round().astype(int))
    expected, observed = -np.log10(ranks / (n + 1)), -np.log10(pvalues[ranks - 1])
    low, high = (-np.log10(special.betaincinv(ranks, n + 1 - ranks, q)) for q in (0.975, 0.025))
    ax.fill_between(expected, low, high, color=style.PALE, lw=0)
    ax.plot([0, expected[0]], [0, expected[0]], color=style.GREY, lw=1)
    ax.plot(expected, observed, "o", ms=3.5, mew=0, color=style.TRAIT_COLOURS[trait], gid="tests")
    ax.set_xlim(left=0)
    observed_label = _pvalue_axis(ax, max(observed[0], high[0]), "Observed −log₁₀ p")
    return style.label(ax, title, "Expected −log₁₀ p", observed_label)


def _pvalue_axis(ax: Axes, top: float, name: str) -> str:
    """Scale the y axis so that a few huge values do not flatten the rest; return its label."""
    if top <= 2 * _LINEAR_UP_TO:
        ax.set_ylim(0, 1.12 * top)
        return name
    ax.set_yscale("symlog", linthresh=_LINEAR_UP_TO)
    ax.set_yticks([tick for tick in (0, 2, 5, 10, 20, 50, 100, 300) if tick < 1.4 * top])
    ax.set_ylim(0, 1.4 * top)
    style.plain_numbers(ax.yaxis)
    return f"{name}\n(log scale above {_LINEAR_UP_TO})"


def manhattan(
    results: Source, trait: str | None = None, group: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot each gene's gene-level p-value at its lead variant, with the hits in colour.

    The default is dispersion, where it was scanned, in all groups together, each with its own mark.
    """
    results = opened(results)
    trait = trait or scanned_traits(results)[0]
    columns = ["group", "gene_id", "symbol", "chromosome", "position", "p_beta", "qvalue"]
    rows = leads(results, columns, group, trait)
    ax, title = style.styled(ax, (8.0, 3.2)), f"{trait.capitalize()}: along the genome"
    if rows.empty:
        return style.nothing(ax, title, "No gene was tested.")
    rows["x"], rows["odd"], where = _lay_out_genome(ax, rows)
    rows["y"] = -np.log10(rows["p_beta"])
    rows["hit"] = rows["qvalue"] <= results.folder.require("map")["options"]["fdr"]
    # Of the points that would cover each other, one is enough.
    across = (1500 * (rows["x"] - rows["x"].min()) / (np.ptp(rows["x"]) or 1)).round()
    spots = pd.DataFrame(
        {
            "x": across,
            "y": (60 * np.log1p(rows["y"])).round(),
            "of": rows["group"].where(rows["hit"]),
        }
    )
    shown = rows[~spots.duplicated()]
    size = 4 if len(shown) < 3000 else 2.5
    for odd, colour in enumerate(("#8C959F", "#BFC6CD")):
        own = shown[~shown["hit"] & (shown["odd"] == odd)]
        ax.plot(own["x"], own["y"], "o", ms=size - 0.5, mew=0, color=colour, gid="others")
    hits, keys = shown[shown["hit"]], {}
    groups = [each["name"] for each in results.scan.plan["groups"]]
    for name, own in hits.groupby("group"):
        # A group has the same mark in every trait's plot.
        turn, hue = divmod(groups.index(name), len(style.PALETTE))
        colour = style.PALETTE[hue] if len(groups) > 1 else style.TRAIT_COLOURS[trait]
        marker = _GROUP_MARKERS[turn % len(_GROUP_MARKERS)]
        keys[style.literal(name)] = ax.plot(
            own["x"], own["y"], marker, ms=size + 1, mew=0, gid="hits", c=colour
        )[0]
    if len(groups) > 1 and keys:
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": 1 + (len(keys) - 1) // 14}
        packed = {
            "fontsize": style.SMALL - 1,
            "labelspacing": 0.25,
            "columnspacing": 0.5,
            "handletextpad": 0.2,
        }
        style.legend(ax, list(keys.values()), list(keys), **beside, **packed)
    ax.margins(x=0.02)
    name = _pvalue_axis(ax, max(rows["y"].max(), 3), "Gene-level −log₁₀ p")
    _name_peaks(ax, rows[rows["hit"]].nlargest(200, "y"))
    return style.label(ax, title, where, name)


def _lay_out_genome(ax: Axes, rows: pd.DataFrame) -> tuple[pd.Series, pd.Series, str]:
    """Return each row's place on the x axis, its chromosome's shade, and the axis label."""
    megabases = rows["position"] / 1e6
    spans = megabases.groupby(rows["chromosome"]).agg(["min", "max"])
    if len(spans) == 1:
        ax.ticklabel_format(axis="x", useOffset=False)
        name = style.literal(spans.index[0])
        return megabases, rows["position"] * 0, f"Position on chromosome {name} (Mb)"
    spans = spans.loc[sorted(spans.index, key=lambda c: (int(c) if c.isdecimal() else np.inf, c))]
    lengths = spans["max"] - spans["min"]
    widths = lengths + (0.25 * lengths.mean() or 1)
    starts = widths.cumsum() - widths
    centres = starts + lengths / 2
    named = centres[~(centres // (widths.sum() / 36)).duplicated()]
    ax.set_xticks(named, [style.literal(name) for name in named.index])
    ax.tick_params(axis="x", length=0, labelsize=style.SMALL - 1)
    odd = pd.Series(np.arange(len(spans)) % 2, spans.index)
    chromosomes = rows["chromosome"]
    return megabases + chromosomes.map(starts - spans["min"]), chromosomes.map(odd), "Chromosome"


def _name_peaks(ax: Axes, hits: pd.DataFrame) -> None:
    """Name the strongest hits, passing over any whose name would cover another."""
    ax.get_xlim()  # This settles the limits, which the transform needs.
    taken: list[FloatArray] = []
    for hit in hits.drop_duplicates("gene_id").itertuples():
        spot = (ax.transData + ax.transAxes.inverted()).transform((hit.x, hit.y))
        gaps = [abs(spot - other) for other in taken]
        if len(taken) < _MAX_LABELS and all(x > 0.14 or (x > 0.03 and y > 0.07) for x, y in gaps):
            taken.append(spot)
            ax.annotate(
                style.literal(hit.gene_id if pd.isna(hit.symbol) else hit.symbol),
                (hit.x, hit.y),
                (0, 4),
                textcoords="offset points",
                ha="left" if spot[0] < 0.1 else "right" if spot[0] > 0.9 else "center",
                fontsize=style.SMALL - 1,
            )


def negative_control(results: Source, ax: Axes | None = None) -> Axes:
    """Plot each method's share of false dispersion QTLs ± 95%, the one in use in colour."""
    results = opened(results)
    rates = results.control.query("n_tests > 0")
    used = (results.folder.finished("map") or results.folder.require("control"))["options"][
        "method"
    ]
    ax, title = style.styled(ax, (6.0, 2.6)), "Negative control"
    if rates.empty:
        return style.nothing(ax, title, "No gene had the molecules for a test.")
    methods = rates.groupby("method", sort=False)
    for row, (method, own) in enumerate(methods):
        n, colour = own["n_tests"].sum(), style.VERMILION if method == used else style.GREY
        false = round((own["false_positive_rate"] * own["n_tests"]).sum())
        if len(own) > 1:
            ax.plot(own["false_positive_rate"], [row + 0.25] * len(own), "|", color=style.GREY)
        ax.hlines(row, *proportion_interval(false, n), color=colour, lw=2)
        ax.plot(false / n, row, "o", color=colour, gid="rate", clip_on=False)
    nominal = ax.axvline(0.05, color=style.INK, lw=1, ls="--")
    style.legend(ax, [nominal], ["5%, as it should be"], handlelength=2)
    names = [f"{name} (in use)" if name == used else name for name in rates["method"].unique()]
    ax.set_yticks(range(methods.ngroups), names)
    ax.set_ylim(methods.ngroups - 0.4, -0.6)
    ax.set_xlim(0, max(0.15, ax.get_xlim()[1]))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return style.label(ax, title, "Share of dispersion tests with gene-level p ≤ 0.05")
