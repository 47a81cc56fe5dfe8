"""The plots of an abundance QTL, and their part of the report."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from varqtl.analyses.abundance.show import doubts
from varqtl.analyses.abundance.spec import CELLS, LOCI
from varqtl.analyses.abundance.traits import Condition, LocusTraits
from varqtl.arrays import FloatArray
from varqtl.errors import InputError
from varqtl.plotting import style
from varqtl.plotting.gene import draw_donors
from varqtl.plotting.gene_view import Classes, DonorValues
from varqtl.plotting.pictures import HALF, draw
from varqtl.plotting.sections import Section, short_listing
from varqtl.plotting.sources import Source, opened
from varqtl.readers.gwas import SITE
from varqtl.results import Results
from varqtl.stats.regression.single_variant import effect_of
from varqtl.wording import Record, counted

__all__ = ["abundance_by_genotype", "abundance_effects"]


def _locus(
    results: Results, group: str | None, variant: str | None
) -> tuple[Any, Condition, FloatArray]:
    """Return the best row that fits, its condition, and the variant's dosages there."""
    rows, scan = results.abundance, results.scan.loci
    if rows.empty or scan is None:
        raise InputError(f"{results.name}: {LOCI.file} has no rows, so there is nothing to plot.")
    for name, value in (("group", group), ("variant", variant)):
        if value is not None:
            known = list(rows[name].unique())
            rows = rows[rows[name] == results.choose(f"abundance QTL with {name}", value, known)]
    condition = Condition.of(scan, (row := next(rows.itertuples())).group)
    return row, condition, scan.genotypes.dosages_at(rows[:1][SITE])[0, condition.donors.columns]


def abundance_by_genotype(
    results: Source, group: str | None = None, variant: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot a group's share of each donor's cells by genotype. The default is the best locus."""
    row, condition, dosage = _locus(opened(results), group, variant)
    totals = condition.cells.sum(axis=0)
    shares = condition.cells[condition.names.index(row.group)] / totals
    donors = DonorValues(shares, np.sqrt(shares * (1 - shares) / totals), totals)
    ax = style.styled(ax, (4.0, 3.6))
    draw_donors(ax, donors, Classes.of_genotypes(row.ref, row.alt, dosage), np.arange(len(shares)))
    ax.text(0.03, 0.99, style.estimate(row), transform=ax.transAxes, va="top", size=style.SMALL)
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{100 * y:g}%"))
    title = f"Abundance of {style.literal(row.group)}"
    return style.label(ax, title, style.literal(row.variant), "Share of the donor's cells")


def abundance_effects(
    results: Source, group: str | None = None, variant: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot a locus's effect on every group ± 95%, relative to the groups that it leaves alone."""
    row, condition, dosage = _locus(results := opened(results), group, variant)
    assert results.scan.loci
    own, names = condition.names.index(row.group), condition.names
    changed = LocusTraits(results.scan.loci).changed(row.group, row.locus)
    nulls = condition.nulls(tuple(sorted({*changed, own})))
    ax = style.styled(ax, (5.0, 1.6 + 0.2 * len(names)))
    ax.axvline(0, color=style.PALE, lw=1)
    for place, null in enumerate(nulls):
        if effect := effect_of(null, dosage):
            colour = style.VERMILION if place in (*changed, own) else style.GREY
            ax.hlines(place, effect.beta_low, effect.beta_high, color=colour, lw=1.5)
            ax.plot(effect.beta, place, "o", ms=4, color=colour, gid="effect")
    ax.set_yticks(range(len(names)), map(style.literal, names))
    ax.set_ylim(-0.6, len(names) - 0.4)
    return style.label(ax, f"{style.literal(row.variant)} in each group", f"β in {CELLS.unit}")


def sections(results: Results, step: Record) -> Iterator[Section]:
    rows = results.passing(LOCI)
    found = counted(len(rows), "abundance QTL")
    names = ["group", "variant", "beta", "pvalue", "qvalue", "marker_gene", "rival", "se", "af"]
    best = rows[["group", "variant"]].head(2).to_dict("records")
    plots = (abundance_by_genotype, abundance_effects)
    yield Section(
        "abundance",
        "Abundance",
        "Abundance QTLs",
        [f"{found} among {counted(step['tests'], 'test')}.", *doubts(step)],
        short_listing(rows, [*names, "n", *SITE, "locus"], LOCI),
        [draw(plot, HALF, results, **each) for each in best for plot in plots],
        "A mark on the left is a donor. On the right, the groups in grey are the reference.",
        found,
    )
