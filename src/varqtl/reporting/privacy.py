"""Keep folders and donors out of the texts that a run recorded, which the page repeats."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import PurePath

from varqtl.options import paths_of
from varqtl.reporting.commands import inputs_of
from varqtl.results import Results
from varqtl.wording import Record

Censor = Callable[[str], str]


def _paths(steps: Record, kind: str | None = None) -> set[PurePath]:
    return {
        PurePath(path)
        for name, entry in inputs_of(steps)
        if kind in (None, name)
        for path in filter(None, (*entry["paths"], *paths_of(entry.get("given"))))
    }


def _any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(set(words), key=lambda w: (-len(w), w)))) or "(?!)"


def without_folders(steps: Record) -> Censor:
    """Return a function that cuts each path in a text, absolute or not, down to its file's name."""
    paths = _paths(steps)
    # A folder with a space in its name can be told from the sentence only if it is known.
    spaced = _any_of(part for path in paths for part in path.parent.parts if " " in part)
    folder, file = rf"(?:(?:{spaced}|[^/\s(]+)/)", _any_of(path.name for path in paths)
    relative = rf"(?<![^\s(]){folder}+(?={file}|[^/\s]+\.[A-Za-z])"
    return partial(re.compile(rf"(?<![\w./])(?:~|\.\.?)?/{folder}*(?=\S)|{relative}").sub, "")


def without_donors(results: Results, steps: Record) -> Censor:
    """Return a function that also hides donors, and count files, which are often named for them."""
    names = {
        d["donor"] for step in steps.values() for d in step.get("dropped", {}).get("donors", ())
    }
    if "fit" in steps:
        names |= {*results.store.units["donor"]}
    # The shortest ids cannot be told from words and counts, and identify nobody.
    names = {name for name in names if len(name) > 2 + name.isdecimal()}
    files = _paths(steps, "cells")
    if any(len(paths_of(e.get("given"))) > 1 for kind, e in inputs_of(steps) if kind == "cells"):
        names |= {path.name for path in files}
    hidden = re.compile(rf"(?<![A-Za-z0-9])(?:{_any_of(names)})(?![A-Za-z0-9])")
    unplaced = without_folders(steps)
    return lambda text: hidden.sub("…", re.sub(r"(?<=cell's file): .*", ".", unplaced(text)))
