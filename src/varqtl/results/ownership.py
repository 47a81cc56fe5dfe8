"""Which files of a results folder varqtl wrote. Nothing else is ever removed or replaced."""

import shutil
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from varqtl.errors import InputError
from varqtl.folder.atomic import unfinished
from varqtl.results.steps import STEPS, TABLES
from varqtl.results.steps.kind import StepKind

REPORT = "report.html"
_PART = "part-" + "[0-9]" * 5
_INNER = (
    *(f"{_PART}{end}" for end in (".parquet", "-*.parquet", ".arrow", ".npy", ".npz")),
    *(Path(table.file).stem + ".parquet" for table in TABLES),
    *(name.replace("#", "[0-9]") for kind in STEPS.values() for name in kind.inner),
    *(".*.tmp", "._*", ".DS_Store"),  # A file browser's leavings go with their folder.
)
# All that a step can own if its entry does not list its files.
_OF_FORMAT_1 = {
    *("store", "fits.parquet", "confounders.parquet", "comparison", "comparison.tsv"),
    *("scan", "qtls.tsv", "signals.tsv", "nominal.parquet", "dropped_variants.parquet"),
    *("control.tsv", "control_tests.parquet"),
}


def listed(kind: StepKind, entry: dict[str, Any]) -> list[str]:
    """Return the names in the results folder that a step's entry owns."""
    if "files" in entry:
        return [name for name in kind.files() if name in entry["files"]]
    return [name for name in kind.files(entry.get("options")) if name in _OF_FORMAT_1]


def owned(root: Path, kind: StepKind, entry: dict[str, Any]) -> Iterator[Path]:
    """Yield what there is of a step in `root`. Its folders may also hold files of the user's."""
    paths = [root / f".{kind.name}-work"]
    for name in listed(kind, entry):
        paths += [root / name, unfinished(root / name), *root.glob(f".{name}.*.tmp")]
    for name in kind.caches:
        paths += [each for each in root.glob(f"{name}/*") if each.is_dir() and not strangers(each)]
    return (path for path in paths if path.exists())


def strangers(folder: Path) -> list[Path]:
    """Return the files in one of a step's folders that are the user's."""
    return [each for each in folder.rglob("*") if not each.is_dir() and not _is_inner(each)]


def _is_inner(file: Path) -> bool:
    return any(fnmatchcase(file.name, pattern) for pattern in _INNER)


def clear(path: Path) -> None:
    """Remove one of the paths that a step owns, but not the user's files in it."""
    if path.is_symlink() or not path.is_dir():
        path.unlink()
    elif path.name.startswith("."):
        shutil.rmtree(path)
    else:
        _clear_folder(path)


def _clear_folder(folder: Path) -> None:
    for each in list(folder.iterdir()):
        if each.is_dir() and not each.is_symlink():
            _clear_folder(each)
        elif _is_inner(each):
            each.unlink()
    if not any(folder.iterdir()):
        folder.rmdir()


def is_our_report(root: Path) -> bool:
    if not (root / REPORT).is_file():
        return False
    with (root / REPORT).open("rb") as file:
        return b"varqtl report</title>" in file.read(4096)


def refuse_if_present(path: Path) -> None:
    if path.exists():
        raise InputError(
            f"{path}: varqtl has no record of writing this, and would write over it. Move it, or "
            "choose another --out."
        )


def measure(path: Path) -> list[int]:
    """Return the number of a folder's parts, and their bytes."""
    sizes = [each.stat().st_size for each in path.glob(f"{_PART}*") if _is_inner(each)]
    return [len(sizes), sum(sizes)]
