"""Plots of one gene and variant across a context.

`context` is one that `map` was given, and by default the groups of `--by`. `variant` is an id or
CHR:POS, and by default the lead of the gene's best interaction with the context.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import special

from varqtl.analyses.contexts.show import meaning
from varqtl.analyses.contexts.spec import CELL_NUMBER, DESCRIPTIONS, GROUPS, INTERACTIONS, NUMBERS
from varqtl.analyses.contexts.view import ContextView, context_view_of
from varqtl.arrays import FloatArray
from varqtl.plotting import style
from varqtl.plotting.listings import LEAD, SITE, in_order
from varqtl.plotting.pictures import HALF, draw
from varqtl.plotting.sections import HIT, Section, best_genes, short_listing
from varqtl.plotting.sources import Source, opened
from varqtl.results import Results
from varqtl.stats.traits.kinds import BULK, DISPERSION, KINDS, MEAN
from varqtl.wording import Record, counted

__all__ = ["along_context", "context_page", "effect_by_level"]

_UNITS = {
    MEAN.name: "Molecules in a median cell",
    DISPERSION.name: "Dispersion",
    BULK.name: "Value",
}
_EFFECTS = {DISPERSION.name: "dispersion / its average"}
_LEVELS_ACROSS = 4


def along_context(
    results: Source,
    gene: str,
    context: str | None = None,
    trait: str | None = None,
    group: str | None = None,
    variant: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each genotype's expression along a context, with 95% intervals over donors.

    The mean has a logarithmic axis, so that lines are parallel where there is no interaction.
    Covariates are not taken out.
    """
    view = context_view_of(opened(results), gene, context, group, variant)
    trait = view.gene.results.choose("trait", trait or view.traits[0], view.traits)
    ax, classes = style.styled(ax), view.gene.classes
    parts = view.parts(8 if view.kind == CELL_NUMBER else 4)
    points = np.full((3, len(classes.names), len(parts)), np.nan)
    for index, part in enumerate(parts):
        (values, weights), calls = view.values(part, trait), np.rint(view.dosage(part))
        for code in range(len(classes.names)):
            own = (calls == code) & (weights > 0)
            points[:, code, index] = _average(values[own], weights[own], trait == MEAN.name)
    title = f"{_subject(view)}\n{trait.capitalize()} by genotype"
    if np.isnan(points[0]).all():
        return style.nothing(ax, title, "Too few molecules to estimate it.")
    places, is_number = np.array([part.place for part in parts], float), view.kind in NUMBERS
    keys, names = [], []
    for code, (middle, low, high) in enumerate(points.swapaxes(0, 1)):
        if np.isnan(middle).all():
            continue
        x, colour = places + (0 if is_number else 0.08 * (code - 1)), classes.colours[code]
        joined = "-" if is_number or len(parts) == 2 else ""
        ax.vlines(x, low, high, color=colour, lw=1.2)
        ax.plot(
            x, middle, marker="o", ms=4.5, lw=1.4, ls=joined, color=colour, gid=f"genotype{code}"
        )
        keys.append(Line2D([], [], marker="o", ms=4, color=colour))
        names.append(classes.names[code])
    if trait == MEAN.name:
        style.log_y(ax)
    if not is_number:
        slant: dict[str, Any] = (
            {"rotation": 35, "ha": "right"} if len(parts) > _LEVELS_ACROSS else {}
        )
        ax.set_xticks(places, [style.literal(part.name) for part in parts], **slant)
        ax.set_xlim(places.min() - 0.5, places.max() + 0.5)
    style.legend(ax, keys, names, loc="best")
    return style.label(ax, title, style.literal(view.name), _UNITS[trait])


def _subject(view: ContextView) -> str:
    own = view.gene
    name = style.literal(own.symbol or own.gene_id) if view.kind == GROUPS else own.name
    return f"{name}, at {style.literal(own.lead.variant)}"


def _average(values: FloatArray, weights: FloatArray, positive: bool) -> list[float]:
    """Return a weighted average of donors, and the ends of its 95% interval."""
    n = len(values)
    if n == 0 or (positive and not values.any()):
        return [np.nan] * 3
    shares = weights / weights.sum()
    mean, reach = shares @ values, np.nan
    if n > 2:
        se = np.sqrt(np.sum((shares * (values - mean)) ** 2) * n / (n - 1))
        reach = special.stdtrit(n - 1, 0.975) * se
    return [
        mean,
        *(mean * np.exp(s * reach / mean) if positive else mean + s * reach for s in (-1, 1)),
    ]


