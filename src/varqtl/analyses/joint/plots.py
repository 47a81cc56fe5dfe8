"""The plots of the groups together, and their part of the report."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.dataset as ds
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.image import AxesImage
from scipy.cluster import hierarchy

from varqtl.analyses.joint.show import caution
from varqtl.analyses.joint.spec import JOINT, JOINT_EFFECTS, JOINT_GENES
from varqtl.analyses.joint.stats.trees import tree
from varqtl.arrays import FloatArray
from varqtl.plotting import style
from varqtl.plotting.listings import in_order
from varqtl.plotting.pictures import draw
from varqtl.plotting.sections import Section, short_listing
from varqtl.plotting.sources import Source, has_fits, opened
from varqtl.results import Results
from varqtl.wording import Record, counted

__all__ = ["effect_map", "forest", "genes_against_cells", "sharing"]

_NONE = "No gene passes the study-wide false discovery rate."
_MOST_SIGNALS, _MOST_NAMED, _MOST_NUMBERED = 300, 30, 12
_SHARING = {"all": "in all groups", "some": "in some", "one": "in one", "undecided": "together"}


def _chosen(results: Results, trait: str | None) -> str:
    """The default trait is the first with hits, which is the mean wherever that has any."""
    results.file(JOINT_GENES)
    known = sorted(results.folder.require(JOINT.name)["traits"], key=lambda each: not each["hits"])
    names = [each["trait"] for each in known] or ["mean"]
    return results.choose("trait", trait or names[0], names)


def _effects(results: Results, trait: str) -> pd.DataFrame:
    """Return a table of signals by (column, group), where `call` is ±1, 0 or NaN for undecided."""
    rows = results.table(JOINT_EFFECTS, ds.field("trait") == trait)
    calls = np.sign(rows["posterior_beta"]).where(rows["effect"] == "present")
    rows = rows.assign(call=calls.mask(rows["effect"] == "absent", 0))
    names = ["call", "posterior_beta", "posterior_sd"]
    return rows.pivot(index=["gene_id", "signal"], columns="group", values=names).astype(float)


def _shares(calls: FloatArray) -> FloatArray:
    """Of the signals present in either of two groups and decided in both, those alike in both."""
    up, down, off = ((calls == value).astype(float) for value in (1, -1, 0))
    either = (decided := up + down + off).T @ decided - off.T @ off
    alike = up.T @ up + down.T @ down
    return np.divide(alike, either, out=np.full(either.shape, np.nan), where=either > 0)


def _name_groups(ax: Axes, names: pd.Index, x: bool = False, y: bool = False) -> None:
    labels, size = [style.literal(name) for name in names], style.SMALL - 2 * (len(names) > 20)
    if x:
        ax.set_xticks(range(len(names)), labels, rotation=90, size=size)
    if y:
        ax.set_yticks(range(len(names)), labels, size=size)


def _colours(name: str) -> Colormap:
    return colormaps[name].with_extremes(bad=style.PALE)


def _bare(ax: Axes) -> None:
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)


def _colour_bar(ax: Axes, image: AxesImage, label: str) -> None:
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.6, aspect=16)
    bar.set_label(label, size=style.SMALL)
    bar.ax.tick_params(labelsize=style.SMALL, length=2)


def sharing(results: Source, trait: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the share of signals that each two groups have in common, with the tree that it gives.

    It is of the signals that are present in either group, and are decided in both.
    """
    trait = _chosen(results := opened(results), trait)
    ax, title = style.styled(ax, (5.8, 4.6)), f"Sharing of {trait} QTLs"
    if (effects := _effects(results, trait)).empty:
        return style.nothing(ax, title, _NONE)
    shares = _shares(effects["call"].to_numpy())
    branches = hierarchy.dendrogram(tree(1 - shares), no_plot=True)
    order, k = branches["leaves"], len(shares)
    image = ax.imshow(
        100 * shares[order][:, order], _colours("Blues"), vmin=0, vmax=100, aspect="auto"
    )
    for (row, column), share in np.ndenumerate(shares[order][:, order]):
        if k <= _MOST_NUMBERED and row > column and share >= 0:
            look: dict[str, Any] = {"ha": "center", "va": "center", "size": style.SMALL - 1}
            ax.text(column, row, f"{100 * share:.0f}", c="w" if share > 0.6 else style.INK, **look)
    heights = np.array(branches["dcoord"])
    heights *= 0.2 * k / (heights.max() or 1)
    for places, own in zip(branches["icoord"], heights, strict=True):
        ax.plot((np.array(places) - 5) / 10, -0.5 - 0.01 * k - own, color=style.INK, lw=0.8)
    ax.set(xlim=(-0.5, k - 0.5), ylim=(k - 0.5, -0.5 - 0.23 * k))
    _name_groups(ax, effects["call"].columns[order], x=True, y=True)
    _bare(ax)
    _colour_bar(ax, image, "Signals in common (%)")
    return style.label(ax, title)


