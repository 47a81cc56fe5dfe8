"""The map of trans QTLs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from varqtl.analyses.trans.spec import LOCI
from varqtl.plotting import style
from varqtl.plotting.listings import GENE, LEAD, SITE, in_order
from varqtl.plotting.pictures import draw
from varqtl.plotting.sections import Section, short_listing
from varqtl.plotting.sources import Source, opened, scanned_traits
from varqtl.results import Results
from varqtl.wording import Record, counted, span

__all__ = ["trans_map"]

_MARKERS = {"mean": "s", "variance": "^"}


def trans_map(
    results: Source, trait: str | None = None, group: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot each trans hit at its variant and its gene. A column of marks is a hot spot."""
    results = opened(results)
    rows, step = results.trans, results.folder.require("trans")
    rows = rows[rows["qvalue"] <= step["options"]["fdr"]]
    for kind, name in (("trait", trait), ("group", group)):
        if name is not None:
            known = list(dict.fromkeys(each[kind] for each in step["scans"]))
            rows = rows[rows[kind] == results.choose(kind, name, known)]
    ax, title = style.styled(ax, (5.6, 5.2)), "Trans hits"
    if rows.empty:
        return style.nothing(ax, title, "No locus passes the false discovery rate.")
    genes = results.scan.genes.dropna(subset="chromosome")
    places = pd.concat(
        [genes.set_index("chromosome")["tss"], rows.set_index("chromosome")["position"]]
    )
    lengths = places.groupby(level=0).max() * 1.04
    lengths = lengths[sorted(lengths.index, key=lambda c: (int(c) if c.isdecimal() else np.inf, c))]
    starts, total = lengths.cumsum() - lengths, lengths.sum()
    for edge in starts.iloc[1:]:
        ax.axvline(edge, color=style.PALE, lw=0.5, zorder=0)
        ax.axhline(edge, color=style.PALE, lw=0.5, zorder=0)
    traits = [name for name in scanned_traits(results) if name in set(rows["trait"])]
    handles = []
    for name in reversed(traits):
        own, marker = rows[rows["trait"] == name], _MARKERS.get(name, "o")
        x = own["position"] + own["chromosome"].map(starts)
        y = own["tss"] + own["gene_chromosome"].map(starts)
        sizes, colour = 3 * np.minimum(own["neg_log_pvalue"], 20) - 6, style.TRAIT_COLOURS[name]
        ax.scatter(x, y, sizes, colour, marker=marker, lw=0, alpha=0.75, gid=name)
        handles += ax.plot([], [], marker, ms=5, color=colour)
    centres = starts + lengths / 2
    named = centres[~(centres // (total / 20)).duplicated()]
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(named, [style.literal(name) for name in named.index])
    ax.tick_params(length=0, labelsize=style.SMALL - 1)
    ax.set(xlim=(0, total), ylim=(0, total))
    corner = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    style.legend(ax, handles[::-1], traits, ncols=3, columnspacing=0.8, handletextpad=0.2, **corner)
    return style.label(ax, title, "The variant's chromosome", "The gene's chromosome")


def sections(results: Results, step: Record) -> Iterator[Section]:
    rows = results.passing(LOCI)
    pairs = span([each["pairs"] for each in step["scans"]] or [0])
    sentences = [
        f"{counted(len(rows), 'trans hit')}. Each trait of each group was tested in {pairs} pairs "
        "of gene and variant."
    ]
    if len(rows):
        sentences.append(
            "Reads that map to two similar genes turn a cis effect on one into a trans hit for the "
            "other. Rule that out before you believe a hit."
        )
    names = [*LEAD, "qvalue", *GENE, "gene_chromosome", *SITE]
    yield Section(
        "trans",
        "Trans",
        "Trans QTLs",
        sentences,
        short_listing(in_order(rows, ["qvalue", "pvalue"]), names, LOCI),
        [draw(trans_map, (5.5, 5), results)] if len(rows) else [],
        "A mark is a hit. A column of marks is one locus that moves many genes.",
        counted(len(rows), "trans hit"),
    )
