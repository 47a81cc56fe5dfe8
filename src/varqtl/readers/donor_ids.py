"""Finding the donors in a table, where numbered rows or a covariate can pass for their ids."""

import re
from collections.abc import Sequence

import pandas as pd

from varqtl.errors import InputError
from varqtl.readers.columns import as_ids, count_rows, plain
from varqtl.readers.files import examples

_DONOR_NAME = re.compile(r"(donor|individual|subject|patient|participant)(id|name)?")
_ID_NAME = re.compile(rf"id|sample(id|name)?|{_DONOR_NAME.pattern}")
# What R, pandas and people call a column of row numbers.
_ROW_NAME = re.compile(r"|unnamed\d+|[xv]?1|x|index|level0|row(id|names?|number)?|n[or]")
_PLINK_MISSING = r"-9(\.0*)?"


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


def unjoined(samples: Sequence[str]) -> dict[str, str]:
    """Undo PLINK's export of the sample A as A_A or 0_A, where every sample is written so."""
    for pattern in (r"(.+)_\1", r"0_(.+)"):
        found = {m[1]: sample for sample in samples if (m := re.fullmatch(pattern, sample))}
        if len(found) == len(samples):
            return found
    return {}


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
    if all(_rank(names[i], columns[i]) == 0 for i in rivals):
        rivals += named
    return rivals


def _choose(rivals: list[int], header: pd.Index, columns: list[pd.Index], source: str) -> int:
    ranks = {i: _rank(plain(header[i]), columns[i]) for i in rivals}
    best, *tied = (i for i in rivals if ranks[i] == max(ranks.values()))
    for other in tied:
        if not columns[other].equals(columns[best]):
            raise InputError(
                f"{source}: its {_describe(header, best)} and its {_describe(header, other)} could "
                "both be the donor ids, and they disagree. Name the right one donor, or remove "
                "the other."
            )
    return best


def _rank(name: str, ids: pd.Index) -> int:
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
