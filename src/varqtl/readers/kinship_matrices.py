"""Matrices of bare numbers, as PLINK, GCTA, GEMMA and SAIGE write them, and their lists of ids."""

import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

from varqtl.arrays import FloatArray, IntArray
from varqtl.readers.files import local_path, open_bytes, open_text, reading

_PACKINGS = (".bin", ".gz", ".zst", ".sp")
_OF_A_PREFIX = (".grm.bin", ".grm.sp", ".grm.gz", ".grm", ".grm.zst")
_OF_SAIGE = ".sampleIDs.txt"


def unpacked(path: Path) -> Path:
    """Return the path less a suffix that only says how it is stored. The next one is its kind."""
    return path.with_suffix("") if path.suffix in _PACKINGS else path


def beside_ids(source: str | Path) -> tuple[Path, Path | None]:
    """Return the file of numbers, and that of its ids if there is one. GCTA's prefix serves too."""
    stem = str(Path(source).expanduser()).removesuffix(".id").removesuffix(_OF_SAIGE)
    choices = [Path(f"{stem}{end}") for end in ("", *_PACKINGS, *_OF_A_PREFIX)]
    path = local_path(next((choice for choice in choices if choice.is_file()), source))
    kind = unpacked(path).suffix
    ids = Path(f"{unpacked(path)}{_OF_SAIGE if kind == '.mtx' else '.id'}")
    needed = path.suffix in (".bin", ".sp") or kind == ".mtx" or _is_list(path)
    return path, local_path(ids) if needed or ids.is_file() else None


def _is_list(path: Path) -> bool:
    """GCTA's text has a line for each pair. Other programs give a square the same suffix."""
    if unpacked(path).suffix != ".grm" or path.suffix == ".bin":
        return False
    with open_text(path, "a matrix") as text:
        return text.readline().split()[:-2] == ["1", "1"]


def read_id_file(path: Path) -> list[tuple[str, str]]:
    """Return each row's family, which may be empty, and id."""
    with open_text(path, "a list of ids") as text:
        rows = [line.split() for line in text if line.strip()]
        names = rows.pop(0) if rows[0][0].startswith("#") else ["#FID", "IID"][-len(rows[0]) :]
        return [(row[0], row[1]) if names[0] == "#FID" else ("", row[0]) for row in rows]


def read_sparse(path: Path, n: int) -> scipy.sparse.coo_array | None:
    """Read GCTA's or SAIGE's sparse matrix of `n` samples. A file of another kind gives None."""
    with reading(path, f"a sparse matrix of {n:,} samples"):
        if path.suffix == ".sp":
            with open_text(path, "GCTA's sparse matrix") as text:
                *places, values = np.loadtxt(text, ndmin=2).T
            matrix = scipy.sparse.coo_array((values, np.array(places, int)))
        elif unpacked(path).suffix == ".mtx":
            with open_bytes(path) as stream:
                matrix = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(stream.read())))
        else:
            return None
        # Both programs write the whole diagonal, so this shows a cut, or another list of ids.
        if matrix.shape != (n, n):
            raise ValueError(f"it has {matrix.shape[0]:,} rows")
    return matrix


def read_matrix(path: Path, rows: IntArray) -> FloatArray:
    """Read a square or a lower triangle. `rows` says where each sample goes, or is −1."""
    matrix = np.full((rows.max() + 1,) * 2, np.nan, np.float32)
    with reading(path, f"the matrix of {len(rows):,} samples"):
        if _is_list(path):
            _fill_from_list(path, rows, matrix)
            return matrix
        lines = _binary_rows(path, len(rows)) if path.suffix == ".bin" else _text_rows(path)
        first = next(lines, np.empty(0))
        square = len(first) > 1
        # KING's triangle leaves out the diagonal, and with it the first row.
        skipped = int(not square and unpacked(path).suffix == ".king")
        np.fill_diagonal(matrix, 0.5)
        number = 0
        for number, values in enumerate(chain([first], lines), 1):
            if len(values) != (len(rows) if square else number) or number + skipped > len(rows):
                raise ValueError(f"row {number:,} has {len(values):,} numbers")
            if (row := rows[number - 1 + skipped]) >= 0:
                wanted = np.flatnonzero(rows[: len(values)] >= 0)
                matrix[row, rows[wanted]] = values[wanted]
                if not square:
                    matrix[rows[wanted], row] = values[wanted]
        if number + skipped < len(rows):
            raise ValueError(f"it ends after {number:,} rows")
    return matrix


def _text_rows(path: Path) -> Iterator[FloatArray]:
    with open_text(path, "a matrix") as text:
        for line in filter(str.strip, text):
            yield np.array(line.replace(",", " ").split(), np.float32)


def _binary_rows(path: Path, n: int) -> Iterator[FloatArray]:
    """Tell the shape and the precision from the file's size."""
    triangle = np.arange(1, n if unpacked(path).suffix == ".king" else n + 1)
    for lengths in (triangle, np.full(n, n)):
        for dtype in map(np.dtype, ("<f4", "<f8")):
            if lengths.sum() * dtype.itemsize == path.stat().st_size:
                with path.open("rb") as file:
                    yield from (np.fromfile(file, dtype, length) for length in lengths)
                return
    raise ValueError("its size fits neither a square nor a triangle")


def _fill_from_list(path: Path, rows: IntArray, matrix: FloatArray) -> None:
    """Read GCTA's lines of two row numbers, a count of variants and a value."""
    with open_text(path, "GCTA's list of pairs") as text:
        for lines in pd.read_csv(text, sep=r"\s+", header=None, chunksize=1 << 20):
            first, second = (rows[lines[side].to_numpy(int) - 1] for side in (0, 1))
            kept = (first >= 0) & (second >= 0)
            values = lines[3].to_numpy(float)[kept]
            matrix[first[kept], second[kept]] = matrix[second[kept], first[kept]] = values
