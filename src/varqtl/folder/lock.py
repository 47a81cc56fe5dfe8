"""One run writes a folder at a time.

It holds a lock on `run.lock`. A file system without `flock` gets a lease in `run.lease`, which
passes to the next run once nobody has renewed it for a minute.
"""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from varqtl.errors import InputError
from varqtl.progress import log

LEASE_SECONDS = 60.0
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


@contextmanager
def holding(folder: Path, name: str) -> Iterator[bool]:
    """Hold a folder against other runs. Yield whether this thread did not hold it already."""
    try:
        lock = _acquire(folder.resolve())
    except filelock.Timeout as error:
        raise InputError(
            f"{name}: another run is writing this folder, and holds {error.lock_file}. Wait for "
            "it to end, or choose another --out."
        ) from error
    try:
        yield lock.lock_counter == 1
    finally:
        lock.release()


@contextmanager
def exclusive_scratch(folder: Path, name: str) -> Iterator[Path]:
    """Yield an empty directory in `folder`, and remove it after, with what a killed run left."""
    (held := folder / name).mkdir(parents=True, exist_ok=True)
    with holding(held, str(folder)):
        try:
            shutil.rmtree(held / "files", ignore_errors=True)
            (held / "files").mkdir()
            yield held / "files"
        finally:
            shutil.rmtree(held, ignore_errors=True)


def _acquire(folder: Path) -> filelock.BaseFileLock:
    try:
        # The system frees this one when its process dies.
        lock = filelock.FileLock(folder / "run.lock", is_singleton=True, fallback_to_soft=False)
        lock.acquire(blocking=False)
        return lock
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
    file = folder / "run.lease"
    lease = filelock.SoftFileLease(file, lease_duration=LEASE_SECONDS, is_singleton=True)
    try:
        lease.acquire(timeout=LEASE_SECONDS / 60)
    except filelock.Timeout:
        # A run on another machine shows that it lives only by renewing its lease.
        log.info(f"Waiting up to {LEASE_SECONDS:g} s to see if the run that holds {file} is alive")
        lease.acquire(timeout=LEASE_SECONDS * 1.1)
    return lease
