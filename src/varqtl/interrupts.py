"""Let long tasks stop early. Ctrl-C reaches only the main thread, which waits for the rest."""

import threading

_worker = threading.local()


class Stopped(BaseException):
    """Nobody waits for this task's result any more."""


def watch(stopping: threading.Event) -> None:
    """Make `check` answer to this event in the calling thread."""
    _worker.stopping = stopping


def check() -> None:
    """Raise if the thread's work was called off. A task calls this at least once a second."""
    stopping = getattr(_worker, "stopping", None)
    if stopping is not None and stopping.is_set():
        raise Stopped
