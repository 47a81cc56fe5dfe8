"""Progress bars on a terminal or in a notebook, and lines in a log file."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

import rich.console
import rich.progress

Item = TypeVar("Item")

log = logging.getLogger("varqtl")

# A log gets a line after so many seconds, and then at gaps that grow with the time spent.
_SHORTEST_GAP, _LONGEST_GAP = 10, 600


def track(items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
    """Yield the items, and show how many of them have passed."""
    log.info(label)
    console = rich.console.Console(stderr=True)
    if console.is_terminal or console.is_jupyter:
        items = rich.progress.track(items, "", total=total, console=console, transient=True)
        yield from items
        return
    start, due = time.monotonic(), float(_SHORTEST_GAP)
    for done, item in enumerate(items, 1):
        yield item
        spent = time.monotonic() - start
        if spent >= due and done < total:
            left = _duration(spent * (total - done) / done)
            log.info("%s: %d%% done, about %s left", label, 100 * done // total, left)
            due = spent + min(max(spent / 2, _SHORTEST_GAP), _LONGEST_GAP)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
