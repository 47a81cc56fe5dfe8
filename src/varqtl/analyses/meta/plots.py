"""The forest plot by cohort, and the cohorts' part of the report."""

from collections.abc import Iterator

import pandas as pd
import pyarrow.dataset as ds
from matplotlib.axes import Axes

from varqtl.analyses.meta.show import LIMITS, agreement, remarks
from varqtl.analyses.meta.spec import AT_LEADS, COHORT_EFFECTS, POOLED_QTLS
from varqtl.folder.atomic import part_name
from varqtl.plotting import style
from varqtl.plotting.gene_view import view_of
from varqtl.plotting.listings import in_order
from varqtl.plotting.pictures import draw
from varqtl.plotting.sections import Section, best_genes, short_listing
from varqtl.plotting.sources import Source, opened, read, scanned_traits
from varqtl.results import Results
from varqtl.stats.traits.kinds import KINDS
from varqtl.wording import Record, counted, joined

__all__ = ["by_cohort"]


def by_cohort(
    results: Source,
    gene: str,
    trait: str | None = None,
    group: str | None = None,
    lead: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each cohort's effect and that of the meta-analysis, with 95% intervals.

    They are on `trait`, of the lead variant of the trait `lead`; by default, its own.
    """
    (results := opened(results)).file(COHORT_EFFECTS)
    view, ax = view_of(results, gene, group, lead or trait), style.styled(ax)
    trait = results.choose("trait", trait or view.lead.trait, scanned_traits(results))
    key = {"group": view.group, "trait": trait, "variant": view.lead.variant}
    file = results.scan.path / AT_LEADS / part_name(view.gene.part)
    rows = read(file, None, ds.field("gene_id") == view.gene_id).merge(pd.DataFrame([key]))
    title, colour = f"{view.name}: {trait}", style.TRAIT_COLOURS[trait]
    if rows.empty:
        return style.nothing(ax, title, "No cohort tested it.")
    pooled, y = view.nominal.merge(pd.DataFrame([key])).iloc[0], len(rows) + 0.3
    ax.axvline(0, color=style.GREY, lw=0.6, zorder=0)
    ax.errorbar(rows["beta"], rows.index, xerr=1.96 * rows["se"], fmt="none", lw=1, c=style.GREY)
    areas = 10 + 60 * (rows["se"].min() / rows["se"]) ** 2
    ax.scatter(rows["beta"], rows.index, areas, style.INK, marker="s", zorder=3, gid="cohorts")
    ends = [pooled.beta_low, pooled.beta, pooled.beta_high, pooled.beta]
    ax.fill(ends, [y, y - 0.25, y, y + 0.25], color=colour, lw=0, gid="pooled")
    names = [f"{style.literal(row.cohort)} ({row.n:,})" for row in rows.itertuples()]
    ax.set_yticks([*rows.index, y], [*names, f"together ({pooled.n:,})"])
    ax.set_ylim(y + 0.7, -0.7)
    lines = [
        f"Effect of {style.literal(pooled.variant)} ({KINDS[trait].unit})",
        style.estimate(pooled),
    ]
    lines += [f"heterogeneity: p = {pooled.p_heterogeneity:.2g}"] * (len(rows) > 1)
    return style.label(ax, title, "\n".join(lines))


def sections(results: Results, step: Record) -> Iterator[Section]:
    hits, cohorts = in_order(results.hits, ["p_beta"]), step["cohorts"]
    sizes = joined(
        f"{each['name']} ({counted(each['donors'], 'donor')}, {counted(each['genes'], 'gene')})"
        for each in cohorts
    )
    names = [
        "symbol",
        "variant",
        "beta",
        "p_heterogeneity",
        "n_cohorts",
        "qvalue",
        "trait",
        "group",
    ]
    size = 5.5, 2.2 + 0.22 * len(cohorts)
    yield Section(
        "cohorts",
        "Cohorts",
        "The cohorts",
        [
            " ".join([f"This combines {sizes}.", *remarks(step)]),
            " ".join([*agreement(step), LIMITS]),
        ],
        short_listing(hits.sort_values("p_heterogeneity"), [*names, "gene_id"], POOLED_QTLS),
        [draw(by_cohort, size, results, **each) for each in best_genes(hits, ["trait", "group"])],
        "A square is a cohort's effect, with its donors in brackets, and the diamond is that of "
        "all. Both show 95% intervals; the diamond's is widened by what ambient RNA could do.",
    )
