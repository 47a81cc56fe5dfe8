"""Kinship as other programs write it: a table of pairs, or a matrix.

- PLINK 1.9: `.genome`; `.rel` or `.mibs` in any shape, with its `.id`.
- PLINK 2: `.kin0`; `.king` or `.rel` in any shape, with its `.id`.
- KING: `.kin` and `.kin0`, or `.ibs` and `.ibs0` (name either, and both are read); or `.seg`.
- GCTA, or either PLINK: `.grm.bin`, `.grm.gz`, `.grm` or `.grm.sp`, with its `.grm.id`.
- SAIGE: `.sparseGRM.mtx`, with its `.sampleIDs.txt`.
- rvtests: `.kinship`.
- GEMMA: `.cXX.txt` or `.sXX.txt`.

Ids are those of the samples, or of the donors, and the summary counts any that match neither. A
pair that a table lacks is unrelated, but a matrix must have every scanned sample. A matrix may be
on any scale, which its diagonal shows.
"""

import re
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
from varqtl.readers.files import examples, local_path
from varqtl.readers.genotypes import Genotypes
from varqtl.readers.kinship_matrices import (
    beside_ids,
    read_id_file,
    read_matrix,
    read_sparse,
    unpacked,
)
from varqtl.readers.tables import Table, open_table
from varqtl.stats.kinship.kinship import RELATED, Kinship

# The columns of a table, and what turns each into twice the kinship.
_MEASURES = {"propibd": 1, "kinship": 2, "kin": 2, "pihat": 1, "relationship": 1}
_IDS = (("iid1", "id1", "sample1", "donor1"), ("iid2", "id2", "sample2", "donor2"))
# KING puts the pairs within families in one file, and those between them in another.
_OTHER_HALF = {".kin": ".kin0", ".kin0": ".kin", ".ibs": ".ibs0", ".ibs0": ".ibs"}
# KING's estimate divides by the heterozygous calls. With few, it falls far below any relationship.
_LEAST, _MOST_UNKNOWN = -2, 0.1

_People = Sequence[tuple[str, str]]  # each one's family, which may be empty, and id


@dataclass(frozen=True)
class KinshipFile:
    files: list[Path]
    kinship: Kinship  # of the distinct samples, in the order in which the donors have them
    notes: list[str]
    has_ids: bool = True

    @property
    def name(self) -> str:
        return str(self.files[0] if self.files else _Frame.path)


@dataclass(frozen=True)
class _Names:
    """Finds a file's people among the scanned samples, by their ids or by their donors'."""

    samples: list[str]
    namings: list[dict[str, int]]
    genotyped: set[str]  # the ids of all samples, scanned or not

    @classmethod
    def of(cls, samples: Mapping[str, str], genotypes: Genotypes) -> "_Names":
        rows = {sample: row for row, sample in enumerate(dict.fromkeys(samples.values()))}
        others = [
            {name: rows[sample] for name, sample in naming.items() if sample in rows}
            for naming in (genotypes.aliases, samples)
        ]
        return cls(list(rows), [rows, *others], {*genotypes.samples, *genotypes.aliases})

    def rows(self, people: _People) -> IntArray:
        """Return the row of each (family, id), or −1. One way of naming serves all."""
        forms = ([iid for _, iid in people], [f"{fid}_{iid}" for fid, iid in people])
        found = [[naming.get(name, -1) for name in ids] for naming in self.namings for ids in forms]
        # Where an id recurs in other families, the longer form finds as many without them.
        return np.array(max(found, key=lambda rows: (len(set(rows) - {-1}), rows.count(-1))), int)

    def strangers(self, people: _People, rows: IntArray) -> list[str]:
        """Return the ids that belong to no genotype sample."""
        ids = (
            iid
            for (fid, iid), row in zip(people, rows, strict=True)
            if row < 0 and not self.genotyped & {iid, f"{fid}_{iid}"}
        )
        return list(dict.fromkeys(ids))

    def notes(self, people: _People, rows: IntArray, path: Path) -> list[str]:
        if not (ids := self.strangers(people, rows)):
            return []
        return [
            f"{len(ids):,} of the {len(people):,} ids in {path} match no genotype sample, and are "
            f"left out: {examples(ids)}."
        ]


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
        return replace(
            (_read_pairs if _lists_pairs(frame) else _read_labelled)(frame, names), files=[]
        )
    path, id_file = beside_ids(source)
    if path.suffix == ".1" and path.with_suffix(".2").is_file():
        raise InputError(f"{path}: is one part of a --parallel run. Join the parts with cat.")
    if id_file is not None:
        rows = names.rows(people := read_id_file(id_file))
        _require_all(rows, people, names, id_file)
        if (some := read_sparse(path, len(rows))) is None:
            kinship = _from_matrix(read_matrix(path, rows), path)
        else:
            n = len(names.samples)
            kinship = _from_pairs(rows[some.row], rows[some.col], some.data, n, path)
        return KinshipFile([path, id_file], kinship, names.notes(people, rows, id_file))

    table = open_table(local_path(source))
    if _lists_pairs(table):
        return _read_pairs(table, names)
    if _are_fractions(table.header):
        rows = names.rows([("", sample) for sample in genotypes.samples])
        if len(table.header) != len(rows):
            raise InputError(
                f"{path}: has {len(table.header):,} columns and no ids, and the genotypes have "
                f"{len(rows):,} samples. Put the ids in a header, or in {path.name}.id."
            )
        note = f"{path} has no ids, so its rows are taken for the genotype samples in their order."
        return KinshipFile([path], _from_matrix(read_matrix(path, rows), path), [note], False)
    return _read_labelled(table, names)


