"""The plots of co-expression, and their part of the report. By default each shows a gene's best."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from varqtl.analyses.coexpression.cells import GroupCells, genes_by_id
from varqtl.analyses.coexpression.show import explained, found
from varqtl.analyses.coexpression.spec import COEXPRESSION, PAIR, PAIRS
from varqtl.arrays import FloatArray
from varqtl.errors import InputError
from varqtl.plotting import style
from varqtl.plotting.gene import draw_tested
from varqtl.plotting.gene_view import Classes
from varqtl.plotting.pictures import PANEL, draw
from varqtl.plotting.sections import Section, best_genes, short_listing
from varqtl.plotting.sources import Source, opened
from varqtl.results import Results
from varqtl.scan.opened import Gene
from varqtl.wording import Record, counted

__all__ = ["coexpression_by_genotype", "coexpression_in_cells", "coexpression_partners"]

_BINS, _MOST_PARTNERS = 8, 20
_DRIVERS = {"coexpression": style.VERMILION, "state": style.BLUE, "partner_eqtl": style.GREEN}


def _rows(results: Results, gene: str, partner: str | None, group: str | None) -> pd.DataFrame:
    """Return the gene's rows in the group and at the variant of the best that fits."""
    rows = results.coexpression.dropna(subset="pvalue")
    for column, name in (("gene_id", gene), ("partner_id", partner)):
        rows = rows if name is None else rows[rows[column].isin(results.gene_ids(name))]
    if rows.empty:
        raise InputError(
            f"{results.name}: {PAIRS.file} has no test of {gene}"
            f"{f' with {partner}' if partner else ''}. Choose one of its rows, or scan that pair "
            "with --pairs."
        )
    if group is not None:
        known = list(rows["group"].unique())
        rows = rows[rows["group"] == results.choose(f"pair of {gene} in group", group, known)]
    return rows.merge(rows[:1][["group", "gene_id"]])


def _pair(results: Results, rows: pd.DataFrame) -> tuple[Any, GroupCells, list[Gene], FloatArray]:
    row, genes = next(rows.itertuples()), genes_by_id(results.scan)
    cells = GroupCells(results.scan, results.scan.group(row.group))
    return row, cells, [genes[row.gene_id], genes[row.partner_id]], cells.dosages(rows[:1])[0]


def _name(symbol: Any, gene_id: str) -> str:
    return style.literal(gene_id if pd.isna(symbol) else symbol)


def _title(row: Any, other: str = "") -> str:
    title = (
        f"{_name(row.symbol, row.gene_id)} and {other or _name(row.partner_symbol, row.partner_id)}"
    )
    return title if row.group == "all" else f"{title} in {style.literal(row.group)}"


def coexpression_by_genotype(
    results: Source,
    gene: str,
    partner: str | None = None,
    group: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the donors' covariances of two genes by genotype, as they were tested."""
    results = opened(results)
    row, cells, genes, dosage = _pair(results, _rows(results, gene, partner, group))
    tested, ax = cells.tested(*genes), style.styled(ax, (4.0, 3.6))
    assert not isinstance(tested, str), "it has a p-value"
    draw_tested(ax, tested, dosage, row)
    return style.label(ax, _title(row), style.literal(row.variant), PAIR.unit)


def coexpression_in_cells(
    results: Source,
    gene: str,
    partner: str | None = None,
    group: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a gene against its partner in each genotype's cells, as averages ± 95% in bins.

    Both are relative to the donor's mean, so the gene's own eQTL does not tilt the lines.
    """
    results = opened(results)
    row, cells, genes, dosage = _pair(results, _rows(results, gene, partner, group))
    y, x = (cells.relative(each) for each in genes)
    n_cells = np.diff(results.store.group(row.group).offsets)
    classes, codes = Classes.of_genotypes(row.ref, row.alt, dosage), np.full(len(n_cells), -1)
    codes[cells.units] = classes.codes
    points = pd.DataFrame({"x": x, "y": y, "code": codes.repeat(n_cells)}).dropna()
    edges = np.unique(points["x"].quantile(np.arange(1, _BINS) / _BINS))
    points["bin"] = edges.searchsorted(points["x"])
    ax, handles, names = style.styled(ax, (4.0, 3.6)), [], []
    for code, own in points[points["code"] >= 0].groupby("code"):
        bins, colour = own.groupby("bin"), classes.colours[code]
        means, reach = bins.mean(), 1.96 * bins["y"].sem()
        ax.vlines(means["x"], means["y"] - reach, means["y"] + reach, color=colour, lw=0.8)
        handles += ax.plot(means["x"], means["y"], "o-", ms=4, lw=1.3, color=colour, gid="cells")
        names.append(classes.names[code])
    ax.set_ylim(top=ax.get_ylim()[1] + 0.1 * np.ptp(ax.get_ylim()))
    style.legend(ax, handles, names, loc="upper center", ncols=3, borderaxespad=0)
    labels = (f"{_name(each.symbol, each.gene_id)} / its donor's mean" for each in genes[::-1])
    return style.label(ax, _title(row), *labels)


def coexpression_partners(
    results: Source, gene: str, group: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the effects on a gene's best partners ± 95%. Hits are coloured by their driver."""
    results = opened(results)
    rows = _rows(results, gene, None, group).drop_duplicates("partner_id")
    shown = rows[:_MOST_PARTNERS].reset_index(drop=True)
    ax, handles, names = style.styled(ax, (4.6, 3.8)), [], []
    ax.axvline(0, color=style.PALE, lw=1)
    for driver, own in shown.groupby(shown["driver"].fillna("no hit")):
        colour = _DRIVERS.get(str(driver), style.GREY)
        ax.hlines(own.index, own["beta_low"], own["beta_high"], color=colour, lw=1.3)
        handles += ax.plot(own["beta"], own.index, "o", ms=4, color=colour, gid="effects")
        names.append(str(driver))
    ax.set_yticks(shown.index, map(_name, shown["partner_symbol"], shown["partner_id"]))
    ax.set_ylim(len(shown) - 0.4, -1 - 0.12 * len(shown))
    style.legend(ax, handles, names, loc="upper center", ncols=4, borderaxespad=0, columnspacing=1)
    more = f" (the best {len(shown)} of {len(rows):,})" if len(rows) > len(shown) else ""
    return style.label(ax, _title(next(rows.itertuples()), "partners"), f"β{more}")


def sections(results: Results, step: Record) -> Iterator[Section]:
    rows = results.passing(PAIRS)
    names = ["symbol", "partner_symbol", "variant", "beta", "pvalue", "qvalue", "driver", "group"]
    plots = (coexpression_in_cells, coexpression_by_genotype, coexpression_partners)
    # Pairs that nothing else explains say most.
    best = best_genes(rows.sort_values("driver", kind="stable")[:1], ["group"])
    yield Section(
        COEXPRESSION.name,
        "Co-expression",
        "Co-expression QTLs",
        [found(step), *explained(step)],
        short_listing(rows, [*names, "state_follows", "se", "gene_id", "partner_id"], PAIRS),
        [draw(plot, PANEL, results, **chosen) for chosen in best for plot in plots],
        "From the left: cells in bins, each donor's covariance, and the gene's best partners.",
        f"{counted(step['gene_hits'], 'gene')} with a co-expression QTL",
    )
