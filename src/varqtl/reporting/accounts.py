"""What went into a run, what was left out, and what was found, from its record."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, NamedTuple

import pandas as pd

from varqtl.plot.style import TRAIT_COLOURS
from varqtl.wording import counted

Step = dict[str, Any]

_EXAMPLES = 5
_STEPS = {"fit": "fit", "map": "scan", "compare": "comparison"}


class Tally(NamedTuple):
    """Hits and tests: `cells[group][trait]`, and `totals[trait]` over the groups."""

    cells: dict[str, dict[str, Step]]
    totals: dict[str, Step]


class Omission(NamedTuple):
    step: str
    what: str
    reason: str
    detail: str = ""


def tally(step: Step) -> Tally:
    cells: dict[str, dict[str, Step]] = {}
    for each in step["hits"]:
        row = f"{each['group']}: {each['level']}" if "level" in each else each["group"]
        cells.setdefault(row, {})[each["trait"]] = each
    totals = {
        trait: {key: sum(each[key] for each in own) for key in ("hits", "tested")}
        for trait in TRAIT_COLOURS
        if (own := [each for each in step["hits"] if each["trait"] == trait])
    }
    return Tally(cells, totals)


def follow_ups(hits: pd.DataFrame) -> Iterator[str]:
    """Say what became of the dispersion and variance hits when they were looked into."""
    matched = hits.loc[hits["trait"] == "dispersion", "p_mean_matched"]
    if len(matched):
        yield (
            f"Dispersion: {(matched <= 0.01).sum():,} of {counted(len(matched), 'hit')} kept a "
            "nominal p ≤ 0.01 when the counts were thinned to one mean for all genotypes. A mean "
            "effect that all cells share cannot explain those."
        )
    drivers = hits.loc[hits["trait"] == "variance", "driver"].value_counts()
    if len(drivers):
        yield (
            "Variance is mean² × dispersion, so a change in either makes a variance hit. Their "
            f"drivers: {', '.join(f'{name} ({n:,})' for name, n in drivers.items())}."
        )


def input_files(steps: dict[str, Step]) -> dict[str, str]:
    """Return the names of each input's files."""
    files = {}
    for step in reversed(steps.values()):
        for kind, entry in step["inputs"].items():
            names = [PurePath(path).name for path in entry["paths"]]
            files[kind.replace("_", " ")] = _some(names) or "given in memory"
    return dict(sorted(files.items()))


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _EXAMPLES:,} more" if len(names) > _EXAMPLES else ""
    return ", ".join(names[:_EXAMPLES]) + more


def omissions(steps: dict[str, Step]) -> Iterator[Omission]:
    for name in [name for name in _STEPS if name in steps]:
        step, dropped = _STEPS[name], steps[name]["dropped"]
        for reason, n in dropped.get("cells", {}).items():
            yield Omission(step, counted(n, "cell"), reason)
        # The scan records again the donors that the fit left out.
        donors = [d for d in dropped["donors"] if name != "map" or d["reason"] != "too few cells"]
        for reason in dict.fromkeys(each["reason"] for each in donors):
            own = [each for each in donors if each["reason"] == reason]
            names = list(dict.fromkeys(each["donor"] for each in own))
            groups = {each.get("group", "all") for each in own} - {"all"}
            where = f", from one or more of {counted(len(groups), 'group')}" if groups else ""
            yield Omission(step, counted(len(names), "donor") + where, reason, _some(names))
        if n := dropped.get("samples_without_a_donor"):
            yield Omission(step, counted(n, "genotyped sample"), "no such donor")
        for reason, n in dropped.get("variants", {}).items():
            yield Omission(step, counted(n, "variant"), reason)
        untested = dropped.get("genes", {})
        for reason in dict.fromkeys(reason for each in untested.values() for reason in each):
            counts = {trait: each[reason] for trait, each in untested.items() if reason in each}
            shares = ", ".join(f"{n:,} of {trait}" for trait, n in counts.items())
            yield Omission(step, counted(sum(counts.values()), "test"), reason, shares)
