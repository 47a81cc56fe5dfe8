"""A gene's page: all its plots in one figure."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from varqtl.analyses.meta.spec import META
from varqtl.plotting import style
from varqtl.plotting.gene import by_genotype, latent_distributions, observed_counts
from varqtl.plotting.gene_view import GeneView, view_of
from varqtl.plotting.sources import Source, has_fits, opened
from varqtl.plotting.style import default_name, save
from varqtl.plotting.window import locus
from varqtl.results import Results
from varqtl.stats.traits.kinds import TRAITS

_WIDTH, _HEADER = 11.0, 0.95  # inches


def panels(
    results: Results, gene: str, group: str | None, lead: str | None, variant: str | None = None
) -> list[partial[Axes]]:
    """Return the plots of a gene's page, each waiting for its `ax`."""
    view, cells = view_of(results, gene, group, lead, variant), has_fits(results)
    if results.folder.is_pooled:
        forest, traits = META.part("plots", "by_cohort"), results.scan.plan["traits"]
        forests = [partial(forest, results, gene, t, view.group, view.lead.trait) for t in traits]
        return [*forests, partial(locus, results, gene, group, lead)]
    found = [
        partial(by_genotype, results, gene, t, group, lead, variant=variant)
        for t in (TRAITS if cells else [None])
    ]
    others = [latent_distributions, observed_counts] * cells + [locus] * bool(view.lead)
    return found + [partial(draw, results, gene, group, lead, variant=variant) for draw in others]


def gene_page(
    results: Source,
    gene: str,
    group: str | None = None,
    lead: str | None = None,
    variant: str | None = None,
) -> Figure:
    """Return a figure of a gene's traits by genotype, its distributions and its window.

    Donors are sorted by `variant`, or else by the lead variant of the trait `lead` in `group`; the
    default is the gene's best result. The figure does not belong to pyplot.
    """
    results = opened(results)
    view, cells = view_of(results, gene, group, lead, variant), has_fits(results)
    drawers = panels(results, gene, group, lead, variant)
    pooled = results.folder.is_pooled
    height = 7.0 if cells or pooled else 4.2
    figure = Figure((_WIDTH, height), facecolor="white")
    # Fixed margins take half the time of a layout engine, and a report holds many pages.
    margins = {"left": 0.065, "right": 0.985, "top": 1 - _HEADER / height, "bottom": 0.65 / height}
    if pooled:  # The cohorts' names need room.
        figure.set_layout_engine("constrained", rect=(0, 0, 1, 1 - 0.7 * _HEADER / height))
        grid = figure.add_gridspec(2, n := len(drawers) - 1)
        axes = [figure.add_subplot(s) for s in (*(grid[0, at] for at in range(n)), grid[1, :])]
    elif cells:
        grid = figure.add_gridspec(2, 6, wspace=0.7, hspace=0.45, **margins)
        span = 6 // len(drawers[3:])
        spots = [grid[0, at : at + 2] for at in (0, 2, 4)]
        axes = [
            figure.add_subplot(s)
            for s in (*spots, *(grid[1, at : at + span] for at in range(0, 6, span)))
        ]
    else:
        axes = list(figure.subplots(1, 2, width_ratios=(1, 2), gridspec_kw=margins))
    for draw, ax in zip(drawers, axes, strict=True):
        draw(ax=ax)
    figure.text(0.012, 1 - 0.3 / height, title(view), size=13, weight="bold", color=style.INK)
    figure.text(0.012, 1 - 0.53 / height, subtitle(view), size=style.NORMAL, color=style.INK)
    return figure


def title(view: GeneView) -> str:
    name = style.literal(view.gene_id)
    if view.symbol not in (None, view.gene_id):
        name = f"{style.literal(view.symbol)} ({name})"
    return name if view.group == "all" else f"{name} in {style.literal(view.group)}"


def subtitle(view: GeneView) -> str:
    if view.difference is not None:
        reference = style.literal(view.results.folder.require("compare")["reference"])
        return f"A dot is a donor's value as it was tested. β is the difference from {reference}."
    if (lead := view.lead) is None:
        return "Each dot is a donor's maximum-likelihood fit. Nothing was tested."
    is_hit = lead.qvalue <= view.results.folder.require("map")["options"]["fdr"]
    facts = [
        f"{lead.trait.capitalize()} QTL" if is_hit else f"Best variant for {lead.trait}, not a hit",
        f"{style.literal(lead.variant)} at {style.literal(lead.chromosome)}:{lead.position:,}",
        f"ALT frequency {lead.af:.2f}",
        f"q = {lead.qvalue:.2g}",
    ]
    if view.chosen:
        untested = ["not among the variants of its scan"] * bool(np.isnan(lead.neg_log_pvalue))
        return "  ·  ".join([*facts[1:3], *untested])
    if pd.notna(lead.driver):
        facts.append(f"driver: {lead.driver}")
    if pd.notna(lead.p_mean_matched):
        facts.append(f"with means matched, p = {lead.p_mean_matched:.2g}")
    return "  ·  ".join(facts)


def save_gene_page(
    results: Source,
    gene: str,
    out: str | Path | None = None,
    group: str | None = None,
    lead: str | None = None,
    variant: str | None = None,
) -> Path:
    """Save a gene's page as PNG, PDF or SVG, and return its path: by default `GENE.png` here."""
    if out is None:
        out = default_name(gene, group, lead, variant)
    return save(gene_page(results, gene, group, lead, variant), out)
