"""The results folder, as it is or as a running command will leave it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from varqtl.errors import InputError
from varqtl.folder import commit
from varqtl.folder.analysis import is_pooled
from varqtl.folder.lock import holding
from varqtl.folder.record import RECORD, Entry, read_record


class Folder:
    """A folder of results. A running command sees its `staged` steps, and not the `dropped`."""

    def __init__(
        self, path: str | Path, staged: tuple[str, ...] = (), dropped: tuple[str, ...] = ()
    ) -> None:
        self.path, self.name = Path(path).absolute(), str(path)
        self.staged, self.dropped = staged, dropped
        self._read: tuple[Any, dict[str, Any]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Folder, (self.path, self.staged, self.dropped)

    def seen_with(self, staged: tuple[str, ...] = (), dropped: tuple[str, ...] = ()) -> "Folder":
        view = Folder(self.path, staged, dropped)
        view.name = self.name
        return view

    def home(self, step: str) -> Path:
        """Return where a step's directory and tables are."""
        return commit.stage_of(self.path, step) if step in self.staged else self.path

    def stamp(self) -> tuple[int, ...] | None:
        """Return a value that changes whenever the record is saved."""
        if commit.is_committing(self.path):
            with self.locked():
                pass
        try:
            status = (self.path / RECORD).stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size

    def record(self) -> dict[str, Any]:
        """Return the content of run.json, or an empty record. Do not change it."""
        stamp = self.stamp()
        if self._read is None or self._read[0] != stamp:
            record = {k: v for k, v in read_record(self.path).items() if k not in self.dropped}
            self._read = stamp, record | {s: commit.staged_entry(self.path, s) for s in self.staged}
        return self._read[1]

    def entries(self) -> dict[str, Entry]:
        return {name: each for name, each in self.record().items() if isinstance(each, dict)}

    def finished(self, name: str) -> Entry | None:
        """Return the record of a step, if it ran to its end."""
        entry = self.record().get(name)
        return entry if entry and entry["finished"] else None

    def waiting(self) -> list[str]:
        """Return the steps of commands that stopped before they took effect."""
        begun = {file.stem for file in (self.path / commit.WORK).glob("*.json")}
        begun |= {name for name, each in self.entries().items() if not each["finished"]}
        return sorted(begun - set(self.staged))

    def require(self, name: str, command: str = "") -> Entry:
        """Return the record of a finished step, or say which command makes one."""
        if entry := self.finished(name):
            return entry
        if name in self.waiting():
            raise InputError(
                f"{self.name}: the command that began its `{name}` step has not finished. Run it "
                "again, and it will continue."
            )
        raise InputError(
            f"{self.name}: there are no results of `varqtl {command or name}` here. Run that "
            "command first, or name the folder that it wrote."
        )

    @property
    def is_pooled(self) -> bool:
        """Whether it is a meta-analysis, and so has no donors."""
        return is_pooled(self.record())

    def require_donors(self) -> None:
        if self.is_pooled:
            raise InputError(
                f"{self.name}: this needs donors' cells or genotypes, and a meta-analysis has "
                "none. Do it in each cohort's own folder."
            )

    def fits_folder(self) -> "Folder":
        """Return the folder that holds the fits: this one, or the one its scan was made from."""
        self.require_donors()
        link = self._link()
        if link is None:
            self.require("fit")
            return self
        for folder in self.linked_folders():
            if (folder.finished("fit") or {}).get("id") == link["digest"]:
                return folder
        raise InputError(
            f"{self.name}: it was made from the fits in {link['paths'][0]}, which have been moved "
            f"or replaced. Put them back there, or at {link['relative_path']} from this folder."
        )

    def _link(self) -> dict[str, Any] | None:
        entries = self.entries()
        links = (entries[name]["inputs"].get("fits") for name in (*self.staged, *entries))
        return None if "fit" in entries else next(filter(None, links), None)

    def linked_folders(self) -> list["Folder"]:
        """Return the places where the fits may be, if they are in another folder."""
        link = self._link()
        places = (self.path.resolve() / link["relative_path"], *link["paths"]) if link else ()
        return [Folder(os.path.normpath(place)) for place in places]

    def fits_id(self) -> str | None:
        """Return the id of the fits behind the folder's results, wherever they are."""
        link = self._link()
        return link["digest"] if link else self.record().get("fit", {}).get("id")

    def link_from(self, other: "Folder") -> dict[str, Any]:
        """Return the inputs by which `other` finds the fits of this folder: none, if it is this."""
        here, there = self.path.resolve(), other.path.resolve()
        link = {"paths": [str(here)], "relative_path": os.path.relpath(here, there)}
        return {} if here == there else {"fits": link | {"digest": self.require("fit")["id"]}}

    def check_whole(self, *steps: str, under: str = "") -> None:
        """Refuse a folder in which these steps, or any, have lost parts of a table."""
        for step in steps or self.entries():
            for name, size in (self.finished(step) or {}).get("files", {}).items():
                if "/part-" in name and name.startswith(under):
                    path = self.home(step) / name
                    if not path.is_file() or path.stat().st_size != size:
                        raise InputError(
                            f"{path.parent}: parts of this are missing or cut short, as in a copy "
                            "that did not end. Copy the folder again, or run the command that "
                            "wrote it with --overwrite."
                        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder against other runs."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.name}: this is a file. Give --out the name of a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        with holding(self.path, self.name) as outermost:
            commit.finish_commit(self.path)
            try:
                yield
            finally:
                if outermost and not commit.is_committing(self.path):
                    commit.tidy(self.path)


class FolderView:
    """Loads from a folder on demand. A worker opens it once, however many tasks bring it."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments, self._token = arguments, uuid.uuid4().hex

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (type(self), self._arguments, self._token)


def _reopen(kind: type[FolderView], arguments: tuple[Any, ...], token: str) -> FolderView:
    if not (kept := _kept(token)):
        kept.append(view := kind(*arguments))
        view._token = token
    return kept[0]


@lru_cache(maxsize=6)
def _kept(token: str) -> list[FolderView]:
    return []
