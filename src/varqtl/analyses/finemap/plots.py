"""The plot of a hit's credible sets, and their part of the report."""

from collections.abc import Iterator

from matplotlib.axes import Axes

from varqtl.analyses.finemap.spec import CREDIBLE_SETS, HIT_KEY
from varqtl.plotting import style
from varqtl.plotting.fine_mapping import choose_hit, draw_sets, hit_name, position_axis, variants_of
from varqtl.plotting.listings import SITE, in_order
from varqtl.plotting.pictures import HALF, draw
from varqtl.plotting.sections import HIT, Section, best_genes, short_listing
from varqtl.plotting.sources import Source, opened
from varqtl.results import Results
from varqtl.wording import Record, counted

__all__ = ["credible_sets"]


def credible_sets(
    results: Source,
    gene: str,
    group: str | None = None,
    trait: str | None = None,
    context: str | None = None,
    level: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a hit's window, with each credible set in a colour. Marks grow with the PIP."""
    results = opened(results)
    chosen = {"group": group, "trait": trait, "context": context, "level": level}
    hits = results.finemapped
    hit = choose_hit(results, hits.assign(merit=hits["n_sets"] > 0), gene, chosen)
    rows = variants_of(results, hit)
    ax = style.styled(ax, (6.4, 3.8))
    handles, names = draw_sets(ax, rows, rows["neg_log_pvalue"], "qtl"), []
    for number, own in rows.groupby("credible_set"):
        best = own.loc[own["pip"].idxmax()]
        names.append(
            f"Set {number:.0f}, {counted(len(own), 'variant')}: "
            f"{style.literal(best['variant'])} has PIP {best['pip']:.2f}"
        )
    if names:
        style.legend(ax, handles, names, loc="upper left", borderaxespad=0.2)
    ax.set_ylim(0, (1.1 + 0.1 * len(names)) * max(rows["neg_log_pvalue"].max(), 2))
    title = (
        f"{hit_name(hit)}: {counted(len(names), 'credible set') if names else 'no credible set'}"
    )
    return style.label(ax, title, position_axis(ax, rows), "Nominal −log₁₀ p")


def sections(results: Results, step: Record) -> Iterator[Section]:
    hits, mapped, n = (
        sum(each[key] for each in step["hits"]) for key in ("hits", "mapped", "sets")
    )
    if not hits:
        return
    rows = results.credible_sets.drop_duplicates([*HIT_KEY, "credible_set"])
    rows = in_order(rows.assign(weakness=-rows["neg_log_pvalue"]), ["weakness"])
    sentences = [
        f"{mapped:,} of {counted(hits, 'hit')} have a set of variants that holds a causal one with "
        "95% probability. The table gives each set's likeliest variant, with its probability (pip)."
    ]
    if dropped := step["dropped_sets"]:
        cause = "that ambient RNA, doublets or a few extreme donors could have made"
        sentences.append(f"Not shown: {counted(dropped, 'set')} {cause}.")
    names = ["symbol", "variant", "pip", "set_size", "credible_set", *HIT, "beta", "purity", *SITE]
    yield Section(
        "credible-sets",
        "Credible sets",
        "Credible sets",
        sentences,
        short_listing(rows, names, CREDIBLE_SETS),
        [draw(credible_sets, HALF, results, **chosen) for chosen in best_genes(rows, HIT)],
        "Each set has a colour, and marks grow with the probability of being causal.",
        counted(n, "credible set"),
    )
