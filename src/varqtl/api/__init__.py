"""The public functions: keywords and defaults alone, so that `--help` need not wait for NumPy."""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar, cast

from varqtl.options import Arguments

Function = TypeVar("Function", bound=Callable[..., Any])


def runs(module: str) -> Callable[[Function], Function]:
    """Hand a function's arguments to its namesake in a module of `pipeline`. None is not given."""

    def decorate(declared: Function) -> Function:
        signature = inspect.signature(declared)
        defaults = {
            k: p.default for k, p in signature.parameters.items() if p.default is not p.empty
        }

        @functools.wraps(declared)
        def call(*positional: Any, **keywords: Any) -> Any:
            bound = signature.bind(*positional, **keywords).arguments
            given = Arguments({k: _plain(v) for k, v in bound.items() if v is not None})
            given.defaults = defaults
            return pkgutil.resolve_name(f"varqtl.{module}:{declared.__name__}")(given)

        return cast(Function, call)

    return decorate


def _plain(value: Any) -> Any:
    """Turn NumPy's numbers and arrays, and pandas' columns, into Python's own."""
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value.tolist() if hasattr(type(value), "tolist") else value
