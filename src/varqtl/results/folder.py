"""The results folder: its record in run.json, its lock, and which step owns which files."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from varqtl.errors import InputError
from varqtl.options import Options
from varqtl.results.atomic import atomic, remove, unfinished
from varqtl.results.entries import completed, differences, new_entry
from varqtl.results.steps import STEPS
from varqtl.results.steps.kind import StepKind
from varqtl.version import __version__

FORMAT_VERSION = 1
RECORD = "run.json"
REPORT = "report.html"
# In the record from the removal of a report that was out of date until the next is written.
REPORT_DUE = "report_due"

_SCANS = [name for name, kind in STEPS.items() if kind.links]


@dataclass(frozen=True)
class Step:
    """A step that holds its folder. `work` is for files that go when the step is finished."""

    folder: "Folder"
    name: str
    options: dict[str, Any]
    finished: bool  # with these very options

    @property
    def work(self) -> Path:
        return self.folder.path / f".{self.name}-work"

    def finish(self, **facts: Any) -> None:
        """Record that the step is complete, with what it used, dropped and found."""
        self._record(finished=True, **facts)

    def reopen(self) -> None:
        """Call this before replacing tables that were made with other late options."""
        self._record(finished=False)

    def _record(self, **facts: Any) -> None:
        record = self.folder.record()
        record[self.name] |= {"options": self.options, **facts}
        self.folder.save(record)


class Folder:
    """A folder of results. Each step in it records its inputs and options."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        self.name = str(path)

    def record(self) -> dict[str, Any]:
        """Return the content of run.json, or an empty record if there is none yet."""
        file = self.path / RECORD
        if not file.is_file():
            return {"format_version": FORMAT_VERSION, "varqtl_version": __version__}
        try:
            record = json.loads(file.read_text(encoding="utf-8"))
            version = int(record["format_version"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{file}: this is not a record that varqtl wrote, or it is damaged. Restore it, or "
                "choose another folder."
            ) from error
        if version > FORMAT_VERSION:
            raise InputError(
                f"{file}: the folder has format version {version}, and varqtl {__version__} reads "
                f"up to {FORMAT_VERSION}. Upgrade varqtl."
            )
        return dict(record)

    def save(self, record: dict[str, Any]) -> None:
        with atomic(self.path / RECORD) as temporary:
            temporary.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")

    def entry(self, name: str) -> dict[str, Any] | None:
        """Return the record of a step that has begun, with every option of today."""
        found = self.record().get(name)
        return found and completed(STEPS[name], found)

    def finished(self, name: str) -> dict[str, Any] | None:
        """Return the record of a step, if it ran to its end."""
        step = self.entry(name)
        return step if step and step.get("finished") else None

    def require(self, name: str) -> dict[str, Any]:
        """Return the record of a finished step, or say how to get one."""
        if step := self.finished(name):
            return step
        if name in self.record():
            raise InputError(
                f"{self.name}: its `{name}` step has not finished. Run the command that began it "
                "again, and it will continue."
            )
        raise InputError(
            f"{self.name}: there are no results of `varqtl {name}` here. Run that command first, "
            "or name the folder that it wrote."
        )

    def fits_folder(self) -> "Folder":
        """Return the folder that holds the fits: this one, or the one its scan was made from."""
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
        record = self.record()
        links = (record.get(step, {}).get("inputs", {}).get("fits") for step in _SCANS)
        return None if "fit" in record else next(filter(None, links), None)

    def linked_folders(self) -> list["Folder"]:
        """Return the places where the fits may be, if they are in another folder."""
        link = self._link()
        places = (self.path.resolve() / link["relative_path"], *link["paths"]) if link else ()
        return [Folder(os.path.normpath(place)) for place in places]

    def fits_id(self) -> str | None:
        """Return the id of the fits behind the folder's results, wherever they are."""
        link = self._link()
        return link["digest"] if link else self.record().get("fit", {}).get("id")

    def stamp(self) -> tuple[int, ...] | None:
        """Return a value that changes whenever the record is saved."""
        try:
            status = (self.path / RECORD).stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size

    def link_from(self, other: "Folder") -> dict[str, Any]:
        """Return the input record by which `other` finds the fits of this folder."""
        return {
            "paths": [str(self.path.resolve())],
            "relative_path": os.path.relpath(self.path.resolve(), other.path.resolve()),
            "digest": self.require("fit")["id"],
        }

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder against other runs. The system frees it when its process dies."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.name}: this is a file. Give --out the name of a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path.resolve() / "run.lock", is_singleton=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout as error:
            raise InputError(
                f"{self.name}: another run is writing this folder. Wait for it to end, or choose "
                "another --out."
            ) from error
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def step(
        self, kind: StepKind, options: Options, inputs: dict[str, Any], overwrite: bool = False
    ) -> Iterator[Step]:
        """Begin a step, or continue it if the folder holds the same one but for late options."""
        name, entry = kind.name, new_entry(kind, options, inputs)
        with self.locked():
            if kind.links:
                self._check_source(name, inputs, overwrite)
            if overwrite:
                self._discard(name)
            self.check(kind, options, inputs)
            if name not in (record := self.record()):
                self.save(record | {name: entry})
            done = self.finished(name)
            same = done and all(done["options"][n] == entry["options"][n] for n in options.late)
            step = Step(self, name, entry["options"], bool(same))
            try:
                yield step
            except InputError:
                # The input has to change, so nothing made from it can be continued.
                if not self.finished(name):
                    self._discard(name)
                raise
            remove(step.work)

    def _check_source(self, name: str, inputs: dict[str, Any], overwrite: bool) -> None:
        """Hold that all results in a folder come from one set of fits, or from one bulk file."""
        record, source = self.record(), _outside_source(inputs)
        if source is not None and "fit" in record:
            given = (inputs.get("fits") or inputs["phenotypes"])["paths"][0]
            raise InputError(
                f"{self.name}: it holds fits of its own, so results from {given} cannot go there. "
                "Choose another --out."
            )
        replaced = (name, *_built_on(name))
        for other in _SCANS:
            theirs = record.get(other, {}).get("inputs")
            if other == name or theirs is None or (overwrite and other in replaced):
                continue
            if _outside_source(theirs) != source:
                raise InputError(
                    f"{self.name}: it holds results of `{other}` from other fits or phenotypes. "
                    "Choose another --out"
                    + (", or add --overwrite to replace them." if other in replaced else ".")
                )

    def check(self, kind: StepKind, options: Options, inputs: dict[str, Any]) -> None:
        """Refuse a step that would mix with other results, or write over the user's files."""
        name, record = kind.name, self.record()
        remedy = "Choose another --out, or add --overwrite to replace them."
        if old := self.entry(name):
            if found := differences(kind, old, new_entry(kind, options, inputs)):
                raise InputError(
                    f"{self.name}: it holds results of `{name}` from {'; '.join(found)}. {remedy}"
                )
            return
        if not kind.built_on and (others := [step for step in _built_on(name) if step in record]):
            raise InputError(f"{self.name}: it holds results of another `{others[0]}`. {remedy}")
        first = not any(step in record for step in STEPS)
        for file in (*kind.files, *([REPORT] if first else [])):
            for path in (self.path / file, unfinished(self.path / file)):
                if path.exists():
                    raise InputError(
                        f"{path}: varqtl has no record of writing this, and would write over it. "
                        "Move it, or choose another --out."
                    )

    def _discard(self, name: str) -> None:
        """Remove a step's files, and those of the steps built on it."""
        for step in (*reversed(_built_on(name)), name):
            record = self.record()
            if step not in record:
                continue
            if record[step].get("finished") and (self.path / REPORT).exists():
                record[REPORT_DUE] = True
                remove(self.path / REPORT)
            # Were the run killed while removing, no command may take the rest for its own.
            self.save(record | {step: {"id": None}})
            for file in (*STEPS[step].files, f".{step}-work"):
                remove(self.path / file)
            del record[step]
            self.save(record)


def _outside_source(inputs: dict[str, Any]) -> str | None:
    """Return the digest of what a scan took its traits from, unless that is its own folder."""
    return next((inputs[name]["digest"] for name in ("fits", "phenotypes") if name in inputs), None)


def _built_on(name: str) -> list[str]:
    found = [name]
    for kind in STEPS.values():
        found += [kind.name] if set(kind.built_on) & set(found) else []
    return found[1:]
