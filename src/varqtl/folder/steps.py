"""Run a command's steps, each in a directory of its own, and commit them together."""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from varqtl.errors import InputError
from varqtl.folder import commit, tables
from varqtl.folder.analysis import Analysis, Request
from varqtl.folder.atomic import Parts, write_json
from varqtl.folder.columns import Table
from varqtl.folder.executors import Executor, start_executor
from varqtl.folder.fingerprints import Fingerprint
from varqtl.folder.folder import Folder
from varqtl.folder.planning import Change, plan_changes
from varqtl.folder.record import Entry, new_entry
from varqtl.options import Running, names_of
from varqtl.progress import log
from varqtl.version import __version__
from varqtl.wording import joined

Facts = dict[str, Any]
# Beside the id, these say whether a stage can be continued.
_OF_A_STAGE = ("written_by", "kept_files")
_OF_THE_RUNNER = ("id", "options", "inputs", *_OF_A_STAGE)  # No step's facts replace these.


@dataclass(frozen=True)
class Workspace:
    """Where one step writes. It may hold parts from a run that stopped, which are to be kept."""

    analysis: Analysis
    folder: Folder  # with the steps before this one, as the command has made them
    executor: Executor
    opened: Mapping[str, Any]  # by step, the inputs that the command has opened
    revised: Entry | None  # the step whose files are here already, if only late options differ
    on_new_ground: bool  # whether what it depends on has changed, or it is to start again
    unread: list[Fingerprint]  # the inputs that must not change yet

    @property
    def root(self) -> Path:
        return self.folder.home(self.analysis.name)

    @property
    def directory(self) -> Path:
        return self.root / self.analysis.directory

    @property
    def before(self) -> Folder:
        """The folder as it was before the command."""
        return self.folder.seen_with()

    def scratch(self, name: str) -> Parts:
        """Return a folder of parts that goes when the step is finished."""
        return Parts(self.root / ".scratch" / name).start()

    def parts(self, table: Table) -> Parts:
        """Return the folder of one of the step's large tables."""
        return Parts(self.root / table.file).start()

    def write(self, table: Table, rows: pa.Table) -> None:
        """Write a small table: as text for people, and with exact ids and types."""
        self.directory.mkdir(exist_ok=True)
        tables.write_parquet(rows, self.directory / table.twin)
        tables.write_tsv(rows, self.root / table.file)

    def keep(self, files: Iterable[str]) -> None:
        """Take over some files of the step that this one replaces."""
        commit.link(self.folder.path, self.root, files)

    def inputs_read(self) -> None:
        """Check that no input has changed so far. From here on, they may."""
        for each in self.unread:
            each.verify()
        self.unread.clear()


def carry_out(
    analyses: Sequence[Analysis],
    folder: Folder,
    requests: Sequence[Request],
    running: Running,
    render: Callable[[Folder], str],
    wants_report: bool,
) -> list[str]:
    """Bring a folder to what a command asks for, and return the steps that ran."""
    drop, root = names_of(running.drop), folder.path
    with start_executor(running.threads, running.scheduler) as executor, folder.locked():
        changes = plan_changes(analyses, folder, requests, drop)
        before = folder.entries()
        dropped = [name for name in drop if name in before]
        has_report = commit.is_our_report(root)
        reports = bool(changes or dropped) if has_report else wants_report
        _check_files(folder, changes, requests, reports)
        for name, change in changes.items():
            if change.reason:
                log.info(f"{'Revising' if change.revises else 'Redoing'} {name}: {change.reason}.")

        opened = {each.analysis.name: each.opened for each in requests}
        view = folder.seen_with((), tuple(dropped))
        for name, change in changes.items():
            if change.request.analysis.applies(view):
                _take(change, view, executor, opened)
                view = folder.seen_with((*view.staged, name), view.dropped)
            elif name in before:
                view = folder.seen_with(view.staged, (*view.dropped, name))
        stages = list(view.staged)
        if reports:
            stage_report(view, render)
            stages.append("report")
        if stages or view.dropped:
            going = (
                before[name]["files"] for name in (*view.staged, *view.dropped) if name in before
            )
            order = ["format_version", "varqtl_version", *(each.name for each in analyses)]
            record = {name: view.record()[name] for name in order if name in view.record()}
            for name in view.staged:
                record[name] = {k: v for k, v in record[name].items() if k not in _OF_A_STAGE}
            commit.commit(root, record, stages, {file for files in going for file in files})
        for name in {*opened, *drop}:
            commit.clear_stage(root, name)
    if redone := [name for name in view.staged if changes[name].reason]:
        log.info(f"Redid {joined(redone)}.")
    if view.dropped:
        log.info(f"Removed {joined(view.dropped)}.")
    return list(view.staged)


