"""Make a command's arguments and options from the signature of its function in the API."""

import inspect
from collections.abc import Callable
from typing import Any

import click

from varqtl.cli.help import HELP, REPEATED
from varqtl.options import flag

_TYPES = {"int": int, "float": float}


def command_of(
    function: Callable[..., Any], act: Callable[..., None], *further: click.Parameter
) -> click.Command:
    """Return a command that passes `function` to `act`, with the options that were given."""

    def callback(**values: Any) -> None:
        act(function, **{k: v for k, v in values.items() if v is not None and v != ()})

    name = function.__name__
    own = [_parameter(name, each) for each in inspect.signature(function).parameters.values()]
    return click.Command(name, callback=callback, params=[*own, *further], help=function.__doc__)


def _parameter(command: str, declared: inspect.Parameter) -> click.Parameter:
    name, default, required = declared.name, declared.default, declared.default is declared.empty
    if declared.kind != declared.KEYWORD_ONLY and name != "out":
        return click.Argument([name], required=required, nargs=-1 if name == "cells" else 1)
    key = f"{command}.{name}" if f"{command}.{name}" in HELP else name
    metavar, text, *otherwise = HELP[key]
    if shown := "" if required else _shown(default) or "".join(otherwise):
        text += f"  [default: {shown}]"
    kind = declared.annotation.split(" | ")[0]
    if kind == "bool":
        both = f"/{flag('no_' + name)}" if default is None else ""
        return click.Option([flag(name) + both], is_flag=True, default=None, help=text)
    repeated, parse = key in REPEATED, _TYPES.get(kind, str)
    return click.Option(
        [flag(name)], type=parse, required=required, multiple=repeated, metavar=metavar, help=text
    )


def _shown(default: Any) -> str:
    if isinstance(default, tuple):
        return ("," if all(isinstance(x, str) for x in default) else " to ").join(
            map(str, dict.fromkeys(default))
        )
    return "" if default is None or default is False else str(default)
