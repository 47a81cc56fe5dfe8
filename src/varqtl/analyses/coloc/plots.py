"""The plot of a hit against a GWAS, and the colocalisations' part of the report."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter
from scipy import special

from varqtl.analyses.coloc.spec import COLOC
from varqtl.analyses.finemap.spec import HIT_KEY
from varqtl.plotting import style
from varqtl.plotting.fine_mapping import choose_hit, draw_sets, hit_name, position_axis
from varqtl.plotting.pictures import HALF, draw
from varqtl.plotting.sections import HIT, Section, best_genes, short_listing
from varqtl.plotting.sources import Source, opened
from varqtl.results import Results
from varqtl.stats.colocalisation import LIKELY
from varqtl.wording import Record, counted

__all__ = ["colocalisation"]


def colocalisation(
    results: Source,
    gene: str,
    gwas: str | None = None,
    group: str | None = None,
    trait: str | None = None,
    context: str | None = None,
    level: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a hit above a GWAS, each scaled to its own peak, with the credible sets in both."""
    results = opened(results)
    chosen = {"gwas": gwas, "group": group, "trait": trait, "context": context, "level": level}
    pairs = results.coloc
    hit, rows = choose_hit(results, pairs.assign(merit=pairs["pp_h4"].round(1)), gene, chosen)
    rows = rows.merge(results.gwas(hit["gwas"].iloc[0]), how="left")
    scores = np.abs(rows["gwas_beta"] / rows["gwas_se"])
    disease = -(special.log_ndtr(-scores) + np.log(2)) / np.log(10)
    tops = [float(np.fmax(each.max(), 8)) for each in (rows["neg_log_pvalue"], disease)]
    ax = style.styled(ax, (6.4, 4.6))
    handles = draw_sets(ax, rows, rows["neg_log_pvalue"] / tops[0], "qtl")
    draw_sets(ax, rows, -disease / tops[1], "gwas")
    names = [
        f"Set {pair.credible_set}: "
        + (
            f"P(same variant) = {pair.pp_h4:.2f}, P(another) = {pair.pp_h3:.2f}"
            if pair.status == "tested"
            else "the GWAS lacks its variants"
        )
        for pair in pairs.merge(hit[[*HIT_KEY, "gwas"]]).itertuples()
    ]
    style.legend(ax, handles, names, loc="upper left", borderaxespad=0.2)
    ax.axhline(0, color=style.GREY, lw=0.8)
    ticks = [np.divide(ax.yaxis.get_major_locator().tick_values(0, top), top) for top in tops]
    ax.set_yticks([*(t for t in ticks[0] if t <= 1.05), *(-t for t in ticks[1] if 0 < t <= 1.05)])
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{abs(y) * tops[int(y < 0)]:g}"))
    ax.set_ylim(-1.1, 1.15 + 0.15 * len(names))
    title = f"{hit_name(hit)}, above {style.literal(hit['gwas'].iloc[0])}"
    return style.label(ax, title, position_axis(ax, rows), "−log₁₀ p: GWAS down, QTL up")


def sections(results: Results, step: Record) -> Iterator[Section]:
    rows = results.coloc.sort_values("pp_h4", ascending=False, ignore_index=True)
    likely = rows[rows["pp_h4"] > LIKELY]
    sentences = [
        f"{study['name']} has {study['matched']:,} of the {counted(study['sites'], 'variant')} "
        f"around the hits. {(likely['gwas'] == study['name']).sum():,} of "
        f"{counted(study['sets'], 'set')} share their causal variant with it (pp_h4 over {LIKELY})."
        for study in step["studies"]
    ]
    sentences.append(
        "pp_h3 is the probability of two distinct variants. Each window is assumed to hold at most "
        "one GWAS signal."
    )
    names = ["symbol", "variant", "pp_h4", "pp_h3", "gwas", *HIT, "beta", "gwas_beta", "status"]
    yield Section(
        "colocalisation",
        "GWAS",
        "Colocalisation with a GWAS",
        sentences,
        short_listing(rows, [*names, "n_variants", "chromosome", "position", "gene_id"], COLOC),
        [
            draw(colocalisation, HALF, results, **each)
            for each in best_genes(likely, [*HIT, "gwas"])
        ],
        "The QTL above, and the GWAS below it.",
        f"{len(likely):,} shared with a GWAS",
    )
