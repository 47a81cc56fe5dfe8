"""The commands that would repeat a folder's results. They name files, but not where those lie."""

import dataclasses
import inspect
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from varqtl.api import analysis, handing_on, studies
from varqtl.folder.folder import Folder
from varqtl.options import flag, paths_of
from varqtl.results.steps import STEPS

Steps = Mapping[str, Mapping[str, Any]]

_FUNCTIONS = vars(analysis) | vars(handing_on) | vars(studies)
# `run` gives these to both the fit and the scan.
_OF_BOTH = ("seed", "categorical", "numeric")


class _Files(list[str]):
    """An option that is repeated for each, where other lists are joined by commas."""


def folder_word(folder: Folder) -> str:
    return _as_word(folder.path.resolve().name)


def file_names(kind: str, entry: Mapping[str, Any]) -> list[str]:
    """Return an input's files, with no more of their paths than tells them apart."""
    named = paths_of(entry.get("given", entry["paths"]))
    if named and not entry["paths"]:  # A column of the cells.
        return named
    paths = [PurePath(path) for path in named]
    if not paths:
        return [f"{kind.upper()}_FROM_PYTHON"]
    home = os.path.commonpath([path.parent for path in paths])
    return [_as_word(str(path.relative_to(home))) for path in paths]


def _as_word(name: str) -> str:
    return f"./{name}" if name.startswith("-") else name


def commands(folder: Folder, steps: Steps) -> Iterator[str]:
    """Yield a line for each command behind the finished `steps`."""
    here, asked = folder_word(folder), _by_command(steps)
    fits = folder_word(folder.fits_folder()) if "fit" in steps else None
    fit, scan = asked.pop("fit", {}), asked.pop("map", {})
    cells = fit.pop("cells", [])
    if "compare" in asked:
        yield _line("compare", cells, fit | asked.pop("compare") | {"out": here})
    elif scan and fits == here and all(fit[name] == scan[name] for name in _OF_BOTH):
        yield _line("run", cells, fit | scan | {"out": here})
    else:
        if fits:
            yield _line("fit", cells, fit | {"out": fits})
        if scan:
            yield _line(
                "map", [fits] if fits else [], scan | {"out": here} if fits != here else scan
            )
    for name, own in asked.items():
        if not scan:
            yield _line(name, [fits or here], own | {"out": here} if fits != here else own)
        else:  # It takes the rest from the scan.
            changed = {
                k: steps[name]["options"].get(k) if v is None else v
                for k, v in own.items()
                if scan.get(k) != v
            }
            yield _line(name, [here], changed)


def _by_command(steps: Steps) -> dict[str, dict[str, Any]]:
    """Gather the options and files of the steps. One that is no command is an option of `map`."""
    asked: dict[str, dict[str, Any]] = {}
    for name, step in steps.items():
        own = asked.setdefault(name if name in _FUNCTIONS else "map", {})
        usual = {each.name: each.default for each in dataclasses.fields(STEPS[name].options)}
        chosen = {k: None if v == usual.get(k) else v for k, v in step["options"].items()}
        own |= {name: True} | chosen | own
        if contexts := step.get("contexts"):
            levels = (each["reference"] for context in contexts for each in context["contrasts"])
            own["reference"] = list(dict.fromkeys(filter(None, levels)))
        if studies := step.get("studies"):
            own["gwas"] = _Files(file_names("gwas", {"paths": [each["path"] for each in studies]}))
            own["prior_sd"] = studies[0]["given_sd"]
        for kind, entry in step["inputs"].items():
            own[kind] = _Files(file_names(kind, entry))
            if table := entry.get("cell_metadata"):
                own["cell_metadata"] = _as_word(PurePath(table).name)
    return asked


def _line(command: str, arguments: list[str], values: Mapping[str, Any]) -> str:
    words = ["varqtl", command, *arguments]
    for name, declared in inspect.signature(_FUNCTIONS[command]).parameters.items():
        value = values.get(name)
        default = list(declared.default) if type(declared.default) is tuple else declared.default
        if declared.kind != declared.KEYWORD_ONLY or value in (None, [], default):
            continue
        if isinstance(value, bool):
            words += [flag(name)] * value
        elif isinstance(value, _Files):
            words += [word for file in value for word in (flag(name), file)]
        else:
            words += [flag(name), ",".join(value) if isinstance(value, list) else str(value)]
    return shlex.join(words)
