"""Plots as images that live inside the page."""

import base64
import inspect
import io
import shlex
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave

from varqtl.folder.folder import Folder
from varqtl.options import flag
from varqtl.results import Results

PANEL = (3.7, 3.0)  # inches, for a third of the page's width
HALF = (5.5, 3.3)
WIDE = (7.4, 3.0)
_DPI = 150
# Fixed margins take half the time of a layout engine, and a report holds many genes' panels.
_MARGINS = (0.17, 0.19, 0.8, 0.72)


class Picture(NamedTuple):
    uri: str
    width: int
    height: int
    command: str  # that saves it


def draw(
    plot: Callable[..., Any], size: tuple[float, float], results: Results, **choices: Any
) -> Picture:
    """Return one of the functions of `varqtl.plot` as a picture of a size in inches."""
    figure = Figure(size, layout="tight")
    plot(results, **choices, ax=figure.add_subplot())
    return _embed(figure, saving_command(results, plot, **choices))


def panel(plot: partial[Any]) -> Picture:
    """Return a panel of a gene's page."""
    figure = Figure((PANEL[0], 3.2))
    plot(ax=figure.add_axes(_MARGINS))
    results, *choices = (
        inspect.signature(plot.func).bind(*plot.args, **plot.keywords).arguments.items()
    )
    return _embed(figure, saving_command(results[1], plot.func, **dict(choices)))


def folder_word(folder: Folder) -> str:
    return as_word(folder.path.resolve().name)


def as_word(name: str) -> str:
    return f"./{name}" if name.startswith("-") else name


def saving_command(results: Results, plot: Callable[..., Any] | None, **choices: Any) -> str:
    """Return the command that saves a plot, or with none a gene's page."""
    name = plot.__name__.replace("_", "-") if plot else None
    given = {"figure": name, **choices, "out": f"{name or 'gene'}.pdf"}
    words = [word for key, each in given.items() if each is not None for word in (flag(key), each)]
    return shlex.join(["varqtl", "plot", folder_word(results.folder), *words])


def _embed(figure: Figure, command: str) -> Picture:
    """Return a figure as lossless WebP, which is smaller than PNG."""
    figure.set_dpi(_DPI)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # `savefig` would draw it twice.
    file, quickly = io.BytesIO(), {"lossless": True, "method": 1, "quality": 0}
    imsave(file, np.asarray(canvas.buffer_rgba()), format="webp", pil_kwargs=quickly)
    uri = "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()
    return Picture(uri, *canvas.get_width_height(), command)
