"""The commands that would repeat a folder's results. They name files, but not where those lie."""

import dataclasses
import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from varqtl.analyses import ANALYSES, analyses_of
from varqtl.folder.analysis import Analysis
from varqtl.folder.folder import Folder
from varqtl.options import STATED, flag, paths_of
from varqtl.plotting.pictures import as_word, folder_word
from varqtl.wording import Record

Keywords = dict[str, Any]


class _Repeated(list[str]):
    """The values of an option that is repeated for each, where other lists are joined by commas."""


def inputs_of(steps: Mapping[str, Record]) -> Iterator[tuple[str, Record]]:
    """Yield each input's kind and record, with the files that only a step's commands name."""
    for each in (each for each in analyses_of(steps) if each.name in steps):
        yield from steps[each.name]["inputs"].items()
        for line in each.part("show", "commands", lambda _: ())(steps[each.name]):
            yield from ((kind, value) for kind, value in line.items() if _names_files(value))


def _names_files(value: Any) -> bool:
    return isinstance(value, Mapping) and isinstance(value.get("paths"), list)


def file_names(kind: str, entry: Record) -> list[str]:
    """Return the names of an input's files, or a word in capitals that stands for them."""
    named = paths_of(entry.get("given", entry["paths"])) or [None]
    if not entry["paths"]:  # A data frame, or a column of the cells.
        return [name or f"{kind.upper()}_FROM_PYTHON" for name in named]
    names = [as_word(PurePath(p).name) if p else f"{kind.upper()}_FROM_PYTHON" for p in named]
    # Count files are often named for donors, and some files differ only in their folders.
    if len(set(names)) < len(set(named)) or (kind == "cells" and len(names) > 1):
        return [f"{len(names)}_FILES_OF_{kind.upper()}"]
    return names


def commands(folder: Folder, steps: Mapping[str, Record]) -> Iterator[str]:
    """Yield a line for each command behind the finished `steps`."""
    here, asked = folder_word(folder), dict[str, list[Keywords]]()
    for each in (each for each in analyses_of(steps) if each.name in steps):
        lines = _keywords(each, steps[each.name])
        if each.command in asked:
            lines = [_together(*asked[each.command], *lines)]
        asked[each.command] = lines
    fits = folder_word(folder.fits_folder()) if "fit" in steps else None
    (fit,), (scan,), (control,) = (asked.pop(name, [{}]) for name in ("fit", "map", "control"))
    cells, out = fit.pop("cells", []), {} if fits == here else {"out": here}
    changes = _changes(steps) if control and scan else None
    if "meta" in asked:
        (own,) = asked.pop("meta")
        yield _line("meta", own.pop("cohorts"), own | {"out": here})
    elif "compare" in asked:
        yield _line("compare", cells, _together(fit, *asked.pop("compare"), {"out": here}))
    elif scan and not out and fit.get("seed") == scan.get("seed") and (changes or not control):
        yield _line("run", cells, _together(fit, scan, {"out": here}))
    else:
        if fits:
            yield _line("fit", cells, fit | {"out": fits})
        if "control" in steps and not changes:  # After the scan, it would take on its options.
            yield _line("control", [fits or here], control | out)
        if scan:
            yield _line("map", [fits] if fits else [], scan | out)
    if changes:
        yield _line("control", [here], changes[0])
    for name, lines in asked.items():
        yield from (_line(name, [here], own) for own in lines)


def _keywords(analysis: Analysis, step: Record, every: bool = False) -> list[Keywords]:
    """Return a step's files, and its options: `every` one, or those that are not the default."""
    usual = {
        each.name: list(each.default) if isinstance(each.default, tuple) else each.default
        for each in dataclasses.fields(analysis.options)
    }
    lines = list(analysis.part("show", "commands", lambda _: [step["options"]])(step))
    for place, own in enumerate(lines):
        lines[place] = own = {k: v for k, v in own.items() if every or v != usual.get(k)}
        for kind, entry in step["inputs"].items():
            own[kind] = _Repeated(file_names(kind, entry))
            if table := entry.get("cell_metadata"):
                own["cell_metadata"] = as_word(PurePath(table).name)
        own.pop("fits", None)
    return lines


def _together(*parts: Keywords) -> Keywords:
    """Join the keywords of one command's steps. Each step finds its own among the stated names."""
    stated = {
        kind: list(dict.fromkeys(n for p in parts for n in p.get(kind, ()))) for kind in STATED
    }
    return {k: v for part in parts for k, v in part.items()} | stated


def _changes(steps: Mapping[str, Record]) -> list[Keywords]:
    """Return how the control departs from the scan, unless no option can say that."""
    by_name = {each.name: each for each in ANALYSES}
    scan, own = (_keywords(by_name[name], steps[name], True)[0] for name in ("map", "control"))
    for name in steps["map"]["inputs"].keys() - own.keys() - {"fits"}:
        own[name] = None
    changed = {name: value for name, value in own.items() if scan.get(name) != value}
    return [] if any(v is None or v is False or v == [] for v in changed.values()) else [changed]


def _line(command: str, arguments: list[str], values: Keywords) -> str:
    words = ["varqtl", command, *arguments]
    for name, value in values.items():
        if isinstance(value, Mapping):
            files = _names_files(value)
            value = _Repeated(file_names(name, value) if files else map("=".join, value.items()))
        if isinstance(value, bool):
            words += [flag(name)] * value
        elif isinstance(value, _Repeated):
            words += [word for each in value for word in (flag(name), each)]
        elif value not in (None, []):
            words += [flag(name), ",".join(value) if isinstance(value, list) else str(value)]
    return shlex.join(words)
