"""The plots of colocalisations, and their part of the report."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.ticker import FuncFormatter
from scipy import special

from varqtl.analyses.coloc import sets
from varqtl.analyses.coloc.show import REASONS, findings, reading
from varqtl.analyses.coloc.spec import COLOC, JOINT_COLOC
from varqtl.analyses.coloc.stats import standardised
from varqtl.analyses.finemap.spec import HIT_KEY
from varqtl.analyses.joint.spec import JOINT_SETS
from varqtl.plotting import style
from varqtl.plotting.fine_mapping import choose_hit, hit_name, position_axis, variants_of
from varqtl.plotting.pictures import HALF, draw
from varqtl.plotting.sections import HIT, Section, best_genes, short_listing
from varqtl.plotting.sources import Source, opened
from varqtl.readers.gwas import SITE
from varqtl.results import Results
from varqtl.stats.colocalisation import LIKELY
from varqtl.wording import Record, counted

__all__ = ["colocalisation", "colocalised_genes"]

_STEPS = np.linspace(0, 1, 6)
_BY_LINKAGE: dict[str, Any] = {
    "cmap": ListedColormap(["#AEB6BF", style.SKY, style.GREEN, style.ORANGE, style.VERMILION]),
    "norm": BoundaryNorm(_STEPS, 5, clip=True),
}
_SET_MARKERS = "oDs^vP"
_GENE_ROWS, _GENE_HEIGHT = 3, 0.17
_LOCUS = (5.5, 4.4)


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
    """Plot a hit above a GWAS, each scaled to its own peak, with a track of genes below.

    Colours give r² with the variant that they most likely share. Credible sets are outlined: the
    joint ones, over the group that shows them most clearly, unless another group is chosen.
    """
    results = opened(results)
    chosen = {"gwas": gwas, "group": group, "trait": trait, "context": context, "level": level}
    pairs = pd.concat([sets.verdicts(results), results.coloc.dropna(subset="joint_signal")])
    pairs["merit"] = pairs["pp_h4"].round(1).fillna(-1) + 3 * pairs["joint_signal"].isna()
    hit = choose_hit(results, pairs, gene, chosen)
    joint = hit["signal"].notna().all()
    key = ["gene_id", "trait"] if joint else HIT_KEY
    pairs = pairs[pairs["signal"].notna() == joint].merge(hit[[*key, "gwas"]])
    rows = _joint_variants(results, hit) if joint else variants_of(results, hit)
    rows = rows.merge(results.gwas(hit["gwas"].iloc[0]), how="left")
    lead = (rows["variant"] == hit["variant"].iloc[0]) * 2 + rows["pip"].fillna(0)
    _, units = standardised(results.scan.genotypes.dosages_at(rows[SITE]))
    rows = rows.assign(r2=(units @ units[lead.argmax()]) ** 2).sort_values("r2")
    scores = np.abs(rows["gwas_beta"] / rows["gwas_se"])
    disease = -(special.log_ndtr(-scores) + np.log(2)) / np.log(10)
    tops = [float(np.fmax(each.max(), 8)) for each in (rows["neg_log_pvalue"], disease)]
    ax = style.styled(ax, (6.4, 5.0))
    _draw(ax, rows, rows["neg_log_pvalue"] / tops[0], "qtl")
    _draw(ax, rows, -disease / tops[1], "gwas")
    names = list(map(_verdict, pairs.sort_values("credible_set").itertuples()))
    key_style: dict[str, Any] = {"ms": 5, "mfc": "none", "color": style.INK}
    handles = [ax.plot([], [], _marker(n), **key_style)[0] for n in sorted(pairs["credible_set"])]
    style.legend(ax, handles, names, loc="upper left", borderaxespad=0.1, handletextpad=0.2)
    ax.axhline(0, color=style.GREY, lw=0.8)
    ticks = [np.divide(ax.yaxis.get_major_locator().tick_values(0, top), top) for top in tops]
    ax.set_yticks([*(t for t in ticks[0] if t <= 1.05), *(-t for t in ticks[1] if 0 < t <= 1.05)])
    ax.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{abs(y) * tops[int(y < 0)]:g}"))
    bottom = _draw_genes(ax, results.scan.windows, rows)
    ax.set_ylim(bottom, 1.2 + 0.19 * len(names))
    bar = ax.figure.colorbar(ax.collections[0], ax=ax, fraction=0.03, pad=0.02, ticks=_STEPS)
    bar.set_label(f"r² with {style.literal(rows['variant'][lead.idxmax()])}", size=style.SMALL)
    bar.ax.tick_params(labelsize=style.SMALL, length=0)
    title = f"{hit_name(hit)} (top) and {style.literal(hit['gwas'].iloc[0])} (bottom)"
    return style.label(ax, title, position_axis(ax, rows), "−log₁₀ p: GWAS down, QTL up")


def _joint_variants(results: Results, hit: pd.DataFrame) -> pd.DataFrame:
    group, gene, trait = hit[["group", "gene_id", "trait"]].iloc[0]
    members = results.table(JOINT_SETS).merge(hit[["gene_id", "trait"]])
    members = members[["variant", "pip"]].assign(credible_set=members["signal"])
    return results.nominal(group, gene, trait).merge(members, how="left")


def _verdict(pair: Any) -> str:
    name = f"{'Set' if pd.isna(pair.signal) else 'Joint set'} {pair.credible_set}"
    if pair.status in REASONS:
        return f"{name}: {REASONS[pair.status]}"
    weaker = pd.notna(pair.gwas_signal) and pair.gwas_signal > 1
    return (
        f"{name}{', with a weaker GWAS signal' if weaker else ''}: "
        f"P(same variant) = {pair.pp_h4:.2f}, P(another) = {pair.pp_h3:.2f}"
    )


def _marker(number: Any) -> str:
    return _SET_MARKERS[int(number - 1) % len(_SET_MARKERS)]


def _draw(ax: Axes, rows: pd.DataFrame, heights: pd.Series, gid: str) -> None:
    x, rest = rows["position"] / 1e6, rows["credible_set"].isna()
    ax.scatter(x[rest], heights[rest], 12, rows["r2"][rest], lw=0, gid=gid, **_BY_LINKAGE)
    edge: dict[str, Any] = _BY_LINKAGE | {"lw": 0.6, "edgecolors": style.INK, "gid": f"{gid}-set"}
    for number, own in rows.groupby("credible_set"):
        sizes = 22 + 50 * own["pip"]
        ax.scatter(
            x[own.index], heights[own.index], sizes, own["r2"], marker=_marker(number), **edge
        )


def _draw_genes(ax: Axes, genes: pd.DataFrame, rows: pd.DataFrame) -> float:
    """Mark where each gene starts and which way it runs, and return the bottom of that track."""
    (left, right), own = ax.get_xlim(), rows["gene_id"].iloc[0]
    genes = genes[genes["chromosome"] == rows["chromosome"].iloc[0]]
    genes = genes[genes["tss"].between(left * 1e6, right * 1e6) | (genes["gene_id"] == own)]
    taken: list[list[tuple[float, float]]] = [[] for _ in range(_GENE_ROWS)]
    starts = genes.loc[genes["gene_id"] == own, "tss"].iloc[0]
    for gene in genes.iloc[np.argsort(np.abs(genes["tss"] - starts), kind="stable")].itertuples():
        x, name = (
            gene.tss / 1e6,
            style.literal(gene.symbol if pd.notna(gene.symbol) else gene.gene_id),
        )
        way = 1 if x < left + 0.7 * (right - left) else -1
        margin, reach = 0.015 * (right - left), 0.017 * (right - left) * (len(name) + 2)
        low, high = sorted((x - way * margin, x + way * reach))
        free = [k for k, row in enumerate(taken) if all(b < low or a > high for a, b in row)]
        y = -1.25 - _GENE_HEIGHT * (free or [0])[0]
        colour = style.INK if gene.gene_id == own else style.GREY
        if free:
            taken[free[0]].append((low, high))
            ax.plot(
                x, y, {"+": ">", "-": "<"}.get(gene.strand, "|"), ms=5, color=colour, gid="gene"
            )
            where: dict[str, Any] = {
                "ha": "left" if way > 0 else "right",
                "va": "center",
                "fontsize": style.SMALL - 1,
            }
            ax.text(x + way * margin, y, name, color=colour, style="italic", **where)
    ax.axhline(-1.12, color=style.PALE, lw=0.8)
    return -1.22 - _GENE_HEIGHT * sum(map(bool, taken))


def colocalised_genes(results: Source, trait: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot, for each GWAS and group, how many genes share a variant that acts in the group."""
    results, title = opened(results), "Genes that share a variant, of those with a verdict"
    rows = sets.by_group(results)
    if trait is not None:
        rows = rows[rows["trait"] == results.choose("trait", trait, list(rows["trait"].unique()))]
    best = rows.groupby(["gwas", "group", "gene_id"], sort=False)["pp_h4"].max()
    ax = style.styled(ax)
    if best.empty:
        return style.nothing(ax, title, "There is no credible set.")
    shared, judged = (
        each.groupby(["gwas", "group"]).sum().unstack(fill_value=0)
        for each in (best > LIKELY, best.notna())
    )
    top = max(shared.max(axis=None), 1)
    ax.imshow(shared, cmap="Blues", vmin=0, vmax=1.25 * top, aspect="auto", gid="shared")
    crowded = shared.shape[1] > 8
    for (y, x), n in np.ndenumerate(shared.to_numpy()) if max(shared.shape) <= 30 else ():
        text, colour = f"{n:,}" + f" of {judged.iat[y, x]:,}" * (not crowded), style.INK
        colour = "white" if n > 0.7 * top else colour
        ax.text(x, y, text, ha="center", va="center", color=colour, fontsize=style.SMALL)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if shared.shape[1] > 4 else {}
    ax.set_xticks(range(shared.shape[1]), map(style.literal, shared.columns), **slant)
    ax.set_yticks(range(len(shared)), map(style.literal, shared.index))
    return style.label(ax, "Genes that share a variant" if crowded else title, "Group", "GWAS")


