"""Plots of a results folder.

Each takes a `Results` or the folder's path, draws on `ax` (a new figure by default), and returns
the axes. `gene_page` and `save_gene_page` put a gene's plots together. `power_curve` takes a plan.
"""

import inspect
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from varqtl.analyses import ANALYSES
from varqtl.analyses.contexts.plots import context_page
from varqtl.analyses.meta.spec import META
from varqtl.analyses.power.plots import power_curve, save_power_curve
from varqtl.errors import InputError
from varqtl.options import choose, flag
from varqtl.plotting.page import gene_page
from varqtl.plotting.sources import Source
from varqtl.plotting.style import default_name, picture_format, save

_MODULES = [module for each in (*ANALYSES, META) if (module := each.module("plots"))]
_PLOTS = {name: getattr(module, name) for module in _MODULES for name in module.__all__}
globals().update(_PLOTS)
__all__ = ["power_curve", "save_power_curve"]
__all__.extend(_PLOTS)
_WIDE = {"manhattan": (9.0, 3.4), "negative-control": (7.0, 2.6)}


def save_figure(
    results: Source,
    name: str | None,
    out: str | None,
    choices: dict[str, str],
) -> Path:
    """Save the plot that has this name, or with none a gene's page."""
    figures = {
        key.replace("_", "-"): each
        for key, each in sorted(_PLOTS.items())
        if inspect.isfunction(each) and {"results", "ax"} <= {*inspect.signature(each).parameters}
    }
    if name is not None:
        choose("figure", name := name.replace("_", "-"), figures)
    draw: Any
    draw, what = (figures[name], f"--figure {name}") if name else (gene_page, "A gene's page")
    if name is None and "context" in choices:
        draw, what = context_page, "A context's page"
    taken = inspect.signature(draw).parameters
    for keyword in sorted(choices.keys() - taken.keys()):
        raise InputError(f"{what} has no use for {flag(keyword)}. Leave it out.")
    for each in list(taken.values())[1:]:
        if each.default is each.empty and each.name not in choices:
            raise InputError(f"{what} needs {flag(each.name)}. Give it, or name another --figure.")
    out = out or default_name(name, *(choices[key] for key in taken if key in choices))
    picture_format(out)
    if name is None:
        return save(draw(results, **choices), out)
    figure = Figure(_WIDE.get(name, (5.5, 4.0)), layout="constrained")
    draw(results, **choices, ax=figure.add_subplot())
    return save(figure, out)
