"""Progress bars on a terminal or in a notebook, and a log line per step everywhere."""

import logging
from collections.abc import Iterable, Iterator
from typing import TypeVar

import rich.console
import rich.progress

Item = TypeVar("Item")

log = logging.getLogger("varqtl")


def track(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    """Yield the items, and show how many of them have passed."""
    log.info(label)
    console = rich.console.Console(stderr=True)
    if console.is_terminal or console.is_jupyter:
        items = rich.progress.track(items, "", total=total, console=console, transient=True)
    yield from items
