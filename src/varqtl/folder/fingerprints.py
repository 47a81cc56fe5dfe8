"""Recognise inputs by their content, so that a moved file is the same and an edited one is not.

A file over 1 GiB is known by its first GiB, its size and its time of change. If one changes before
a step has read it, the step stops and keeps nothing. The counts are read first, so they may go
while the fit runs.
"""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import xxhash

from varqtl.errors import InputError

# A larger file is known by its size, its time of change and this many bytes from its start.
_HASHED_BYTES = 1 << 30
_CHUNK = 1 << 20


class Fingerprint(dict[str, Any]):
    """The record of an input: its paths, and one digest of what they hold."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = [path.absolute() for path in paths]
        self._stamps, digest = _stamps(self._paths), xxhash.xxh3_128()
        for file in self._stamps:
            _add_file(digest, file)
        self._content = digest.hexdigest()
        super().__init__(paths=[str(path.resolve()) for path in self._paths], digest=self._content)

    def __or__(self, more: Any) -> Any:
        joined = copy.copy(self)
        joined.update(more)
        return joined

    def verify(self) -> None:
        """Refuse an input whose files were written to or replaced since they were described."""
        old, new = self._stamps, _stamps(self._paths)
        touched = sorted(file for file in old.keys() | new.keys() if old.get(file) != new.get(file))
        changed = [file for file in touched if old.get(file, ())[:2] != new.get(file, ())[:2]]
        # A copy may keep size and time, and a change of permissions leaves the content alone.
        if changed or (touched and Fingerprint(self._paths)._content != self._content):
            raise InputError(
                f"{(changed or touched)[0]}: this was changed or moved while the run was using it, "
                "so nothing that was made from it is kept. Run the command again."
            )


def describe_files(paths: Iterable[Path]) -> Fingerprint:
    return Fingerprint(paths)


def _stamps(paths: list[Path]) -> dict[Path, tuple[int, ...]]:
    files = (f for path in paths for f in (sorted(path.rglob("*")) if path.is_dir() else [path]))
    found = {file: file.stat() for file in files if file.is_file()}
    return {f: (s.st_size, s.st_mtime_ns, s.st_ino, s.st_ctime_ns) for f, s in found.items()}


def _add_file(digest: xxhash.xxh3_128, path: Path) -> None:
    status = path.stat()
    digest.update(str(status.st_size).encode())
    if status.st_size > _HASHED_BYTES:
        digest.update(str(status.st_mtime_ns).encode())
    with path.open("rb") as file:
        while file.tell() < _HASHED_BYTES and (chunk := file.read(_CHUNK)):
            digest.update(chunk)


def describe_objects(objects: Iterable[Any], paths: Iterable[Path] = ()) -> dict[str, Any]:
    """Return the record of an input that is held in memory, as data frames and arrays."""
    record = describe_files(paths)
    digest = xxhash.xxh3_128(record["digest"].encode())
    for each in objects:
        if isinstance(each, pd.DataFrame):
            digest.update(repr(list(each.columns)).encode())
            each = pd.util.hash_pandas_object(each).to_numpy()
        digest.update(each.tobytes())
    record["digest"] = digest.hexdigest()
    return record


def describe_table(source: str | Path | pd.DataFrame) -> dict[str, Any]:
    if isinstance(source, pd.DataFrame):
        return describe_objects([source])
    return describe_files([Path(source)])
