"""Make a command's arguments and options from the signature of its function in the API."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from varqtl.options import Help, flag

_OUT = Help("DIR", "The folder to write.", "", False)
_TYPES = {"int": int, "float": float}
# The files that may follow the first one of an option.
_FURTHER = {
    "--genotypes": r".*\.(vcf|bcf|bed|bim|fam|pgen|pvar|psam|bgen|sample|bgi|tbi|csi|log|nosex|md5)"
    r"(\.b?gz|\.zst)?",
    "--phenotypes": r"[^-].*",
    "--gwas": r"[^-].*",
}


class Command(click.Command):
    """Takes all the files of a pattern that the shell expanded, and loses no repeated option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            if len(words) > 1 and re.fullmatch(_FURTHER.get(words[-2], "(?!)"), word):
                words += [] if Path(word).is_dir() else [words[-2]]
            words.append(word)
        *_, given = self.make_parser(ctx).parse_args(list(words))
        for each in given:
            if given.count(each) > 1 and not each.multiple:
                raise click.UsageError(f"{each.opts[0]} is given more than once. Keep one.", ctx)
        return super().parse_args(ctx, words)


def command_of(
    function: Callable[..., Any], act: Callable[..., None], *further: click.Parameter
) -> click.Command:
    """Return a command that passes `function` to `act`, with the options that were given."""

    def callback(**values: Any) -> None:
        act(function, **{k: v for k, v in values.items() if v is not None and v != ()})

    name, helps = function.__name__, {"out": _OUT} | vars(function)["helps"]
    own = [_parameter(each, helps) for each in inspect.signature(function).parameters.values()]
    return Command(name, callback=callback, params=[*own, *further], help=function.__doc__)


def _parameter(declared: inspect.Parameter, helps: dict[str, Help]) -> click.Parameter:
    name, default, required = declared.name, declared.default, declared.default is declared.empty
    if declared.kind != declared.KEYWORD_ONLY and name != "out":
        return click.Argument(
            [name], required=required, nargs=-1 if name in ("cells", "cohorts") else 1
        )
    metavar, text, otherwise, repeated = helps[name]
    if shown := "" if required else _shown(default) or otherwise:
        text += f"  [default: {shown}]"
    kind = re.sub(r"^<class '|'>$", "", str(declared.annotation)).split(" | ")[0]
    if kind == "bool":
        both = f"/{flag('no_' + name)}" if default is None else ""
        return click.Option([flag(name) + both], is_flag=True, default=None, help=text)
    joined = metavar.startswith("A,B")
    return click.Option(
        [flag(name)],
        type=_TYPES.get(kind, str),
        required=required,
        multiple=joined or repeated,
        callback=(lambda _, __, values: ",".join(values) if values else None) if joined else None,
        metavar=metavar,
        help=text,
    )


def _shown(default: Any) -> str:
    if isinstance(default, tuple):
        return ("," if all(isinstance(x, str) for x in default) else " to ").join(
            map(str, dict.fromkeys(default))
        )
    return "" if default is None or default is False else str(default)
