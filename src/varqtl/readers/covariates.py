"""Donor covariates, from a table with donors in rows or in columns, or from the cells.

In a table with a column `IID`, `-9` is missing. Several tables are joined by donor, and a donor
must be in each. A donor covariate that only some of a donor's cells lack is taken from the others.

Donors are found in the header or the column that holds the ids; the summary says which. Where
several columns match, a name such as `donor` wins and row numbers lose. Two that are equally likely
and disagree are refused. PLINK's `A_A` and `0_A` are the donor `A`.

A column that a group lacks altogether is left out for that group. The groups may also come in a
table each. One that no such table lists is not scanned, as its donors have no covariates.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from varqtl.errors import InputError
from varqtl.readers.columns import (
    as_ids,
    as_predictor,
    count_rows,
    describe_predictors,
    find_column,
    plain,
    refuse_repeats,
)
from varqtl.readers.files import examples, expand, refuse_repeated_files
from varqtl.readers.genotypes.blocks import unjoined
from varqtl.readers.tables import open_table

_GROUP_NAMES = ("group", "celltype")
_DONOR_NAME = re.compile(r"(donor|individual|subject|patient|participant)(id|name)?")
_ID_NAME = re.compile(rf"id|sample(id|name)?|{_DONOR_NAME.pattern}")
# What R, pandas and people call a column of row numbers.
_ROW_NAME = re.compile(r"|unnamed\d+|[xv]?1|x|index|level0|row(id|names?|number)?|n[or]")
_PLINK_MISSING = r"-9(\.0*)?"


@dataclass(frozen=True)
class Covariates:
    """`table` has a row for each expected donor that the source lists. It may be one group's."""

    name: str
    table: pd.DataFrame
    notes: list[str]
    group: str | None = None


def of_group(covariates: Sequence[Covariates], group: str) -> list[Covariates]:
    return [each for each in covariates if each.group in (None, group)]


def list_tables(sources: Any) -> list[Any]:
    """Take no table, one or several, and expand patterns."""
    given = sources if isinstance(sources, list | tuple) else [] if sources is None else [sources]
    tables = [t for s in given for t in ([s] if isinstance(s, pd.DataFrame) else expand([s]))]
    refuse_repeated_files(Path(table) for table in tables if isinstance(table, str))
    return tables


def read_covariates(
    sources: Any,
    donors: Sequence[str],
    groups: Sequence[str] = (),
    *,
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
) -> list[Covariates]:
    """Return the covariates of each table or, where it has a column of groups, of each group."""
    found: list[Covariates] = []
    for source in list_tables(sources):
        name, table, notes = _read_table(source, donors)
        column = _group_column(table, groups)
        labels = None if column is None else as_ids(table.pop(column))
        remedy = "Keep one entry for each donor" + (
            f", or for each donor and group, with a column of groups ({examples(groups)})."
            if len(groups) > 1
            else "."
        )
        keys = table.index if labels is None else table.index + " in " + labels
        refuse_repeats(keys, name, "donors", remedy)
        whole = _typed(table, name, categorical, numeric)
        if labels is None:
            found.append(replace(whole, notes=notes + whole.notes))
            continue
        notes += [f"The covariates of {name} differ by group, in its column {column!r}."]
        if strangers := sorted(set(labels) - set(groups)):
            notes.append(f"{name} has rows of {examples(strangers)}, which are no groups here.")
        for group in (group for group in groups if group in labels):
            # Groups may have different numbers of factors.
            own = whole.table[labels == group].dropna(axis=1, how="all")
            found.append(Covariates(name, own, notes + whole.notes, group))
    # A group that no table lists would otherwise be scanned without what the others have.
    if listed := [each for each in found if each.group is not None]:
        unlisted = (group for group in groups if all(each.group != group for each in listed))
        none = pd.DataFrame({"of the group": []}, pd.Index([], dtype=object))
        found += [Covariates(listed[0].name, none, [], group) for group in unlisted]
    return found


