"""Make a command's work take effect, whole or not at all.

Steps are built under `.work`. Once all are there, a journal says what goes and what moves in. From
that moment the change stands: if the run dies, whoever opens the folder next carries it out.
"""

import json
import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from varqtl.errors import InputError
from varqtl.folder.atomic import write_json
from varqtl.folder.record import FORMAT_VERSION, RECORD

WORK = ".work"
REPORT = "report.html"
_JOURNAL = "commit.json"


def stage_of(root: Path, step: str) -> Path:
    """Return the directory in which a step is built. It is laid out as the results folder is."""
    return root / WORK / step


def staged_entry(root: Path, step: str) -> dict[str, Any] | None:
    file = stage_of(root, step).with_suffix(".json")
    return dict(json.loads(file.read_text(encoding="utf-8"))) if file.is_file() else None


def clear_stage(root: Path, step: str) -> None:
    stage_of(root, step).with_suffix(".json").unlink(missing_ok=True)
    if stage_of(root, step).exists():
        shutil.rmtree(stage_of(root, step))


def files_in(stage: Path) -> dict[str, int]:
    files = (path for path in sorted(stage.rglob("*")) if path.is_file())
    return {path.relative_to(stage).as_posix(): path.stat().st_size for path in files}


def link(source: Path, target: Path, files: Iterable[str]) -> None:
    """Give `target` some files of `source`. Files are never written in place, so they can share."""
    for name in files:
        if (source / name).is_file() and not (target / name).exists():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(source / name, target / name)
            except OSError:  # Another file system, or one without links.
                partial = (target / name).with_name(".copy.tmp")
                Path(shutil.copy2(source / name, partial)).replace(target / name)


def is_our_report(root: Path) -> bool:
    if not (root / REPORT).is_file():
        return False
    with (root / REPORT).open("rb") as file:
        return b"varqtl report</title>" in file.read(4096)


def refuse_to_replace(root: Path, names: Iterable[str], owned: Collection[str]) -> None:
    """Refuse to write any of some files over one of the user's."""
    for name in names:
        ours = name in owned or (name == REPORT and is_our_report(root))
        if not ours and (root / name).is_file():
            raise InputError(
                f"{root / name}: varqtl has no record of writing this, and would write over it. "
                "Move it, or choose another --out."
            )


def commit(root: Path, record: dict[str, Any], stages: list[str], going: Collection[str]) -> None:
    """Remove the files that are `going`, move some stages in, and last save the record."""
    coming = {name for stage in stages for name in files_in(stage_of(root, stage))}
    refuse_to_replace(root, coming, going)
    stage_of(root, "record").mkdir(parents=True, exist_ok=True)
    write_json(record | {"format_version": FORMAT_VERSION}, stage_of(root, "record") / RECORD)
    journal = {"remove": sorted(set(going) - coming), "stages": [*stages, "record"]}
    write_json(journal, root / WORK / _JOURNAL)
    try:
        finish_commit(root)
    except (KeyboardInterrupt, SystemExit):
        finish_commit(root)


def is_committing(root: Path) -> bool:
    return (root / WORK / _JOURNAL).exists()


def finish_commit(root: Path) -> None:
    """Carry out the journal, if there is one. Doing any part of that twice does no harm."""
    if not is_committing(root):
        return
    journal = json.loads((root / WORK / _JOURNAL).read_text(encoding="utf-8"))
    for name in journal["remove"]:
        (root / name).unlink(missing_ok=True)
    for folder in sorted({p for name in journal["remove"] for p in Path(name).parents[:-1]})[::-1]:
        with suppress(OSError):  # It still holds files, such as the user's.
            (root / folder).rmdir()
    for stage in journal["stages"]:
        if stage_of(root, stage).exists():
            _move_into(stage_of(root, stage), root)
        clear_stage(root, stage)
    (root / WORK / _JOURNAL).unlink()


def _move_into(source: Path, target: Path) -> None:
    for path in list(source.iterdir()):
        if path.is_dir() and (target / path.name).is_dir():
            _move_into(path, target / path.name)
        else:
            shutil.move(path, target / path.name)


def tidy(root: Path) -> None:
    """Remove what killed runs left in `.work`, but for the steps that can be continued."""
    if not (work := root / WORK).is_dir():
        return
    for path in list(work.iterdir()):
        if path.is_dir() and not path.with_suffix(".json").exists():
            shutil.rmtree(path)
        elif path.suffix == ".tmp":
            path.unlink()
    with suppress(OSError):
        work.rmdir()
