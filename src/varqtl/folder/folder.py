"""The results folder, and the steps that it holds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from varqtl.errors import InputError
from varqtl.folder.atomic import remove, unfinished
from varqtl.folder.fingerprints import Fingerprint
from varqtl.folder.lock import holding
from varqtl.folder.record import RECORD as RECORD
from varqtl.folder.record import read_record, save_record
from varqtl.options import Options
from varqtl.progress import log
from varqtl.results import ownership, replacing
from varqtl.results.entries import completed, differences, new_entry
from varqtl.results.replacing import PARKED, SHELF, with_dependents
from varqtl.results.steps import STEPS
from varqtl.results.steps.kind import StepKind

_SCANS = [name for name, kind in STEPS.items() if kind.links]


@dataclass(frozen=True)
class Step:
    """A step that holds its folder. `work` is for files that go when the step is finished."""

    folder: "Folder"
    name: str
    options: dict[str, Any]
    finished: bool  # with these very options
    unread: list[Fingerprint]

    @property
    def work(self) -> Path:
        return self.folder.path / f".{self.name}-work"

    def inputs_read(self) -> None:
        """Check that no input has changed so far. From here on, they may."""
        for each in self.unread:
            each.verify()
        self.unread.clear()

    def finish(self, **facts: Any) -> None:
        """Record that the step is complete, with what it used, dropped and found."""
        self.inputs_read()
        paths = (self.folder.path / name for name in self._files())
        files = {p.name: ownership.measure(p) if p.is_dir() else None for p in paths if p.exists()}
        self._record(finished=True, files=files, **facts)

    def reopen(self) -> None:
        """Call this before replacing tables that were made with other late options."""
        self.inputs_read()
        self._record(finished=False, files=dict.fromkeys(self._files()))

    def _files(self) -> list[str]:
        kind = STEPS[self.name]
        return ownership.listed(kind, self.folder.record()[self.name]) + kind.files(self.options)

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
        return read_record(self.path)

    def save(self, record: dict[str, Any]) -> None:
        save_record(self.path, record)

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
        if name in self.record().get(SHELF, ()):
            raise InputError(
                f"{self.name}: a run with --overwrite is under way here, or was killed. The same "
                f"command continues it, and `varqtl report {self.name}` brings back the old "
                "results."
            )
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

    def check_whole(self, *files: str) -> None:
        """Refuse a folder in which these tables, or any, have lost parts."""
        for name in STEPS:
            entry = self.finished(name) or {"files": {}}
            for file in ownership.listed(STEPS[name], entry):
                path, written = self.path / file, entry.get("files", {}).get(file)
                if files and file not in files:
                    continue
                # Entries of 0.1.0 have no sizes, but any table in parts has at least one.
                lost = "files" not in entry and path.is_dir() and not any(path.iterdir())
                if lost or (written and ownership.measure(path) != written):
                    raise InputError(
                        f"{path}: parts of this are missing or cut short, as in a copy that did "
                        f"not end. Copy the folder again, or run `varqtl {name}` with --overwrite."
                    )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder against other runs. What is replaced meanwhile is kept until the end."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.name}: this is a file. Give --out the name of a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        with holding(self.path, self.name) as outermost:
            if not outermost:
                yield
                return
            replacing.roll_back(self.path)
            try:
                yield
            except BaseException as error:
                if SHELF in self.record():
                    replacing.roll_back(self.path)
                    log.info(f"The earlier results in {self.name} are kept.")
                    if isinstance(error, InputError):
                        replacing.drop(self.path, PARKED)
                raise
            if SHELF in self.record():
                replacing.drop(self.path, SHELF)
                replacing.drop(self.path, PARKED)

    @contextmanager
    def step(
        self, kind: StepKind, options: Options, inputs: dict[str, Any], overwrite: bool = False
    ) -> Iterator[Step]:
        """Begin a step, or continue it if the folder holds the same one but for late options."""
        name, entry = kind.name, new_entry(kind, options, inputs)
        files = [each for each in inputs.values() if isinstance(each, Fingerprint)]
        with self.locked():
            self.check(kind, options, inputs, overwrite)
            old = self.entry(name)
            if overwrite and (not old or self.finished(name) or differences(kind, old, entry)):
                replacing.set_aside(self.path, name)
            if name not in self.record() and not replacing.unpark(self.path, name, entry):
                if overwrite:
                    replacing.drop(self.path, PARKED)
                self.save(self.record() | {name: entry})
            done = self.finished(name)
            if done:
                self.check_whole(*kind.files())
            same = done and all(done["options"][n] == entry["options"][n] for n in options.late)
            step = Step(self, name, entry["options"], bool(same), files)
            try:
                try:
                    yield step
                except BaseException:
                    step.inputs_read()  # A file that changes under a reader can cause any error.
                    raise
            except InputError:
                # The input has to change, so nothing made from it can be continued.
                if not self.finished(name):
                    replacing.discard(self.path, name)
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
        replaced = with_dependents(name)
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

    def check(
        self, kind: StepKind, options: Options, inputs: dict[str, Any], overwrite: bool = False
    ) -> None:
        """Refuse a step that would mix with other results, or write over the user's files."""
        name, record, new = kind.name, self.record(), new_entry(kind, options, inputs)
        if kind.links:
            self._check_source(name, inputs, overwrite)
        old, others = self.entry(name), [n for n in with_dependents(name)[1:] if n in record]
        remedy = "Choose another --out, or add --overwrite to replace them."
        if old and not overwrite and (found := differences(kind, old, new)):
            raise InputError(
                f"{self.name}: it holds results of `{name}` from {'; '.join(found)}. {remedy}"
            )
        if others and not (old or overwrite or kind.built_on):
            raise InputError(f"{self.name}: it holds results of another `{others[0]}`. {remedy}")
        for file in sorted(new["files"].keys() - (ownership.listed(kind, old) if old else ())):
            ownership.refuse_if_present(self.path / file)
            ownership.refuse_if_present(unfinished(self.path / file))
        if not record.keys() & {*STEPS, SHELF}:
            self.check_report()
        if overwrite:
            self._check_inputs_stay(with_dependents(name), inputs)

    def check_report(self) -> None:
        """Refuse to write a report in the place of a page of the user's."""
        if not ownership.is_our_report(self.path):
            ownership.refuse_if_present(self.path / ownership.REPORT)

    def _check_inputs_stay(self, replaced: list[str], inputs: dict[str, Any]) -> None:
        going = {self.path.resolve() / file for name in replaced for file in STEPS[name].files()}
        for path in (Path(path) for each in inputs.values() for path in each["paths"]):
            if going & set(path.parents):
                raise InputError(
                    f"{path}: this input lies in a folder that --overwrite makes anew. Move it."
                )


def _outside_source(inputs: dict[str, Any]) -> str | None:
    """Return the digest of what a scan took its traits from, unless that is its own folder."""
    return next((inputs[name]["digest"] for name in ("fits", "phenotypes") if name in inputs), None)
