"""Run independent tasks in threads, in helper processes or on a Dask cluster."""

import io
import multiprocessing
import os
import pickle
import queue
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import loky
import pyarrow as pa
import scipy.linalg  # noqa: F401  Its BLAS must be loaded before it can be limited.
from threadpoolctl import threadpool_limits

from varqtl import interrupts
from varqtl.errors import InputError
from varqtl.options import within
from varqtl.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

# These take about as long as a process takes to start.
TESTS_PER_PROCESS = 1000


@dataclass(frozen=True)
class Executor:
    threads: int
    client: Any = None

    @property
    def local(self) -> "Executor":
        """This machine's threads, for work on objects that only this process holds."""
        return Executor(self.threads)

    def run(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        label: str,
        small_tests: int = 0,
    ) -> list[Result]:
        """Return the task's result for each item. The first failure stops the rest.

        `small_tests` counts an item's tests if they are too small to gain from threads.
        """
        if not items:
            return []
        if self.client is not None:
            return self._on_cluster(task, items, label)
        if self.threads == 1:
            return [task(item) for item in track(items, label, len(items))]
        processes = min(self.threads, len(items), len(items) * small_tests // TESTS_PER_PROCESS)
        # A worker of the user's own process pool may not start processes.
        if processes > 1 and not multiprocessing.current_process().daemon:
            with shared(task, processes - 1) as anywhere:
                return Executor(processes).run(anywhere, items, label)
        stopping = threading.Event()
        pool = ThreadPoolExecutor(self.threads, initializer=interrupts.watch, initargs=(stopping,))
        try:
            futures = [pool.submit(task, item) for item in items]
            for future in track(as_completed(futures), label, len(items)):
                future.result()
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)
        return [future.result() for future in futures]

    def _on_cluster(
        self, task: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> list[Result]:
        import distributed

        sent = partial(_run_packed, _packed(task))
        futures = self.client.map(sent, [_packed(item) for item in items], pure=False)
        try:
            finished = distributed.as_completed(futures, self.client.loop, with_results=True)
            results = {future.key: result for future, result in track(finished, label, len(items))}
        finally:
            self.client.cancel(futures)
        return [results[future.key] for future in futures]


class _AbsolutePaths(pickle.Pickler):
    """A worker has a working directory of its own, where a relative path means another file."""

    def reducer_override(self, value: Any) -> Any:
        return (Path, (str(value.absolute()),)) if isinstance(value, Path) else NotImplemented


def _packed(value: Any) -> bytes:
    _AbsolutePaths(file := io.BytesIO()).dump(value)
    return file.getvalue()


def _run_packed(task: bytes, item: bytes) -> Any:
    return pickle.loads(task)(pickle.loads(item))


@contextmanager
def start_executor(threads: int | None = None, scheduler: Any = None) -> Iterator[Executor]:
    """Yield an executor. Libraries get one thread each, so that `threads` is the whole count."""
    if threads is None:
        # A batch system grants fewer cores than the machine has.
        allowed = getattr(os, "sched_getaffinity", None)
        threads = len(allowed(0)) if allowed else os.cpu_count() or 1
    within("threads", threads, 1, 4096)
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        stack.callback(pa.set_cpu_count, pa.cpu_count())
        pa.set_cpu_count(threads)
        if isinstance(scheduler, str):
            scheduler = stack.enter_context(_connect(scheduler))
        yield Executor(threads, scheduler)


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            "--scheduler needs Dask. Install varqtl with its `cluster` extra: pip install "
            "'.[cluster]'"
        ) from error
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address}: no Dask scheduler answers there ({error}). Give the address "
            "that `dask scheduler` prints, such as tcp://HOST:8786."
        ) from error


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