def stage_report(folder: Folder, render: Callable[[Folder], str]) -> Path:
    log.info("Writing the report")
    page, stage = render(folder), commit.stage_of(folder.path, "report")
    stage.mkdir(parents=True, exist_ok=True)
    (stage / commit.REPORT).write_text(page, encoding="utf-8", errors="replace")
    return stage / commit.REPORT


def _check_files(
    folder: Folder, changes: Mapping[str, Change], requests: Sequence[Request], reports: bool
) -> None:
    """Refuse now what would otherwise fail only after the long work."""
    names = [commit.REPORT] * reports
    for change in changes.values():
        options = change.request.options
        names += [t.file for t in change.request.analysis.tables if getattr(options, t.when, True)]
    owned = {file for entry in folder.entries().values() for file in entry["files"]}
    commit.refuse_to_replace(folder.path, names, owned)
    for request in requests:
        if (name := request.analysis.name) not in changes or changes[name].revises:
            folder.check_whole(name)


def _take(change: Change, folder: Folder, executor: Executor, opened: Mapping[str, Any]) -> None:
    """Run one step to its end, unless a run that stopped has done so."""
    request, analysis = change.request, change.request.analysis
    entry = _begin(change, folder)
    if entry["finished"]:
        return
    unread = [each for each in request.inputs.values() if isinstance(each, Fingerprint)]
    view = folder.seen_with((*folder.staged, analysis.name), folder.dropped)
    work = Workspace(
        analysis, view, executor, opened, entry.pop("revised"), change.on_new_ground, unread
    )
    try:
        try:
            facts = analysis.part("run", "run")(request.options, work)
        finally:
            work.inputs_read()  # A file that changes under a reader can cause any error.
    except InputError as error:
        # The input has to change, so nothing made from it can be continued.
        commit.clear_stage(folder.path, analysis.name)
        if change.asked:
            raise
        raise InputError(
            f"{error} So `{analysis.name}` could not be redone, and nothing was changed. To remove "
            f"that step, add --drop {analysis.name}."
        ) from error
    for path in sorted(work.root.rglob(".*"), reverse=True):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    # Anything else that it wrote is a gift: the user's own from then on.
    ours = {analysis.directory, *(table.file for table in analysis.tables)}
    files = {n: size for n, size in commit.files_in(work.root).items() if n.split("/")[0] in ours}
    done = entry | {k: v for k, v in facts.items() if k not in _OF_THE_RUNNER}
    write_json(done | {"finished": True, "files": files}, work.root.with_suffix(".json"))


def _begin(change: Change, folder: Folder) -> Entry:
    """Make a step's stage ready, and return its entry. Work on the same step is continued."""
    request, root, name = change.request, folder.path, change.request.analysis.name
    related = (*request.analysis.needs, *request.analysis.uses)
    entry = new_entry(request, (e["id"] for a in related if (e := folder.finished(a.name))))
    revised = folder.require(name) if change.revises else None
    if revised:
        entry = revised | {"finished": False, "options": entry["options"]}
    entry |= {"revised": revised, "written_by": __version__, "kept_files": change.revises}
    begun, stage = commit.staged_entry(root, name), commit.stage_of(root, name)
    if begun and all(begun[key] == entry[key] for key in ("id", *_OF_A_STAGE)):
        if begun["finished"] and begun["options"] == entry["options"]:
            write_json(begun := begun | {"inputs": entry["inputs"]}, stage.with_suffix(".json"))
            return begun
        entry["revised"] = begun if begun["finished"] else begun["revised"]
    else:
        commit.clear_stage(root, name)
        stage.mkdir(parents=True)
        commit.link(root, stage, revised["files"] if revised else ())
    write_json(entry, stage.with_suffix(".json"))
    return entry
