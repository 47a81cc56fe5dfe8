"""Map the variants that change the mean, variance and dispersion of single-cell expression.

Each command is a function of the same name here. Those that write a folder return its `Results`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from varqtl.api import (
    coloc,
    compare,
    control,
    demo,
    export,
    fit,
    map,
    meta,
    power,
    replicate,
    report,
    run,
    simulate,
)
from varqtl.errors import InputError, WorkLostError
from varqtl.version import __version__

if TYPE_CHECKING:
    from varqtl import plot
    from varqtl.results import Results

__all__ = [
    "InputError",
    "Results",
    "WorkLostError",
    "__version__",
    "coloc",
    "compare",
    "control",
    "demo",
    "export",
    "fit",
    "map",
    "meta",
    "plot",
    "power",
    "replicate",
    "report",
    "run",
    "simulate",
]


def __getattr__(name: str) -> Any:
    """Load these on first use, so that `varqtl --help` need not wait for NumPy and numba."""
    if name == "plot":
        return importlib.import_module("varqtl.plot")
    if name == "Results":
        return importlib.import_module("varqtl.results").Results
    raise AttributeError(f"module 'varqtl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
