"""Opening local files, compressed or not, and turning a library's failure into one message."""

import glob
import io
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
from isal import isal_zlib

from varqtl.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
# BGZF is gzip in small blocks. Each starts with these bytes, and an empty one ends the file.
BGZF_MAGIC = bytes.fromhex("1f8b08040000000000ff060042430200")
BGZF_END = BGZF_MAGIC + bytes.fromhex("1b0003000000000000000000")
_UNREADABLE: tuple[Any, ...] = OSError, EOFError, ValueError, LookupError, RuntimeError
_UNREADABLE += zlib.error, isal_zlib.error

_FOREIGN = {
    (".xlsx", ".xls", ".ods"): "is a workbook. Save the sheet as CSV",
    (".rds", ".rda", ".rdata", ".h5seurat", ".qs"): (
        "is an R object. Export it as a matrix folder and a table of cells (see docs/inputs.md)"
    ),
    (".tar", ".tar.gz", ".tgz", ".zip"): "is an archive. Unpack it and give what it holds",
}


def local_path(source: str | Path, *, folder_allowed: bool = False) -> Path:
    """Return the path of something that exists, and that a reader may be able to open."""
    if "://" in str(source):
        raise InputError(f"{source}: is a URL. Download the file and give its path.")
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such file. Check the path.")
    if folder_allowed and path.is_dir():
        return path
    if not path.is_file():
        raise InputError(f"{path}: is a folder or a pipe. Give the path of a file.")
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty. Copy or export it again.")
    for suffixes, advice in _FOREIGN.items():
        if path.name.lower().endswith(suffixes):
            raise InputError(f"{path}: {advice}.")
    return path


def expand(sources: Iterable[str | Path]) -> list[str]:
    """Replace each pattern that no shell has expanded, such as chr*.vcf.gz, by its files."""
    paths = []
    for source in map(os.path.expanduser, sources):
        found = [] if Path(source).exists() else glob.glob(source)  # noqa: PTH207
        paths += sorted(found) or [source]
    return paths


def refuse_repeated_files(paths: Iterable[Path]) -> None:
    seen = set()
    for path in paths:
        if path.resolve() in seen:
            raise InputError(f"{path}: is given twice. Give each file once.")
        seen.add(path.resolve())


@contextmanager
def reading(path: str | Path, kind: str) -> Iterator[None]:
    """Report what libraries raise on a damaged or foreign file as bad input."""
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path}: permission denied. Make the file readable.") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: cannot be read as {kind}, since it is not UTF-8 text. Check that it is the "
            "right file, and save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')."
        ) from error
    except _UNREADABLE as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path}: cannot be read as {kind} ({cause}). It is truncated, corrupt or of another "
            "kind. Check that it is the right file, and copy or export it again."
        ) from error


def read_bytes(path: Path, size: int, offset: int = 0) -> bytes:
    with reading(path, "a file"), path.open("rb") as file:
        file.seek(offset)
        return file.read(size)


def is_bgzf(path: Path) -> bool:
    """Tell whether a file is BGZF, and refuse one that lacks its end."""
    if read_bytes(path, len(BGZF_MAGIC)) != BGZF_MAGIC:
        return False
    # A file cut between two blocks is valid gzip, so only the marker shows the loss.
    if read_bytes(path, len(BGZF_END), max(path.stat().st_size - len(BGZF_END), 0)) != BGZF_END:
        raise InputError(
            f"{path}: the file is truncated (it has no BGZF end marker). Copy or download it again."
        )
    return True


def open_bytes(path: Path) -> pa.NativeFile:
    """Open a file for its uncompressed bytes."""
    gzipped = is_bgzf(path) or read_bytes(path, 2) == GZIP_MAGIC
    other = "zstd" if path.suffix == ".zst" else None
    return pa.input_stream(pa.OSFile(str(path)), compression="gzip" if gzipped else other)


@contextmanager
def open_text(path: Path, kind: str) -> Iterator[TextIO]:
    with reading(path, kind), io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig") as text:
        yield text


def examples(values: Iterable[object], limit: int = 3) -> str:
    """Quote the first few values for a message."""
    first = [repr(str(value)[:60]) for value in islice(values, limit + 1)]
    return ", ".join(first[:limit]) + (", ..." if len(first) > limit else "")