def sections(results: Results, step: Record) -> Iterator[Section]:
    rows = sets.verdicts(results).sort_values("pp_h4", ascending=False, ignore_index=True)
    likely = rows[rows["pp_h4"] > LIKELY]
    sentences = [" ".join([*findings(gwas), *reading(step, gwas)]) for gwas in step["gwas"]]
    sentences.append(
        "pp_h3 is the probability of two distinct variants."
        + " Each window is assumed to hold at most one GWAS signal." * (step["edition"] == 1)
    )
    names = ["symbol", "variant", "pp_h4", "pp_h3", "gwas", *HIT, "beta", "gwas_beta", "status"]
    table = COLOC
    if rows["signal"].notna().any():
        names[names.index("group")] = "groups"
        table = replace(COLOC, columns=(*COLOC.columns, *JOINT_COLOC.columns))
    names += ["gwas_signal", "n_variants", "chromosome", "position", "gene_id"]
    pictures = [
        draw(colocalisation, _LOCUS, results, **each) for each in best_genes(likely, [*HIT, "gwas"])
    ]
    if len(rows.drop_duplicates(["gwas", "group"])) > 1 or table is not COLOC:
        pictures.append(draw(colocalised_genes, HALF, results))
    yield Section(
        "colocalisation",
        "GWAS",
        "Colocalisation with a GWAS",
        sentences,
        short_listing(rows, names, table),
        pictures,
        "In a window, the QTL is above and the GWAS below it. Credible sets are outlined.",
        f"{counted(likely['gene_id'].nunique(), 'gene')} shared with a GWAS",
    )