def _group_column(table: pd.DataFrame, groups: Sequence[str]) -> str | None:
    """Return the column that names groups, if donors repeat or it is named as such a column is."""
    if table.index.has_duplicates:
        columns = sorted(table, key=lambda name: plain(name) not in _GROUP_NAMES)
    else:  # Numbers may as well be a covariate of that name.
        columns = [name for name in table if plain(name) in _GROUP_NAMES]
        groups = [group for group in groups if not group.isdigit()]
    for name in columns:
        labels = as_ids(table[name])
        if labels.isin(groups).mean() > (0 if plain(name) in _GROUP_NAMES else 0.5):
            return str(name)
    return None


def _read_table(source: Any, donors: Sequence[str]) -> tuple[str, pd.DataFrame, list[str]]:
    """Where the expected `donors` are found settles the orientation."""
    if isinstance(source, pd.DataFrame):
        name = "the covariate table"
        frame = source.rename(columns=str)
        if not isinstance(frame.index, pd.RangeIndex):
            frame = frame.reset_index(names="", allow_duplicates=True)
    else:
        name, frame = str(source), _read_file(source, set(donors))
    table, notes = donors_in_rows(frame, donors, name)
    # A column with no name and no values is padding.
    table = table.loc[:, [c != "" or bool((v != "").any()) for c, v in table.items()]]
    refuse_repeats(table.columns, name, "covariate names", "Give each its own name.")
    if table.shape[1] == 0 or "" in table.columns:
        raise InputError(f"{name}: needs one or more covariates, each with a name. Add them.")
    return name, table, notes


def covariates_from_columns(
    table: pd.DataFrame,
    names: Sequence[str],
    *,
    source: str,
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
) -> Covariates:
    """Take covariates from the columns of the cells that are constant within donors."""
    where = f"{source} (in the columns that are constant within donors)"
    hint = " A donor covariate must be constant within donors."
    columns = [find_column(table, name, where, "--donor-covariates", hint) for name in names]
    return _typed(table[list(dict.fromkeys(columns))], source, categorical, numeric)


def _typed(
    table: pd.DataFrame, name: str, categorical: Sequence[str], numeric: Sequence[str]
) -> Covariates:
    table = table.rename_axis("donor")
    typed = {c: as_predictor(v, name, categorical, numeric).array for c, v in table.items()}
    for column, values in typed.items():
        if pd.isna(values).all():
            raise InputError(f"{name}: the covariate {column!r} has no values. Leave it out.")
    result = pd.DataFrame(typed, index=table.index)
    return Covariates(name, result, describe_predictors(result, "Covariate"))


def _read_file(source: str | Path, donors: set[str]) -> pd.DataFrame:
    table = open_table(source)
    if ".eigenvec" in table.path.suffixes and "iid" not in map(plain, table.header):
        components = [f"PC{i}" for i in range(1, len(table.header) - 1)]
        table = table.without_header(["FID", "IID", *components])
    frame = table.frame()
    for position, first in enumerate(table.header[:2]):
        if first in donors and frame.iloc[:, position].isin(donors).mean() > 0.5:
            raise InputError(
                f"{table.path}: has no header: its first row is the donor {first!r}. Add a row "
                "that names the columns."
            )
    return frame


