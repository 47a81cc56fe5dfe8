"""The plot of a planned study."""

from pathlib import Path
from typing import Protocol

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from varqtl.analyses.power.study import Curves
from varqtl.plotting import style
from varqtl.plotting.style import save


class Planned(Protocol):
    @property
    def curves(self) -> Curves: ...


def power_curve(plan: Planned, ax: Axes | None = None) -> Axes:
    """Plot what `varqtl.power` returned: power around the study, or a pilot's splits of cells."""
    ax, curves = style.styled(ax), plan.curves
    handles = [
        ax.plot(curves.x, values, color=colour, linewidth=1.8, gid="curve")[0]
        for values, colour in zip(curves.lines.values(), style.PALETTE, strict=False)
    ]
    handles += ax.plot(*curves.point, "o", color=style.INK, clip_on=False, gid="answer")
    style.log_x(ax)
    ax.set_ylim(0, min(1.02, 1.4 * ax.get_ylim()[1]))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    style.legend(ax, handles, [*curves.lines, curves.point_label], loc="best")
    return style.label(ax, curves.title, curves.x_label, curves.y_label)


def save_power_curve(plan: Planned, out: str | Path) -> Path:
    """Save `power_curve` as PNG, PDF or SVG."""
    figure = Figure(figsize=(5.0, 3.6), layout="constrained")
    power_curve(plan, figure.add_subplot())
    return save(figure, out)
