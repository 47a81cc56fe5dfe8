"""Run independent tasks in threads, in helper processes or on a Dask cluster."""

import io
import logging
import multiprocessing
import os
import pickle
import queue
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import loky
import pyarrow as pa
import scipy.linalg  # noqa: F401  Its BLAS must be loaded before it can be limited.
from threadpoolctl import threadpool_limits

from varqtl import interrupts
from varqtl.errors import CONTINUES, InputError, WorkLostError
from varqtl.options import within
from varqtl.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

# These take about as long as a process takes to start.
TESTS_PER_PROCESS = 1000
# A cluster that has lost all its workers gets so many seconds to bring one back.
_DESERTED = 300


@dataclass(frozen=True)
class Executor:
    threads: int
    client: Any = None  # of Dask, or an executor of `concurrent.futures`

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
            return list(_elsewhere(self.client, task, items, label))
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
            return _gathered([pool.submit(task, item) for item in items], label)
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)

    def complete(
        self,
        task: Callable[[Item], object],
        items: Iterable[Item],
        mark: Callable[[Item], Path],
        label: str,
        small_tests: int = 0,
    ) -> None:
        """Run the items whose file `mark` is missing. A task writes that file last."""
        missing = [item for item in items if not mark(item).exists()]
        self.run(task, missing, label, small_tests)
        if lost := [mark(item) for item in missing if not mark(item).exists()]:
            raise WorkLostError(
                f"{lost[0]}: a worker reported this part as done, and it is not there. Check that "
                f"all workers see the results folder under this path. {CONTINUES}"
            )


def _gathered(
    running: list[Any], label: str, watch: Callable[[], None] = lambda: None
) -> list[Any]:
    """Return the results of some futures. `watch` is called while none ends, and may raise."""
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for future in running:
        future.add_done_callback(ended.put)

    def as_they_end() -> Iterator[None]:
        for _ in running:
            while True:
                try:
                    future = ended.get(timeout=1)
                    break
                except queue.Empty:
                    watch()
            yield future.result()

    try:
        deque(track(as_they_end(), label, len(running)), 0)
    except (futures.CancelledError, futures.BrokenExecutor) as error:
        raise WorkLostError(f"{label}: a worker or its scheduler was lost. {CONTINUES}") from error
    return [future.result() for future in running]


def _elsewhere(pool: Any, task: Callable[[Item], Result], items: Sequence[Item], label: str) -> Any:
    sent, packed = partial(_run_packed, _packed(task)), [_packed(item) for item in items]
    if not isinstance(pool, futures.Executor):
        return _on_dask(pool, sent, packed, label)
    running = [pool.submit(sent, item) for item in packed]
    try:
        return _gathered(running, label)
    finally:
        futures.wait([future for future in running if not future.cancel()])


def _on_dask(client: Any, task: Callable[[bytes], Any], items: list[bytes], label: str) -> Any:
    import distributed

    last_seen: list[float] = []  # A cluster may take long to get its first worker.

    def watch() -> None:
        if client.status != "running" or client.nthreads():
            last_seen[:] = [time.monotonic()]
        if client.status != "running" or (
            last_seen and time.monotonic() > last_seen[0] + _DESERTED
        ):
            raise ConnectionError

    running = []
    try:
        running = client.map(task, items, pure=False)
        return _gathered(running, label, watch)
    except Exception as error:
        lost = (ConnectionError, distributed.KilledWorker, distributed.comm.CommClosedError)
        if isinstance(error, lost) or client.status != "running":
            message = f"{label}: the Dask scheduler or its workers were lost. {CONTINUES}"
            raise WorkLostError(message) from error
        raise
    finally:
        with suppress(Exception):  # Without a scheduler there is nothing to call off.
            client.cancel(running)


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
            # A client that loses its scheduler logs tracebacks, where one message says it all.
            chatter = logging.getLogger("distributed.client")
            stack.callback(chatter.setLevel, chatter.level)
            scheduler = stack.enter_context(_connect(scheduler))
            chatter.setLevel(logging.CRITICAL)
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
