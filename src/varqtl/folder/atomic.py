"""Write under a name that starts with a dot, then rename: nothing half-written has a final name."""

import glob
import json
import shutil
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# NumPy parses a file's header with `ast`, which some releases of Python 3.11 and 3.12 cannot do in
# two threads at once.
_PARSING = threading.Lock()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` if the block ends well."""
    # The name is unique, since a cluster may run a partition again while a lost worker still
    # writes.
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def published(path: Path) -> Iterator[Path]:
    """Do as `atomic` does outside a step's stage, and remove what killed runs left of the file."""
    with atomic(path) as temporary:
        yield temporary
    for left in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}.tmp"):
        left.unlink(missing_ok=True)


def write_json(value: Any, path: Path) -> None:
    with atomic(path) as temporary:
        temporary.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def write_array(values: np.ndarray, path: Path) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.save(file, values)


def write_arrays(arrays: dict[str, Any], path: Path) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def read_array(path: Path, mapped: bool = False) -> np.ndarray:
    with _PARSING:
        return np.load(path, mmap_mode="r" if mapped else None)


def read_arrays(path: Path, prefix: str = "") -> dict[str, np.ndarray]:
    """Return the arrays whose names begin with `prefix`, by the rest of their names."""
    with _PARSING, np.load(path) as file:
        return {name.removeprefix(prefix): file[name] for name in file if name.startswith(prefix)}


def unfinished(path: Path) -> Path:
    """Return the name under which the folder `path` is built."""
    return path.with_name("." + path.name)


def remove(path: Path) -> None:
    """Remove a file or a folder, and whatever is left of attempts to write it."""
    for each in (path, unfinished(path), *path.parent.glob(f".{path.name}.*.tmp")):
        if each.is_dir():
            shutil.rmtree(each)
        else:
            each.unlink(missing_ok=True)


def part_name(index: int, suffix: str = ".parquet") -> str:
    return f"part-{index:05d}{suffix}"


@dataclass(frozen=True)
class Parts:
    """A folder that is filled part by part, and takes its final name when all parts are there."""

    final: Path

    @property
    def finished(self) -> bool:
        return self.final.exists()

    @property
    def path(self) -> Path:
        """Where the parts are now."""
        return self.final if self.finished else unfinished(self.final)

    def start(self) -> "Parts":
        self.path.mkdir(parents=True, exist_ok=True)
        return self

    def part(self, index: int, suffix: str = ".parquet") -> Path:
        return self.path / part_name(index, suffix)

    def finish(self) -> None:
        if not self.finished:
            for leftover in list(self.path.rglob(".*.tmp")):
                leftover.unlink()
            self.path.rename(self.final)