def _lists_pairs(table: Table | _Frame) -> bool:
    # In a matrix, a sample could have the name of such a column.
    return first_column(table.header, list(_MEASURES)) is not None and len(table.header) < 40


def _are_fractions(fields: list[str]) -> bool:
    with suppress(ValueError):
        return bool(np.abs(np.array(fields, float)).mean() < 1)
    return False


def _require_all(rows: IntArray, people: _People, names: _Names, path: Path) -> None:
    refuse_repeats(map("/".join, people), path, "ids", "List each sample once.")
    found = (iid for (_, iid), row in zip(people, rows, strict=True) if row >= 0)
    if len(set(rows[rows >= 0])) < (rows >= 0).sum():
        refuse_repeats(found, path, "ids in different families", "Give each sample its own id.")
    if len(lacking := np.setdiff1d(np.arange(len(names.samples)), rows)):
        raise InputError(
            f"{path}: lacks {len(lacking):,} of the {len(names.samples):,} scanned samples, such "
            f"as {examples(names.samples[row] for row in lacking)}. Its ids begin "
            f"{examples(iid for _, iid in people)}. Give --kinship a file that has them all, or "
            "leave the option out."
        )


def _read_labelled(table: Table | _Frame, names: _Names) -> KinshipFile:
    """Read a square with ids in its header, and perhaps in its first column or, by rvtests, two."""
    n_rows, width = sum(map(len, table.batches())), len(table.header)
    with_families = [plain(name) for name in table.header[:2]] == ["fid", "iid"]
    if (n_labels := width - n_rows) not in ((2,) if with_families else (0, 1)):
        raise InputError(
            f"{table.path}: is neither a square matrix ({n_rows:,} rows, {width:,} columns) nor a "
            f"table of pairs: its columns are {examples(table.header, 8)}. Name a table's "
            "columns id1, id2 and kinship."
        )
    ids = pd.Index(table.header[n_labels:])
    people = [("", name) for name in ids]
    if with_families:
        people = [
            (fid, iid) for each in table.batches() for fid, iid in each.iloc[:, :2].to_numpy()
        ]
        if [iid for _, iid in people] != list(ids):
            raise InputError(
                f"{table.path}: its rows are not the samples of its columns, in their order. Give "
                "the file as rvtests wrote it."
            )
    rows = names.rows(people)
    _require_all(rows, people, names, table.path)
    matrix = np.full((len(names.samples),) * 2, np.nan, np.float32)
    done = 0
    for batch in table.batches():
        own = np.arange(done, done := done + len(batch))
        if n_labels == 1 and (own := ids.get_indexer(batch.iloc[:, 0])).min() < 0:
            raise InputError(
                f"{table.path}: the row {batch.iloc[own.argmin(), 0]!r} has no column of that "
                "name. Give the rows and the columns the same ids."
            )
        wanted = batch.iloc[rows[own] >= 0, n_labels + np.flatnonzero(rows >= 0)]
        matrix[np.ix_(rows[own][rows[own] >= 0], rows[rows >= 0])] = parse_numbers(
            wanted, table.path
        )
    notes = names.notes(people, rows, table.path)
    return KinshipFile([table.path], _from_matrix(matrix, table.path), notes)


