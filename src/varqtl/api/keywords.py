"""Give a public function one keyword for each declared option."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from varqtl.options import REQUIRED, Options

Result = TypeVar("Result")


def with_keywords(
    *,
    without: Collection[str] = (),
    required: Collection[str] = (),
    inherited: Collection[str] = (),
    **several: Sequence[type[Options]],
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Replace each parameter whose type is a class of `Options` by the options that it declares.

    The function gets them gathered and checked. A parameter that is named in `several` gets one
    object of each of those classes, and a keyword that several classes have goes to all of them.
    `inherited` options default to those of an earlier step, so None leaves them unnamed.
    """

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        own, declared = inspect.signature(function), dict[str, dataclasses.Field]()
        classes: dict[str, Sequence[Any]] = {}
        shown = [each for each in own.parameters.values() if each.kind != each.KEYWORD_ONLY]
        for name, each in own.parameters.items():
            kind = function.__globals__.get(each.annotation)
            if name in several or (isinstance(kind, type) and issubclass(kind, Options)):
                classes[name] = several.get(name, (kind,))
                for field in (field for one in classes[name] for field in dataclasses.fields(one)):
                    if field.metadata and field.name not in without:
                        declared.setdefault(field.name, field)
            elif isinstance(each.default, dataclasses.Field):
                each.default.type, declared[name] = each.annotation, each.default
        for name in declared:
            default = None if name in inherited else declared[name].default
            if name in required or default is REQUIRED:
                default = inspect.Parameter.empty
            kind = inspect.Parameter.KEYWORD_ONLY
            shown.append(
                inspect.Parameter(name, kind, default=default, annotation=declared[name].type)
            )
        signature = own.replace(parameters=shown)

        @functools.wraps(function)
        def call(*positional: Any, **keywords: Any) -> Result:
            bound = signature.bind(*positional, **keywords).arguments.items()
            given = {k: _plain(v) for k, v in bound if v is not None or k not in inherited}
            values = {}
            for name in own.parameters:
                if name in classes:
                    made = [kind.of(given) for kind in classes[name]]
                    values[name] = made if name in several else made[0]
                elif given.get(name) is not None:
                    values[name] = given[name]
                elif signature.parameters[name].default is not inspect.Parameter.empty:
                    values[name] = signature.parameters[name].default
            return function(**values)

        helps = {name: field.metadata["help"] for name, field in declared.items()}
        vars(call).update(__signature__=signature, helps=helps)
        return call

    return decorate


def _plain(value: Any) -> Any:
    """Turn NumPy's numbers and arrays, and pandas' columns, into Python's own."""
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value.tolist() if hasattr(type(value), "tolist") else value