def effect_map(results: Source, trait: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot the strongest signals' shrunk effects in each group, relative to their largest.

    Signals are sorted by the groups in which they are present. Grey is not tested.
    """
    trait = _chosen(results := opened(results), trait)
    ax, title = style.styled(ax, (5.8, 4.6)), f"Effects on {trait}"
    if (effects := _effects(results, trait)).empty:
        return style.nothing(ax, title, _NONE)
    order = hierarchy.leaves_list(tree(1 - _shares(effects["call"].to_numpy())))
    strengths = (effects["posterior_beta"] / effects["posterior_sd"]).abs().max(axis=1)
    shown = effects.loc[strengths.nlargest(_MOST_SIGNALS).index]
    beta, present = (shown[name].to_numpy()[:, order] for name in ("posterior_beta", "call"))
    largest = np.take_along_axis(beta, np.nanargmax(np.abs(beta), axis=1)[:, None], axis=1)
    present = np.abs(present) == 1
    rows = np.lexsort([*~present.T[::-1], -present.sum(axis=1)])
    values = (beta / np.where(largest, largest, 1))[rows]
    image = ax.imshow(
        values, _colours("RdBu"), vmin=-1, vmax=1, aspect="auto", interpolation="nearest"
    )
    _name_groups(ax, effects["call"].columns[order], x=True)
    symbols = results.scan.genes.set_index("gene_id")["symbol"].dropna()
    genes = shown.index.get_level_values("gene_id")[rows if len(rows) <= _MOST_NAMED else []]
    _name_groups(ax, pd.Index([symbols.get(gene, gene) for gene in genes]), y=True)
    _bare(ax)
    _colour_bar(ax, image, "Shrunk effect, over the largest")
    some = f"The strongest {len(rows):,} of " * (len(rows) < len(effects))
    return style.label(ax, title, y=some + counted(len(effects), "signal"))


def genes_against_cells(results: Source, trait: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot each group's genes with a QTL against its cells, alone and with the others' help."""
    trait = _chosen(results := opened(results), trait)
    ax, title = style.styled(ax, (5.5, 4.0)), f"Genes with a {trait} QTL"
    found = [g for g in results.folder.require(JOINT.name)["groups"] if g["trait"] == trait]
    if not found:
        return style.nothing(ax, title, "No gene was tested.")
    rows, scan = pd.DataFrame(found).set_index("group"), results.scan
    if bulk := not has_fits(results):
        x = [each["donors"] for each in scan.plan["groups"] if each["name"] in rows.index]
    else:
        cells = scan.store.units["n_cells"].to_numpy()
        x = [cells[scan.group(name).units].sum() for name in rows.index]
    ax.vlines(x, rows["alone"], rows["together"], color=style.PALE, lw=1)
    colour = style.TRAIT_COLOURS[trait]
    handles = ax.plot(x, rows["together"], "o", ms=5, color=colour, gid="together")
    handles += ax.plot(x, rows["alone"], "o", ms=5, mfc="white", color=style.GREY, gid="alone")
    for name, place in zip(
        rows.index, zip(x, rows.max(axis=1, numeric_only=True), strict=True), strict=True
    ):
        look: dict[str, Any] = {
            "size": style.SMALL - 1,
            "rotation": 90,
            "ha": "center",
            "va": "bottom",
        }
        ax.annotate(style.literal(name)[:14], place, (0, 5), textcoords="offset points", **look)
    style.log_x(ax)
    ax.set_ylim(0, 1.35 * max(ax.get_ylim()[1], 4))
    style.legend(ax, handles, ["with the others' help", "alone"], loc="lower right")
    return style.label(ax, title, "Donors" if bulk else "Cells", "Genes")


def forest(results: Source, gene: str, trait: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot each of a gene's signals in every group: its own estimate, and the shrunk effect.

    The lines are 95% intervals. A shrunk effect is filled where it is present.
    """
    results = opened(results)
    rows = results.table(JOINT_EFFECTS, ds.field("gene_id") == results.gene_ids(gene)[0])
    trait = _chosen(results, trait or next(iter(rows["trait"]), None))
    rows, ax = rows[rows["trait"] == trait], style.styled(ax, (5.5, 4.0))
    if rows.empty:
        return style.nothing(ax, style.literal(gene), f"It has no joint signal for {trait}.")
    groups, signals = pd.Index(rows["group"].unique()), rows.groupby("signal")
    handles, names, step = [], [], 0.8 / len(signals)
    for (number, own), colour in zip(signals, style.PALETTE, strict=False):
        y = groups.get_indexer(own["group"]) - 0.4 + step * (number - 0.5)
        look: dict[str, Any] = {"fmt": "o", "ms": 2.5, "lw": 0.7, "color": style.GREY, "alpha": 0.7}
        plain = ax.errorbar(own["beta"], y - step / 5, xerr=1.96 * own["se"], **look)
        x, y, present = own["posterior_beta"], y + step / 5, own["effect"] == "present"
        ax.errorbar(x, y, xerr=1.96 * own["posterior_sd"], fmt="none", lw=1.4, color=colour)
        ax.plot(x[~present], y[~present], "o", ms=4.5, mfc="white", color=colour, gid="others")
        handles += ax.plot(x[present], y[present], "o", ms=4.5, color=colour, gid="present")
        names.append(f"{style.literal(own['variant'].iloc[0])}, {_SHARING[own['sharing'].iloc[0]]}")
    # A group that knows next to nothing would otherwise set the scale.
    reach = (rows["posterior_beta"].abs() + 2 * rows["posterior_sd"]).max()
    ends = [*rows["beta"].clip(-3 * reach, 3 * reach).dropna(), *rows["posterior_beta"].dropna(), 0]
    ax.set(xlim=(min(ends) - reach / 2, max(ends) + reach / 2), ylim=(len(groups) - 0.5, -0.5))
    for row in range(1, len(groups), 2):
        ax.axhspan(row - 0.5, row + 0.5, color=style.PALE, alpha=0.25, lw=0, zorder=0)
    ax.axvline(0, color=style.GREY, lw=0.6, zorder=0)
    _name_groups(ax, groups, y=True)
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.14), "ncols": 2}
    style.legend(ax, [*handles, plain[0]], [*names, "each group alone"], **below)
    name = style.literal(rows["symbol"].fillna(rows["gene_id"]).iloc[0])
    return style.label(ax, f"{name}, by group", f"Effect on {trait}, per copy of ALT")


def sections(results: Results, step: Record) -> Iterator[Section]:
    if not step["traits"]:
        return
    rows = in_order(results.passing(JOINT_GENES), ["lfdr"])
    sentences = [
        "An effect that is weak in one group is more believable if related groups have it too, so "
        "the groups were also analysed together. This gives one false discovery rate for the whole "
        "study, and says where each signal acts. joint.tsv calls it present, absent or undecided "
        "in each group; a lack of power is undecided.",
        *caution(step),
    ]
    pictures = []
    if len(rows):
        trait, size = _chosen(results, None), (5.5, 4.4)
        best = rows[rows["trait"] == trait].sort_values("signals", ascending=False, kind="stable")
        pictures = [draw(f, size, results, trait=trait) for f in (sharing, genes_against_cells)]
        pictures.append(draw(effect_map, size, results, trait=trait))
        pictures.append(draw(forest, size, results, gene=best["gene_id"].iloc[0], trait=trait))
    else:
        sentences.append(_NONE)
    names = ["symbol", "variant", "sharing", "n_present", "qvalue", "signals", "trait", "gene_id"]
    yield Section(
        "joint",
        "Together",
        "The groups together",
        sentences,
        short_listing(rows, names, JOINT_GENES),
        pictures,
        "Two groups' sharing counts the signals that are present in either and decided in both; "
        "grey has none. In the last plot, grey is a group's own estimate and colour the shrunk "
        "effect, which is filled where it is present. Lines are 95% intervals.",
    )
