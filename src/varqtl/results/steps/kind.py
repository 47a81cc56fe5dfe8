"""How a step is declared, and the lines that the summaries of several have."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from varqtl.folder.analysis import Table
from varqtl.options import Options
from varqtl.wording import counted, joined

Record = Mapping[str, Any]

_MOST_NAMED = 12


@dataclass(frozen=True)
class StepKind:
    name: str  # of its entry in run.json
    options: type[Options]
    tables: tuple[Table, ...]
    folders: tuple[str, ...]  # what else it writes
    summary: Callable[[Record], Iterator[str]]  # lines, from its entry
    methods: Callable[[Record], Iterator[str]]  # sentences for a paper
    built_on: tuple[str, ...] = ()  # it goes when one of these steps is replaced
    links: bool = False  # it may take its traits from another folder, or from a bulk file
    # Raise it when the same options give other numbers, so that old and new are never mixed.
    edition: int = 1
    # The files in its folders, other than parts and the tables' Parquet twins; # is a digit.
    # Any other file there is taken for the user's, and is never removed.
    inner: tuple[str, ...] = ()
    caches: tuple[str, ...] = ()  # folders that later steps fill, and that go with this one
    optional: Mapping[str, str] = field(default_factory=dict)  # the option that asks for a file

    def files(self, options: Record | None = None) -> list[str]:
        """Return what it writes in the results folder: with these options, or with any."""
        names = (*self.folders, *(table.file for table in self.tables))
        unasked = {
            file for file, name in self.optional.items() if options and not options.get(name)
        }
        return [name for name in names if name not in unasked]


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in counts.items() if n)


def notes(step: Record) -> Iterator[str]:
    return (f"  {note}" for note in step["notes"])


def dropped_donors(donors: Sequence[Record], table: str | None = None) -> Iterator[str]:
    """Count them by reason, and name the first few unless a `table` names them all."""
    for reason in Counter(each["reason"] for each in donors):
        own = [each for each in donors if each["reason"] == reason]
        names = list(dict.fromkeys(each["donor"] for each in own))
        groups = {each["group"] for each in own if each.get("group", "all") != "all"}
        where = f" in {next(iter(groups)) if len(groups) == 1 else 'some groups'}" if groups else ""
        shown = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        who = f" (see {table})" if table else f": {shown}"
        yield f"  Left out {counted(len(names), 'donor')}{where}, {reason}{who}"


def untested(step: Record, file: str) -> Iterator[str]:
    """Count the genes that no group tested or, in a record without that, the tests."""
    noun, found = ("gene", step["genes"]) if "genes" in step else ("test", step["dropped"]["genes"])
    traits: dict[str, list[str]] = {}
    for trait, statuses in found.items():
        if lost := {status: n for status, n in statuses.items() if status != "tested"}:
            traits.setdefault(f"{counted(sum(lost.values()), noun)} ({tally(lost)})", []).append(
                trait
            )
    for text, names in traits.items():
        yield f"  Not tested for {joined(names)}: {text}"
    if step["dropped"]["genes"]:
        yield f"  {file} says why a gene was not tested in a group."


def covariate_names(step: Record) -> list[str]:
    """Name the user's covariates for the methods, or count them if they are many."""
    if (names := step.get("covariates")) is None:
        supplied = ["the supplied donor covariates"] * ("covariates" in step["inputs"])
        return [*step["options"]["donor_covariates"], *supplied]
    if len(names) > _MOST_NAMED:
        return [f"{len(names):,} supplied covariates ({', '.join(names[:3])}, …, {names[-1]})"]
    return list(names)
