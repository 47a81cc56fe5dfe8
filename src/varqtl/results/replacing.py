"""Replace steps so that a failure loses neither the old results nor the new work.

The old results wait on a shelf until the run ends well. If it does not, they come back, and what
it had done is parked for the same command to continue. Each move of files lies between saves of the
record in such an order that `roll_back` is right wherever a run was killed.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from varqtl.folder.record import REPORT_DUE, read_record, save_record
from varqtl.results.entries import completed, differences
from varqtl.results.ownership import REPORT, clear, is_our_report, owned
from varqtl.results.steps import STEPS

# Each is a key of the record that holds steps' entries, and with a dot the folder of their files.
SHELF, PARKED = "replaced", "replacement"


def with_dependents(name: str) -> list[str]:
    """Return a step, and then those that are built on it."""
    found = [name]
    for kind in STEPS.values():
        found += [kind.name] if set(kind.built_on) & set(found) else []
    return found


def discard(root: Path, name: str) -> None:
    """Remove a step's files, and those of the steps built on it."""
    for step in reversed(with_dependents(name)):
        if entry := (record := read_record(root)).get(step):
            # Were the run killed while removing, no command may take the rest for its own.
            save_record(root, record | {step: entry | {"id": None, "finished": False}})
            for path in _files(root, {step: entry}):
                clear(path)
            del record[step]
            save_record(root, record)


def set_aside(root: Path, name: str) -> None:
    """Make way for a step: shelve it and those built on it, if any of them is worth keeping."""
    record = read_record(root)
    names = [step for step in with_dependents(name) if step not in record.get(SHELF, ())]
    if any(record.get(step, {}).get("finished") for step in names):
        old = {step: record.pop(step, None) for step in names}
        record[SHELF] = record.get(SHELF, {}) | old
        report = [root / REPORT] if is_our_report(root) else []
        save_record(root, record | ({REPORT_DUE: True} if report else {}))
        _move([*_files(root, old), *report], root, root / f".{SHELF}")
    discard(root, name)


def drop(root: Path, key: str) -> None:
    """Remove the shelved or the parked steps. The user's files go back to their places."""
    if (record := read_record(root)).pop(key, None) is not None:
        save_record(root, record)
    if (folder := root / f".{key}").exists():
        for path in list(folder.iterdir()):
            clear(path)
        _merge(folder, root)


def roll_back(root: Path) -> None:
    """Park the steps that were to replace those on the shelf, and put these back."""
    record, shelf = read_record(root), root / f".{SHELF}"
    if SHELF not in record:
        # A run may have been killed while it removed one of them.
        for key in {SHELF, PARKED} - record.keys():
            drop(root, key)
        return
    new = {step: record.pop(step) for step in record[SHELF] if step in record}
    _move(_files(root, new), root, root / f".{PARKED}")
    if new:
        record[PARKED] = record.get(PARKED, {}) | new
        save_record(root, record)
    if (shelf / REPORT).exists():
        record.pop(REPORT_DUE, None)
        if is_our_report(root):
            (root / REPORT).unlink()
    if shelf.exists():
        _merge(shelf, root)
    old = {step: entry for step, entry in record.pop(SHELF).items() if entry}
    save_record(root, record | old)


def unpark(root: Path, name: str, entry: dict[str, Any]) -> bool:
    """Continue from a parked step, if it is the work that `entry` describes."""
    record, kind = read_record(root), STEPS[name]
    parked = record.get(PARKED, {})
    # Without a shelf, a kill between the record and the files could not be undone.
    if name not in parked or name not in record.get(SHELF, ()):
        return False
    stranded = any(name in with_dependents(other)[1:] for other in parked)
    if stranded or differences(kind, completed(kind, parked[name]), entry):
        return False
    record[name] = parked.pop(name)
    save_record(root, record)
    _move(_files(root / f".{PARKED}", {name: record[name]}), root / f".{PARKED}", root)
    if not parked:
        drop(root, PARKED)
    return True


def _files(root: Path, entries: dict[str, Any]) -> list[Path]:
    return [path for step, e in entries.items() if e for path in owned(root, STEPS[step], e)]


def _move(paths: Iterable[Path], source: Path, target: Path) -> None:
    for path in paths:
        (moved := target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        _merge(path, moved)
        if path.parent != source:
            with suppress(OSError):
                path.parent.rmdir()


def _merge(path: Path, target: Path) -> None:
    """Move a file or a folder's content to `target`, and write over nothing."""
    if path.is_dir() and target.is_dir():
        for each in list(path.iterdir()):
            _merge(each, target / each.name)
        path.rmdir()
    elif target.exists():
        _merge(path, target.with_name(f"earlier.{target.name}"))
    else:
        path.rename(target)