def _from_matrix(matrix: FloatArray, path: Path) -> Kinship:
    """Scale a matrix by its diagonal, which is ½ for kinship and 1 for relationship."""
    fault = None
    scale = matrix.diagonal().mean()
    _refuse_unknown(matrix, _LEAST * scale, path)
    if np.count_nonzero((matrix != 0) & (matrix.T != 0)) <= len(matrix):
        matrix += matrix.T - np.diag(matrix.diagonal())  # PLINK's square0 has each pair once.
    if not np.isfinite(matrix).all():
        fault = "has missing values"
    elif not scale > 0 or matrix.max() > 1.25 * matrix.diagonal().max():
        fault = "has its largest values off the diagonal, as distances do"
    elif np.abs(matrix - matrix.T).max() > 0.01 * scale:
        fault = "is not symmetric"
    if fault:
        raise InputError(f"{path}: the matrix {fault}. Give a whole matrix of kinship.")
    # Identity by state gives strangers a high level too, which says nothing of kinship.
    if scale / 2 < (level := np.median(matrix[:200])) < scale:
        matrix -= level
        scale -= level
    matrix /= scale
    return Kinship.of_matrix(matrix)


def _refuse_unknown(values: FloatArray, least: float, path: Path) -> None:
    if (unknown := np.count_nonzero(~(values >= least))) > _MOST_UNKNOWN * values.size:
        raise InputError(
            f"{path}: {unknown / values.size:.0%} of its values are missing or far below zero, as "
            "KING's estimate is for inbred lines. Leave out --kinship, or give a relationship "
            "matrix, such as that of plink2 --make-rel."
        )


def _read_pairs(table: Table | _Frame, names: _Names) -> KinshipFile:
    tables, path = [table], table.path
    other, stem = None, unpacked(path)
    if stem.suffix in _OTHER_HALF and not table.header[0].startswith("#"):  # as PLINK's does
        other = stem.with_suffix(_OTHER_HALF[stem.suffix])
        found = (Path(f"{other}{end}") for end in ("", ".gz", ".zst"))
        tables += [open_table(each) for each in found if each.is_file()][:1]
    numbers: dict[tuple[str, str], int] = {}
    batches = list(chain.from_iterable(_pairs(each, numbers) for each in tables))
    empty = (np.empty(0, int), np.empty(0, int), np.empty(0))
    first, second, values = map(np.concatenate, zip(empty, *batches, strict=True))
    rows = names.rows(people := list(numbers))
    _refuse_other_ids(people, rows, names, path)
    if other and len(tables) == 1 and stem.suffix.endswith("0"):
        families = pd.Index([fid for fid, _ in people])
        if families.has_duplicates and (families[first] != families[second]).all():
            raise InputError(
                f"{path}: has only the pairs between families. KING wrote those within families "
                f"to {other.name}. Put that beside it, or leave out --kinship."
            )
    kinship = _from_pairs(rows[first], rows[second], values, len(names.samples), path)
    notes = [f"{each.path} is read with {path.name}." for each in tables[1:]]
    notes += names.notes(people, rows, path)
    if unknown := np.count_nonzero(~(values >= _LEAST) & (rows[first] >= 0) & (rows[second] >= 0)):
        notes.append(f"{unknown:,} pairs in {path} have no estimate, and count as unrelated.")
    return KinshipFile([each.path for each in tables], kinship, notes)


def _refuse_other_ids(people: _People, rows: IntArray, names: _Names, path: Path) -> None:
    """A table need not name every sample, so one whose id is spelt otherwise would lose its kin."""
    strangers = names.strangers(people, rows)
    if people and set(strangers) == {iid for _, iid in people}:
        raise InputError(
            f"{path}: names none of the samples. Its ids begin {examples(strangers)}, and the "
            f"samples {examples(names.samples)}. Make the ids match."
        )
    absent = np.delete(np.array(names.samples, object), rows[rows >= 0])
    meant = {_loosely(sample): sample for sample in absent}
    if misspelt := [name for name in strangers if _loosely(name) in meant]:
        raise InputError(
            f"{path}: has {examples(misspelt)} where the genotypes have "
            f"{examples(meant[_loosely(name)] for name in misspelt)}. Make the ids match."
        )


def _loosely(name: str) -> str:
    """Undo what R and spreadsheets do to an id."""
    return re.sub(r"(?<=.)[\W_]", ".", re.sub(r"^x?0*(?=\d)|\.0$", "", name.lower()))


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
        values = parse_numbers(batch[[measure]].replace(["-inf", "-Inf"], "nan"), table.path)[:, 0]
        yield first, second, values * _MEASURES[plain(measure)]


def _from_pairs(
    first: IntArray, second: IntArray, values: FloatArray, n: int, path: Path
) -> Kinship:
    """Take pairs of rows, with −1 for a sample that is not scanned. Any diagonal sets the scale."""
    scanned = (first >= 0) & (second >= 0)
    _refuse_unknown(values[scanned], _LEAST, path)
    scanned &= values >= _LEAST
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
