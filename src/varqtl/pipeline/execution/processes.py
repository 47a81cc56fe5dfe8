"""Share a task with helper processes, for work that holds Python's lock too much for threads."""

import queue
import signal
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import TypeVar

import loky
import pyarrow as pa
from threadpoolctl import threadpool_limits

from varqtl import interrupts

Item = TypeVar("Item")
Result = TypeVar("Result")

# This also ends the helpers of a run that was killed.
_IDLE_SECONDS = 5
_PATIENCE_SECONDS = 0.2


@contextmanager
def shared(task: Callable[[Item], Result], helpers: int) -> Iterator[Callable[[Item], Result]]:
    """Yield the task in a form that runs wherever there is room: in this process, or in a helper.

    A helper takes a second or two to start, and gets no work before that.
    """
    pool = loky.ProcessPoolExecutor(
        helpers, timeout=_IDLE_SECONDS, initializer=_prepare_helper, initargs=(task,)
    )
    free: queue.SimpleQueue[Callable[[Item], Result]] = queue.SimpleQueue()

    def in_helper(item: Item) -> Result:
        future = pool.submit(task, item)
        while not futures.wait([future], _PATIENCE_SECONDS).done:
            interrupts.check()
        return future.result()

    def anywhere(item: Item) -> Result:
        run = free.get()
        try:
            return run(item)
        finally:
            free.put(run)

    free.put(task)
    try:
        for _ in range(helpers):
            pool.submit(int).add_done_callback(lambda _: free.put(in_helper))
        yield anywhere
    finally:
        pool.shutdown(kill_workers=True)


def _prepare_helper(task: object) -> None:
    """Limit the libraries that the task's arrival has loaded, and leave Ctrl-C to the parent."""
    threadpool_limits(1)
    pa.set_cpu_count(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
