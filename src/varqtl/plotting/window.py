"""Plots of one gene's cis window. The arguments are as in `varqtl.plotting.gene`."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from varqtl.plotting import style
from varqtl.plotting.gene_view import GeneView, view_of
from varqtl.plotting.sources import Source, opened
from varqtl.stats.traits.kinds import BULK
from varqtl.wording import counted

_MARKERS = {"mean": "s", "variance": "^", "dispersion": "o", BULK.name: "o"}
_ABOVE: dict[str, Any] = {
    "loc": "upper center",
    "ncols": 3,
    "columnspacing": 0.6,
    "handletextpad": 0.2,
    "borderaxespad": 0,
}


def locus(
    results: Source,
    gene: str,
    group: str | None = None,
    lead: str | None = None,
    ax: Axes | None = None,
    variant: str | None = None,
) -> Axes:
    """Plot each trait's association across the window. Marks grow with r² to the lead variant."""
    results = opened(results)
    view, ax, title = (
        view_of(results, gene, group, lead, variant),
        style.styled(ax),
        "Across the window",
    )
    if view.lead is None:
        return style.nothing(ax, title, "No variant was tested.")
    rows = view.nominal.assign(
        x=(view.nominal["position"] - view.gene.tss) / 1000,
        r2=view.nominal["variant"].map({} if results.folder.is_pooled else view.linkage()),
    )
    traits = sorted(rows["trait"].unique(), key=lambda trait: trait == view.lead.trait)
    area, keys = (36 if len(rows) < 300 else 20), []
    ax.axvline(0, ymax=0.88, color=style.PALE, lw=1, zorder=0)
    for trait in traits:
        own, colour = rows[rows["trait"] == trait], style.TRAIT_COLOURS[trait]
        sizes, marker = area * (0.25 + own["r2"].fillna(0.25)), _MARKERS[trait]
        x, y = own["x"], own["neg_log_pvalue"]
        ax.scatter(x, y, sizes, colour, marker=marker, lw=0, alpha=0.75, gid=trait)
        keys.append(Line2D([], [], marker=marker, ms=4, ls="", color=colour))
    peak = ((view.lead.position - view.gene.tss) / 1000, view.lead.neg_log_pvalue)
    ax.plot(*peak, "o", ms=11, mfc="none", color=style.INK, gid="lead")
    style.legend(ax, keys, traits, **_ABOVE)
    return _along_window(ax, view, title, rows["neg_log_pvalue"].max())


def signals(
    results: Source,
    gene: str,
    group: str | None = None,
    lead: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the signals that `--conditional` found for `lead`, each alone and given the others."""
    results = opened(results)
    found, view = results.signals, view_of(results, gene, group, lead)
    ax = style.styled(ax)
    if view.lead is None:
        return style.nothing(ax, f"Signals of {view.name}", "No variant was tested.")
    trait, key = view.lead.trait, ["group", "gene_id", "trait"]
    colour, window = style.TRAIT_COLOURS[trait], view.nominal[view.nominal["trait"] == trait]
    window = window.assign(x=(window["position"] - view.gene.tss) / 1000)
    own = window.merge(found, on=[*key, "variant"], suffixes=("", "_given")).sort_values("rank")
    x, alone, given = own["x"], own["neg_log_pvalue"], own["neg_log_pvalue_given"]
    keys = ax.plot(window["x"], window["neg_log_pvalue"], "o", ms=4, mew=0, c=colour, alpha=0.6)
    ax.vlines(x, alone, given, color=style.GREY, lw=1, ls=":")
    keys += ax.plot(x, alone, "o", ms=11, mfc="none", color=style.INK, gid="signals")
    keys += ax.plot(x, given, "D", ms=5, color=style.INK, gid="conditional")
    for rank, *point in zip(own["rank"], x, given, strict=True):
        ax.annotate(str(rank), tuple(point), (8, 3), textcoords="offset points", size=style.NORMAL)
    style.legend(ax, keys, ["each variant", "a signal alone", "given the others"], **_ABOVE)
    title = f"{view.name}: {counted(len(own), f'independent {trait} signal')}"
    return _along_window(ax, view, title, max([*window["neg_log_pvalue"], *given]))


def _along_window(ax: Axes, view: GeneView, title: str, highest: float) -> Axes:
    reach = 1.06 * max(view.results.scan.plan["window"], 1) / 1000
    ax.set(xlim=(-reach, reach), ylim=(0, 1.22 * max(highest, 2)))
    tss = f"{style.literal(view.gene.chromosome)}:{view.gene.tss:,}"
    return style.label(ax, title, f"Position − TSS at {tss} (kb)", "Nominal −log₁₀ p")
