"""Write under a name that starts with a dot, then rename: nothing half-written has a final name."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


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

    def missing(self, n_parts: int, suffix: str = ".parquet") -> list[int]:
        return [index for index in range(n_parts) if not self.part(index, suffix).exists()]

    def finish(self) -> None:
        if not self.finished:
            for leftover in list(self.path.rglob(".*.tmp")):
                leftover.unlink()
            self.path.rename(self.final)
