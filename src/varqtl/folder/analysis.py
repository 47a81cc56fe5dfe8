"""How an analysis is declared. `--help` reads the declarations, so they import nothing heavy."""

import importlib
import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from varqtl.folder.columns import Table
from varqtl.options import Options

if TYPE_CHECKING:
    from varqtl.folder.folder import Folder

Own = TypeVar("Own", bound=Options)
POOLED = "meta"  # the method of a scan that combines cohorts


def is_pooled(steps: Mapping[str, Any]) -> bool:
    return bool(steps.get("map", {}).get("method") == POOLED)


@dataclass(frozen=True, eq=False)
class Analysis(Generic[Own]):
    """One step of a results folder. Its code lies beside its declaration, and loads on use.

    `run.py` has `run(options, work)`, which writes the step's files and returns its facts.
    `show.py` has `summary(entry)` and `methods(entry)`. `plots.py`, if any, has its figures in
    `__all__`, and may have `sections(results, entry)` for the report.
    """

    name: str  # of its entry in run.json
    package: str
    options: type[Own]
    directory: str  # for its working files, and for its small tables with their exact types
    tables: tuple[Table, ...]
    command: str  # that takes it
    asked_by: str = ""  # the option of that command which asks for it, if it takes one
    needs: tuple["Analysis", ...] = ()  # it cannot be without these, and is redone with them
    uses: tuple["Analysis", ...] = ()  # it is redone when these come, change or go
    # Options and inputs that it has in common with this step follow that step's.
    follows: "Analysis | None" = None
    followed: tuple[str, ...] = ("fdr",)
    applies: Callable[["Folder"], bool] = lambda _: True  # given what it needs
    edition: int = 1  # Raise it when the same options give other numbers.
    oldest: int = 1  # The oldest edition that today's steps can build on.

    def module(self, name: str) -> ModuleType | None:
        found = importlib.util.find_spec(full := f"{self.package}.{name}")
        return importlib.import_module(full) if found else None

    def part(self, module: str, name: str, default: Any = None) -> Any:
        """Return something from one of its modules, if it has that."""
        return getattr(self.module(module), name, default)


@dataclass(frozen=True)
class Request:
    """A step that a command asks for."""

    analysis: Analysis
    options: Options
    inputs: Mapping[str, Any] = field(default_factory=dict)  # their fingerprints, by name
    opened: Any = None  # the inputs, if the command has opened and checked them
    afresh: bool = False  # whether to start again, even from other data
