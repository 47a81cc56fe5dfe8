"""Kinship as other programs write it: a table of pairs, or a matrix."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from varqtl.arrays import FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.readers.columns import as_ids, first_column, parse_numbers, plain, refuse_repeats
from varqtl.readers.files import examples, local_path, open_text
from varqtl.readers.genotypes import Genotypes
from varqtl.readers.kinship_matrices import beside_ids, read_id_file, read_matrix
from varqtl.readers.tables import Table, open_table
from varqtl.stats.kinship.kinship import RELATED, Kinship

# The columns of a table, and what turns each into twice the kinship.
_MEASURES = {"propibd": 1, "kinship": 2, "kin": 2, "pihat": 1, "relationship": 1}
_IDS = (("iid1", "id1", "sample1", "donor1"), ("iid2", "id2", "sample2", "donor2"))


@dataclass(frozen=True)
class KinshipFile:
    files: list[Path]
    kinship: Kinship  # of the distinct samples, in the order in which the donors have them
    notes: list[str]


@dataclass(frozen=True)
class _Names:
    """Finds a file's people among the scanned samples, by their ids or by their donors'."""

    samples: list[str]
    namings: list[dict[str, int]]

    @classmethod
    def of(cls, samples: Mapping[str, str], genotypes: Genotypes) -> "_Names":
        rows = {sample: row for row, sample in enumerate(dict.fromkeys(samples.values()))}
        others = [
            {name: rows[sample] for name, sample in naming.items() if sample in rows}
            for naming in (genotypes.aliases, samples)
        ]
        return cls(list(rows), [rows, *others])

    def rows(self, people: Sequence[tuple[str, str]]) -> IntArray:
        """Return the row of each (family, id), or −1. One way of naming serves all."""
        forms = ([iid for _, iid in people], [f"{fid}_{iid}" for fid, iid in people])
        found = [[naming.get(name, -1) for name in ids] for naming in self.namings for ids in forms]
        return np.array(max(found, key=lambda rows: len(set(rows) - {-1})), int)


@dataclass(frozen=True)
class _Frame:
    """A data frame, read as the table that it would be saved as."""

    frame: pd.DataFrame
    path = Path("the kinship table")

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "_Frame":
        named = not isinstance(frame.index, pd.RangeIndex) and len(frame) == frame.shape[1]
        frame = frame.reset_index(allow_duplicates=True) if named else frame
        texts = np.array([as_ids(values) for _, values in frame.items()], object).T
        return cls(pd.DataFrame(texts, columns=list(map(str, frame.columns)), dtype=object))

    @property
    def header(self) -> list[str]:
        return list(self.frame.columns)

    def batches(self) -> list[pd.DataFrame]:
        return [self.frame]


def read_kinship(
    source: str | Path | pd.DataFrame, samples: Mapping[str, str], genotypes: Genotypes
) -> KinshipFile:
    """Read the kinship of the `samples`, which maps each scanned donor to its sample."""
    names = _Names.of(samples, genotypes)
    if isinstance(source, pd.DataFrame):
        frame = _Frame.of(source)
        if _lists_pairs(frame):
            return replace(_read_pairs(frame, names, genotypes), files=[])
        return KinshipFile([], _from_matrix(_read_labelled(frame, names), frame.path), [])
    path, id_file = beside_ids(source)
    if id_file is not None:
        rows = names.rows(people := read_id_file(id_file))
        _require_all(rows, people, names, id_file)
        if path.name.endswith(".grm.sp"):
            return KinshipFile([path, id_file], _from_sparse(path, rows, len(names.samples)), [])
        return KinshipFile([path, id_file], _from_matrix(read_matrix(path, rows), path), [])

    table = open_table(local_path(source))
    if _lists_pairs(table):
        return _read_pairs(table, names, genotypes)
    if _are_fractions(table.header):
        rows = names.rows([("", sample) for sample in genotypes.samples])
        if len(table.header) != len(rows):
            raise InputError(
                f"{path}: has {len(table.header):,} columns and no ids, and the genotypes have "
                f"{len(rows):,} samples. Put the ids in a header, or in {path.name}.id."
            )
        note = f"{path} has no ids, so its rows are taken for the genotype samples in their order."
        return KinshipFile([path], _from_matrix(read_matrix(path, rows), path), [note])
    return KinshipFile([path], _from_matrix(_read_labelled(table, names), path), [])


def _lists_pairs(table: Table | _Frame) -> bool:
    # In a matrix, a sample could have the name of such a column.
    return first_column(table.header, list(_MEASURES)) is not None and len(table.header) < 40


def _are_fractions(fields: list[str]) -> bool:
    with suppress(ValueError):
        return bool(np.abs(np.array(fields, float)).mean() < 1)
    return False


def _require_all(
    rows: IntArray, people: Sequence[tuple[str, str]], names: _Names, path: Path
) -> None:
    refuse_repeats(map("/".join, people), path, "ids", "List each sample once.")
    if len(lacking := np.setdiff1d(np.arange(len(names.samples)), rows)):
        raise InputError(
            f"{path}: lacks {len(lacking):,} of the {len(names.samples):,} scanned samples, such "
            f"as {examples(names.samples[row] for row in lacking)}. Its ids begin "
            f"{examples(iid for _, iid in people)}. Give --kinship a file that has them all, or "
            "leave the option out."
        )


def _read_labelled(table: Table | _Frame, names: _Names) -> FloatArray:
    """Read a square matrix with ids in its header, and perhaps in its first column."""
    n_rows, width = sum(map(len, table.batches())), len(table.header)
    if width - n_rows not in (0, 1):
        raise InputError(
            f"{table.path}: is neither a square matrix ({n_rows:,} rows, {width:,} columns) nor a "
            f"table of pairs: its columns are {examples(table.header, 8)}. Name a table's "
            "columns id1, id2 and kinship."
        )
    ids = pd.Index(table.header[width - n_rows :])
    rows = names.rows(people := [("", name) for name in ids])
    _require_all(rows, people, names, table.path)
    matrix = np.full((len(names.samples),) * 2, np.nan, np.float32)
    done = 0
    for batch in table.batches():
        own = np.arange(done, done := done + len(batch))
        if width > n_rows and (own := ids.get_indexer(batch.iloc[:, 0])).min() < 0:
            raise InputError(
                f"{table.path}: the row {batch.iloc[own.argmin(), 0]!r} has no column of that "
                "name. Give the rows and the columns the same ids."
            )
        wanted = batch.iloc[rows[own] >= 0, width - n_rows + np.flatnonzero(rows >= 0)]
        matrix[np.ix_(rows[own][rows[own] >= 0], rows[rows >= 0])] = parse_numbers(
            wanted, table.path
        )
    return matrix


def _from_matrix(matrix: FloatArray, path: Path) -> Kinship:
    """Scale a matrix by its diagonal, which is ½ for kinship and 1 for relationship."""
    fault = None
    scale = matrix.diagonal().mean()
    if not np.isfinite(matrix).all():
        fault = "has missing values"
    elif not scale > 0 or matrix.max() > 1.25 * matrix.diagonal().max():
        fault = "has its largest values off the diagonal, as distances do"
    elif np.abs(matrix - matrix.T).max() > 0.01 * scale:
        fault = "is not symmetric"
    if fault:
        raise InputError(f"{path}: the matrix {fault}. Give a whole matrix of kinship.")
    matrix /= scale
    return Kinship.of_matrix(matrix)


def _from_sparse(path: Path, rows: IntArray, n: int) -> Kinship:
    with open_text(path, "GCTA's sparse matrix") as text:
        first, second, values = np.loadtxt(text, ndmin=2).T
        return _from_pairs(rows[first.astype(int)], rows[second.astype(int)], values, n, path)


def _read_pairs(table: Table | _Frame, names: _Names, genotypes: Genotypes) -> KinshipFile:
    # KING puts the pairs within families in one file, and those between them in another.
    tables, path = [table], table.path
    other = path.with_suffix({".kin": ".kin0", ".kin0": ".kin"}.get(path.suffix, path.suffix))
    if other != path and other.is_file() and not table.header[0].startswith("#"):
        tables.append(open_table(other))
    people: dict[tuple[str, str], int] = {}
    batches = list(chain.from_iterable(_pairs(each, people) for each in tables))
    rows = names.rows(list(people))
    known = {*genotypes.samples, *genotypes.aliases}
    if people and rows.max() < 0 and not known & {*(i for _, i in people), *map("_".join, people)}:
        raise InputError(
            f"{path}: names none of the samples. Its ids begin {examples(i for _, i in people)}, "
            f"and the samples {examples(names.samples)}. Make the ids match."
        )
    empty = (np.empty(0, int), np.empty(0, int), np.empty(0))
    first, second, values = map(np.concatenate, zip(empty, *batches, strict=True))
    kinship = _from_pairs(rows[first], rows[second], values, len(names.samples), path)
    notes = [f"{other} is read with {path.name}."] if len(tables) > 1 else []
    return KinshipFile([each.path for each in tables], kinship, notes)


def _pairs(
    table: Table | _Frame, people: dict[tuple[str, str], int]
) -> Iterator[tuple[IntArray, IntArray, FloatArray]]:
    """Yield pairs and their relationships. Each new (family, id) is numbered in `people`."""
    header = table.header
    measure = first_column(header, list(_MEASURES))
    ids = [first_column(header, side) for side in _IDS]
    if None in ids and len(header) == 3:
        ids = [name for name in header if name != measure]
    if measure is None or None in ids or len(set(header)) < len(header):
        raise InputError(
            f"{table.path}: needs the columns id1, id2 and kinship, once each, and has "
            f"{examples(header, 12)}. Rename them."
        )
    families = [first_column(header, [f"fid{side}", "fid"]) for side in (1, 2)]
    for batch in table.batches():
        first, second = (
            np.array(
                [
                    people.setdefault(person, len(people))
                    for person in zip(batch.get(fid, [""] * len(batch)), batch[iid], strict=True)
                ],
                np.int32,
            )
            for fid, iid in zip(families, ids, strict=True)
        )
        # KING's estimate is −inf for a sample with no heterozygous call.
        values = parse_numbers(batch[[measure]].replace("-inf", "nan"), table.path)[:, 0]
        yield first, second, np.nan_to_num(values) * _MEASURES[plain(measure)]


def _from_pairs(
    first: IntArray, second: IntArray, values: FloatArray, n: int, path: Path
) -> Kinship:
    """Take pairs of rows, with −1 for a sample that is not scanned. Any diagonal sets the scale."""
    scanned = (first >= 0) & (second >= 0)
    if (own := scanned & (first == second)).sum() >= n:
        values = values / values[own].mean()
    kept = scanned & ~own
    low, high = np.minimum(first, second)[kept], np.maximum(first, second)[kept]
    once = np.unique(low * n + high, return_index=True)[1]
    low, high, values = low[once], high[once], values[kept][once]
    if values.max(initial=0) > 1.5:
        raise InputError(
            f"{path}: has a kinship of {values.max() / 2:.3g}, but two copies of one genome have "
            "0.5. If the values are twice the kinship, name their column relationship."
        )

    def whole() -> FloatArray:
        matrix = np.eye(n, dtype=np.float32)
        matrix[low, high] = matrix[high, low] = values
        return matrix

    close = values >= RELATED
    return Kinship.of_pairs(n, low[close], high[close], values[close]).settled(False, whole)