def effect_by_level(
    results: Source,
    gene: str,
    context: str | None = None,
    trait: str | None = None,
    group: str | None = None,
    variant: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a variant's effect in each cell type, level or third of a number, with 95% intervals."""
    view = context_view_of(opened(results), gene, context, group, variant)
    trait = view.gene.results.choose("trait", trait or view.traits[0], view.traits)
    ax, parts, colour = style.styled(ax), view.parts(3), style.TRAIT_COLOURS[trait]
    beta, low, high, n = np.array([view.effect(part, trait) for part in parts]).T
    rows = np.arange(len(parts))
    ax.axvline(0, color=style.GREY, lw=0.8, zorder=0)
    ax.hlines(rows, low, high, color=colour, lw=1.6, gid="intervals")
    ax.plot(beta, rows, "o", ms=5.5, color=colour, gid="effects")
    names = [
        f"{style.literal(part.name)} ({f'n = {count:,.0f}' if np.isfinite(size) else 'not tested'})"
        for part, size, count in zip(parts, beta, n, strict=True)
    ]
    ax.set_yticks(rows, names)
    ax.set_ylim(len(parts) - 0.5, -0.5 - 0.15 * len(parts))
    behind = {"facecolor": "white", "lw": 0, "pad": 1}
    ax.text(
        0.03,
        0.99,
        _test(view, trait),
        transform=ax.transAxes,
        va="top",
        size=style.SMALL,
        bbox=behind,
    )
    unit = _EFFECTS.get(trait, KINDS[trait].unit)
    title = f"{_subject(view)}\nEffect on {trait}, by {style.literal(view.name)}"
    return style.label(ax, title, f"Per copy of ALT, in {unit}")


def _test(view: ContextView, trait: str) -> str:
    rows = view.tests[view.tests["trait"] == trait]
    for row in rows.sort_values("pvalue").itertuples() if len(rows) else ():
        what = "per SD" if view.kind in NUMBERS else f"of {style.literal(row.level)}"
        return f"Interaction {what}: {style.estimate(row)}"
    return ""


def context_page(
    results: Source,
    gene: str,
    context: str | None = None,
    group: str | None = None,
    variant: str | None = None,
) -> Figure:
    """Return a figure of both plots, for each trait. It does not belong to pyplot."""
    results = opened(results)
    view = context_view_of(results, gene, context, group, variant)
    height = max(3.4, 0.2 * len(view.parts(3)) + 1.5)
    figure = Figure((11, height * len(view.traits) + 0.5), facecolor="white", layout="constrained")
    for row, trait in zip(
        figure.subplots(len(view.traits), 2, squeeze=False), view.traits, strict=True
    ):
        for ax, plot in zip(row, (along_context, effect_by_level), strict=True):
            plot(results, gene, context, trait, group, variant, ax)
    lead = view.gene.lead
    title = f"{_subject(view)} ({style.literal(lead.chromosome)}:{lead.position:,})"
    for ax in figure.axes:  # The page names the gene once.
        ax.set_title(ax.get_title("left").split("\n")[-1], loc="left", size=10, weight="bold")
    figure.suptitle(title, x=0.012, ha="left", size=13, weight="bold", color=style.INK)
    return figure


def sections(results: Results, step: Record) -> Iterator[Section]:
    rows, sentences = in_order(results.passing(INTERACTIONS), ["p_beta", "pvalue"]), []
    for context in step["contexts"]:
        tests = sum(sum(each["tested"].values()) for each in context["contrasts"])
        n = int((rows["context"] == context["name"]).sum())
        sentences.append(
            f"The context {context['name']} is {DESCRIPTIONS[context['kind']]}: "
            f"{counted(n, 'interaction')} in {counted(tests, 'test')}. {meaning(context)}"
        )
    best = list(best_genes(rows.sort_values("p_beta"), ["context", "group", "trait", "variant"]))
    pictures = [
        draw(each, HALF, results, **chosen)
        for chosen in best
        for each in (along_context, effect_by_level)
    ]
    yield Section(
        "interactions",
        "Contexts",
        "QTLs that depend on a context",
        [*sentences, *["beta is the change in the effect per copy of ALT."] * bool(len(rows))],
        short_listing(rows, [*LEAD, "qvalue", *HIT, *SITE], INTERACTIONS),
        pictures,
        "Each genotype along the context, and the effect in its parts. Lines are 95% intervals.",
        counted(len(rows), "interaction"),
    )
