"""The colours and the axis style that all plots share, and how a figure is saved."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from varqtl.errors import InputError
from varqtl.folder.atomic import published

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, _ = PALETTE
INK, GREY, PALE = "#22272E", "#6E7781", "#D5DAE0"
# In the order in which traits are presented: what is new about a run comes first.
TRAIT_COLOURS = {"dispersion": VERMILION, "variance": GREEN, "mean": BLUE, "phenotype": BLUE}
# From light to dark, so that the order of the genotypes survives printing in grey.
GENOTYPE_COLOURS = ("#E69F00", "#BB4F8C", "#332288")

SMALL, NORMAL = 8, 9
_LONGEST_NAME = 32


def styled(ax: Axes | None, size: tuple[float, float] = (5.0, 3.6)) -> Axes:
    """Return `ax` in the shared style. Only `None` calls on pyplot, for a figure of that size."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(labelsize=SMALL, color=GREY, labelcolor=INK, length=3)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return ax


def literal(name: object) -> str:
    """Return a user's name, cut to fit, in a form that matplotlib does not read as a formula."""
    text = " ".join(str(name).split())
    if len(text) > _LONGEST_NAME:
        # Names often differ only at their ends.
        text = f"{text[: _LONGEST_NAME - 12]}…{text[-11:]}"
    return text.replace("$", r"\$")


def label(ax: Axes, title: str, x: str = "", y: str = "") -> Axes:
    """Give the axes their title and labels, and return them."""
    ax.set_title(title, loc="left", y=1.0, fontsize=NORMAL + 1, fontweight="bold", color=INK)
    ax.set_xlabel(x, fontsize=NORMAL, color=INK)
    ax.set_ylabel(y, fontsize=NORMAL, color=INK)
    return ax


def estimate(row: Any) -> str:
    """Describe a test: with its 95% interval, or with its standard error where it has none."""
    bounded = np.isfinite(getattr(row, "beta_low", np.nan))
    spread = f"({row.beta_low:.2g} to {row.beta_high:.2g})" if bounded else f"± {row.se:.2g}"
    return f"β = {row.beta:.2g} {spread},  p = {row.pvalue:.2g}"


def legend(ax: Axes, handles: Sequence[Artist], names: Sequence[str], **options: Any) -> None:
    """Add a legend. The names are set afterwards, as matplotlib hides any that begin with `_`."""
    options = {"loc": "upper right", "fontsize": SMALL, "handlelength": 1.2, **options}
    box = ax.legend(handles, ["name"] * len(handles), frameon=False, **options)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(name)


def nothing(ax: Axes, title: str, reason: str) -> Axes:
    """Say in place of a plot why there is none."""
    ax.text(0.5, 0.5, reason, transform=ax.transAxes, ha="center", color=GREY, fontsize=NORMAL)
    ax.set_axis_off()
    return label(ax, title)


def plain_numbers(axis: Axis) -> None:
    """Label a logarithmic axis with 0.1, 1 and 1,000 in place of powers of ten."""
    axis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.0f}" if x >= 1000 else f"{x:g}"))
    axis.set_minor_locator(NullLocator())


def log_y(ax: Axes) -> None:
    """Make the y axis logarithmic, once the data are drawn, with ticks to suit their range."""
    ax.set_yscale("log")
    ax.autoscale(axis="y")
    low, high = ax.get_ylim()
    if high < 8 * low:
        ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    else:
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    plain_numbers(ax.yaxis)


def log_x(ax: Axes) -> None:
    """Make the x axis logarithmic, once the data are drawn, with ticks to suit their range."""
    ax.set_xscale("log")
    ax.autoscale(axis="x")
    low, high = ax.get_xlim()
    if high < 5 * low:
        ax.set_xscale("linear")
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    else:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    plain_numbers(ax.xaxis)


def picture_format(out: str | Path) -> str:
    if (kind := Path(out).suffix[1:].lower()) not in ("png", "pdf", "svg"):
        raise InputError(f"{out}: a plot is saved as .png, .pdf or .svg. End the name with one.")
    return kind


def default_name(*words: str | None, suffix: str = "png") -> str:
    name = "".join(c if c.isalnum() or c in "-._" else "_" for c in "-".join(filter(None, words)))
    return f"{name.lstrip('.-')}.{suffix}"


def save(figure: Figure, out: str | Path) -> Path:
    """Save a figure with its text as text, and with the same bytes each time."""
    kind, path = picture_format(out), Path(out)
    path.parent.mkdir(parents=True, exist_ok=True)
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
    with (
        published(path) as temporary,
        rc_context({"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "varqtl"}),
    ):
        figure.savefig(temporary, format=kind, dpi=160 if kind == "png" else 300, metadata=undated)
    return path
