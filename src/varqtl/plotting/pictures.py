"""The plots that a report shows. Each is drawn only when its image or its figure is asked for."""

import base64
import inspect
import io
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave

from varqtl.folder.folder import Folder
from varqtl.options import flag
from varqtl.plotting.style import default_name
from varqtl.results import Results

PANEL = (3.7, 3.0)  # inches, for a third of the page's width
HALF = (5.5, 3.3)
WIDE = (7.4, 3.0)
_DPI = 150
# Fixed margins take half the time of a layout engine.
_MARGINS = (0.17, 0.19, 0.8, 0.72)


@dataclass(frozen=True)
class Picture:
    """One of the functions of `varqtl.plot`, with its choices and a size in inches."""

    plot: Callable[..., Any]
    size: tuple[float, float]
    results: Results
    choices: dict[str, Any]
    margins: tuple[float, float, float, float] | None = None

    @property
    def name(self) -> str:
        return self.plot.__name__.replace("_", "-")

    @property
    def file(self) -> str:
        return default_name(self.name, *self.choices.values(), suffix="pdf")

    @property
    def command(self) -> str:
        return saving_command(self.results, self.name, **self.choices)

    @property
    def legend(self) -> str:
        """The plot's own first sentence, and what was chosen."""
        text = (self.plot.__doc__ or self.name).split("\n")[0].removeprefix("Plot").lstrip(", ")
        chosen = "; ".join(f"{name}: {each}" for name, each in self.choices.items() if each)
        return text[0].upper() + text[1:].replace("`", "") + f" ({chosen})" * bool(chosen)

    @property
    def pixels(self) -> tuple[int, int]:
        return int(self.size[0] * _DPI), int(self.size[1] * _DPI)

    def figure(self) -> Figure:
        figure = Figure(self.size, _DPI, layout=None if self.margins else "tight")
        ax = figure.add_axes(self.margins) if self.margins else figure.add_subplot()
        self.plot(self.results, **self.choices, ax=ax)
        return figure

    def uri(self) -> str:
        """Return the image as lossless WebP, which is smaller than PNG."""
        canvas = FigureCanvasAgg(self.figure())
        canvas.draw()  # `savefig` would draw it twice.
        file, quickly = io.BytesIO(), {"lossless": True, "method": 1, "quality": 0}
        imsave(file, np.asarray(canvas.buffer_rgba()), format="webp", pil_kwargs=quickly)
        return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


def draw(
    plot: Callable[..., Any], size: tuple[float, float], results: Results, **choices: Any
) -> Picture:
    return Picture(plot, size, results, choices)


def panel(plot: partial[Any]) -> Picture:
    """Return a panel of a gene's page."""
    results, *choices = (
        inspect.signature(plot.func).bind(*plot.args, **plot.keywords).arguments.items()
    )
    # The cohorts' names need a margin of any width.
    margins = None if results[1].folder.is_pooled else _MARGINS
    return Picture(plot.func, (PANEL[0], 3.2), results[1], dict(choices), margins)


def folder_word(folder: Folder) -> str:
    return as_word(folder.path.resolve().name)


def as_word(name: str) -> str:
    return f"./{name}" if name.startswith("-") else name


def saving_command(results: Results, figure: str | None, **choices: Any) -> str:
    """Return the command that saves a plot, or with none a gene's page, under a name of its own."""
    out = default_name(figure, *choices.values(), suffix="pdf")
    given = {"figure": figure, **choices, "out": out}
    words = [word for key, each in given.items() if each is not None for word in (flag(key), each)]
    return shlex.join(["varqtl", "plot", folder_word(results.folder), *words])