def donors_in_rows(
    frame: pd.DataFrame, donors: Sequence[str], source: str
) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows of the expected donors, indexed by id, and notes on how they were found."""
    expected = set(donors)
    names = [plain(column) for column in frame.columns]
    corner, rest = frame.columns[:1], frame.columns[1:]
    header = _as_donors(corner, expected).append(_as_donors(rest, expected))
    plink = "iid" in names
    # No column can name more donors than it has rows, and a wide table has thousands of columns.
    wide = not plink and _shared(header, expected) > len(frame)
    columns = [] if wide else [_as_donors(as_ids(values), expected) for _, values in frame.items()]
    if plink:  # PLINK's layout, where a donor is IID or FID_IID.
        best = names.index("iid")
        if "fid" in names:
            joined = as_ids(frame.iloc[:, names.index("fid")]) + "_" + as_ids(frame.iloc[:, best])
            columns[best] = max(columns[best], joined, key=lambda ids: _shared(ids, expected))
    shared = [_shared(ids, expected) for ids in columns]
    if _shared(header, expected) >= max([*shared, 1]):
        if header[0] in expected:
            labels = pd.Index([f"covariate_{i + 1}" for i in range(len(frame))])
        else:
            labels, frame, header = as_ids(frame.iloc[:, 0]), frame.iloc[:, 1:], header[1:]
        table = frame.T.set_axis(header).set_axis(labels, axis=1)
        return table[header.isin(expected)], [f"The donor ids of {source} are in its header."]

    rivals = _rivals(names, columns, shared, expected)
    if not plink:
        best = _choose(rivals, frame.columns, columns, source) if any(shared) else 0
    ids, where = columns[best], _describe(frame.columns, best)
    if not shared[best]:
        raise InputError(
            f"{source}: names none of the donors. Donors begin {examples(donors)}; the table's "
            f"{where} begins {examples(ids)} and its header {examples(frame.columns)}. Make the "
            "ids match."
        )
    kept = [
        i
        for i, (name, values) in enumerate(zip(names, columns, strict=True))
        if not values.equals(ids)
        and (i, name) != (0, "")
        and not (plink and name in ("fid", "iid", "sid"))
        and not (_is_label(name) and (i in rivals or count_rows(values)))
    ]
    table = frame.iloc[:, kept].set_axis(ids)[ids.isin(expected)]
    notes = [f"The donor ids of {source} are in its {where}."]
    if plink and (coded := table.astype(str).apply(_is_plink_missing)).any(axis=None):
        table = table.mask(coded.to_numpy())
        notes.append(f"In {source}, -9 is missing, as PLINK reads it.")
    return table, notes


def _shared(ids: pd.Index, expected: set[str]) -> int:
    return len(expected.intersection(ids))


def _as_donors(ids: pd.Index, expected: set[str]) -> pd.Index:
    """Undo PLINK's A_A or 0_A where that finds more donors, as for the samples of genotypes."""
    donors = {sample: donor for donor, sample in unjoined(list(ids.unique())).items()}
    other = pd.Index([donors.get(sample, sample) for sample in ids], dtype=object)
    return max(ids, other, key=lambda each: _shared(each, expected))


def _rivals(
    names: list[str], columns: list[pd.Index], shared: list[int], expected: set[str]
) -> list[int]:
    """Return the columns that could be the ids. Ages match numbered donors too, but repeat."""
    named = [i for i, name in enumerate(names) if _ID_NAME.fullmatch(name)]
    rivals, most = [], max(shared)
    for i, (ids, n) in enumerate(zip(columns, shared, strict=True)):
        distinct = n >= 0.9 * ids.isin(expected).sum()
        if n >= 0.9 * most or (distinct and n >= (2 if i in named else most / 2)):
            rivals.append(i)
    # Row numbers do not stand in for a column of ids that fails to match.
    if all(_rank_as_ids(names[i], columns[i]) == 0 for i in rivals):
        rivals += named
    return rivals


def _choose(rivals: list[int], header: pd.Index, columns: list[pd.Index], source: str) -> int:
    ranks = {i: _rank_as_ids(plain(header[i]), columns[i]) for i in rivals}
    best, *tied = (i for i in rivals if ranks[i] == max(ranks.values()))
    for other in tied:
        if not columns[other].equals(columns[best]):
            raise InputError(
                f"{source}: its {_describe(header, best)} and its {_describe(header, other)} could "
                "both be the donor ids, and they disagree. Name the right one donor, or remove "
                "the other."
            )
    return best


def _rank_as_ids(name: str, ids: pd.Index) -> int:
    if _DONOR_NAME.fullmatch(name):
        return 3
    if count_rows(ids):
        return 0 if _ROW_NAME.fullmatch(name) else 1
    return 2 if _ID_NAME.fullmatch(name) else 1


def _is_label(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name) or _ROW_NAME.fullmatch(name))


def _is_plink_missing(texts: pd.Series) -> pd.Series:
    return texts.str.fullmatch(_PLINK_MISSING, na=False)


def _describe(header: pd.Index, position: int) -> str:
    return f"column {header[position]!r}" if header[position] else f"column {position + 1}"
