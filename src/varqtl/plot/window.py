"""Plots of one gene's cis window. `gene`, `group` and `lead` are as in `varqtl.plot.gene`."""

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from varqtl.plot import style
from varqtl.plot.gene_view import view_of
from varqtl.plot.sources import Source, opened
from varqtl.traits.kinds import BULK

_MARKERS = {"mean": "s", "variance": "^", "dispersion": "o", BULK.name: "o"}


def locus(
    results: Source,
    gene: str,
    group: str | None = None,
    lead: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each trait's association across the window. Marks grow with r² to the lead variant."""
    results = opened(results)
    view, ax, title = view_of(results, gene, group, lead), style.styled(ax), "Across the window"
    if view.lead is None:
        return style.nothing(ax, title, "No variant was tested.")
    rows = view.nominal.assign(
        x=(view.nominal["position"] - view.gene.tss) / 1000,
        r2=view.nominal["variant"].map(view.linkage()),
    )
    traits = sorted(rows["trait"].unique(), key=lambda trait: trait == view.lead.trait)
    area, keys = (36 if len(rows) < 300 else 20), []
    ax.axvline(0, ymax=0.88, color=style.PALE, lw=1, zorder=0)
    for trait in traits:
        own, colour = rows[rows["trait"] == trait], style.TRAIT_COLOURS[trait]
        sizes, marker = area * (0.25 + own["r2"]), _MARKERS[trait]
        x, y = own["x"], own["neg_log_pvalue"]
        ax.scatter(x, y, sizes, colour, marker=marker, lw=0, alpha=0.75, gid=trait)
        keys.append(Line2D([], [], marker=marker, ms=4, ls="", color=colour))
    peak = ((view.lead.position - view.gene.tss) / 1000, view.lead.neg_log_pvalue)
    ax.plot(*peak, "o", ms=11, mfc="none", color=style.INK, gid="lead")
    style.legend(
        ax,
        keys,
        traits,
        loc="upper center",
        ncols=3,
        columnspacing=0.6,
        handletextpad=0.2,
        borderaxespad=0,
    )
    reach = 1.06 * max(results.scan.plan["window"], 1) / 1000
    ax.set(xlim=(-reach, reach), ylim=(0, 1.22 * max(rows["neg_log_pvalue"].max(), 2)))
    tss = f"{style.literal(view.gene.chromosome)}:{view.gene.tss:,}"
    return style.label(ax, title, f"Position − TSS at {tss} (kb)", "Nominal −log₁₀ p")


def signals(
    results: Source,
    gene: str,
    group: str | None = None,
    lead: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot `locus`, and number the independent signals that `--conditional` found for `lead`."""
    results = opened(results)
    found, view = results.signals, view_of(results, gene, group, lead)
    ax = locus(results, gene, group, lead, ax)
    if view.lead is None:
        return ax
    key = ["group", "gene_id", "trait"]
    own = found[(found[key] == [view.group, view.gene_id, view.lead.trait]).all(axis=1)]
    # Signals are tested given each other, but are marked where the window shows them.
    rows = view.nominal.merge(own[[*key, "variant", "rank"]]).sort_values("rank")
    x, y = (rows["position"] - view.gene.tss) / 1000, rows["neg_log_pvalue"]
    ax.plot(x, y, "o", ms=11, mfc="none", color=style.INK, gid="signals")
    for rank, *point in zip(rows["rank"], x, y, strict=True):
        ax.annotate(str(rank), tuple(point), (8, 3), textcoords="offset points", size=style.NORMAL)
    return ax
