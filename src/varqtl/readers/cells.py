"""Each cell's donor, group, size factor and confounders, from the columns that the user names.

Cells whose donor is `doublet`, `multiplet`, `negative`, `blank`, `unassigned`, `undetermined`,
`ambiguous` or `unknown`, in any case, are dropped. So are demuxlet's `DBL-…` and `AMB-…`, and a
pair of donors such as souporcell's `0/1`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.readers.columns import (
    MISSING,
    as_labels,
    as_numbers,
    as_predictor,
    describe_predictors,
    find_column,
    plain,
    refuse_repeats,
    total_columns,
)
from varqtl.readers.counts import Counts
from varqtl.readers.files import examples

MIN_GENES_FOR_SUM = 500
MAX_DONORS = 100_000
MAX_GROUPS = 1_000
# As vireo, demuxlet, HTODemux, Cell Ranger and BD's pipeline write them.
_NO_DONOR = re.compile(
    r"(?i:(doublet|multiplet|negative|blank)s?|unassigned|undetermined|ambiguous|unknown)"
    r"|(DBL|AMB)-.+-.+"
)


@dataclass(frozen=True)
class CellTable:
    """Everything is aligned with `Counts.cells`. `dropped` is missing for a cell that is kept."""

    donor: pd.Categorical
    group: pd.Categorical
    condition: pd.Categorical | None
    size_factors: FloatArray | None
    confounders: pd.DataFrame
    dropped: pd.Categorical
    by: str | None
    notes: list[str]


def describe_cells(
    counts: Counts,
    *,
    donor: str,
    by: str | None,
    size_factor: str | None,
    confounders: Sequence[str],
    condition: str | None = None,
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
) -> CellTable:
    notes: list[str] = []
    donors = _labels(counts, donor, "--donor", MAX_DONORS, notes)
    reasons = {"no donor": donors.isna()}
    if failed := _not_donors(donors.categories):
        reasons["doublet or unassigned"] = donors.isin(failed)
        donors = donors.remove_categories(failed)

    columns_by = _group_columns(counts, by, notes)
    if _column(counts, donor, "--donor").name in columns_by:
        raise InputError(
            f"{counts.name}: {donor} is both --donor and --by, so each group would have one donor. "
            "Donors are always fitted apart: give --by a column such as the cell type, or none."
        )
    levels = {name: _labels(counts, name, "--by", MAX_GROUPS, notes) for name in columns_by}
    for name, each in levels.items():
        reasons["no cell type" if plain(name) == "celltype" else f"no value of {name}"] = (
            each.isna()
        )
    by = ",".join(columns_by) or None
    groups = _combinations(list(levels.values()), len(donors), f"{counts.name}: --by {by}")

    conditions = None
    if condition is not None:
        conditions = _labels(counts, condition, "--condition", MAX_GROUPS, notes)
        reasons["no condition"] = conditions.isna()

    size_factors = _size_factors(counts, size_factor)
    if size_factors is not None:
        reasons["no size factor"] = np.isnan(size_factors)
        reasons["size factor is 0"] = size_factors == 0

    columns = [_column(counts, name, "--confounders") for name in confounders]
    typed = {c.name: as_predictor(c, counts.name, categorical, numeric).array for c in columns}
    table = pd.DataFrame(typed, index=counts.cells.index)
    notes += describe_predictors(table, "Confounder")
    for name, values in table.items():
        reasons[f"no value of confounder {name}"] = values.isna().to_numpy()

    dropped = _first_reason(reasons, counts.name)
    return CellTable(donors, groups, conditions, size_factors, table, dropped, by, notes)


def _column(counts: Counts, name: str, option: str) -> pd.Series:
    hint = " Give a table of the cells with --cell-metadata." if counts.cells.shape[1] < 2 else ""
    column = find_column(counts.cells.columns, name, counts.name, option, hint)
    counts.refuse_partial_columns([column], option)
    return counts.cells[column]


def _labels(counts: Counts, name: str, option: str, limit: int, notes: list[str]) -> pd.Categorical:
    labels = as_labels(_column(counts, name, option))
    n_levels = len(labels.categories)
    if n_levels > min(limit, max(len(labels) // 2, 100)):
        raise InputError(
            f"{counts.name}: {option} {name} has {n_levels:,} levels among {len(labels):,} cells "
            f"({examples(labels.categories)}). The limit is {limit:,} levels, with two cells a "
            "level on average. Name another column."
        )
    if "NA" in labels.categories:
        notes.append(f"NA in the column {name} is read as a name; an empty value is missing.")
    return labels


def _not_donors(labels: pd.Index) -> list[str]:
    """Return a demultiplexer's labels for failure, and pairs of donors, as souporcell's 0/1."""
    known = set(labels)
    pairs = [re.split(r"\s*[/,+]\s*", label) for label in labels]
    return [
        label
        for label, parts in zip(labels, pairs, strict=True)
        if _NO_DONOR.fullmatch(label) or (len(parts) == 2 and known.issuperset(parts))
    ]


def _group_columns(counts: Counts, by: str | None, notes: list[str]) -> list[str]:
    if by is not None:
        names = [] if by.lower() == "none" else [by] if by in counts.cells else by.split(",")
        return list(dict.fromkeys(str(_column(counts, name, "--by").name) for name in names))
    if not any(plain(column) == "celltype" for column in counts.cells):
        return []
    column = str(_column(counts, "cell_type", "--by").name)
    notes.append(f"Cells are grouped by the column {column} (--by none pools them).")
    return [column]


def _combinations(columns: list[pd.Categorical], n_cells: int, where: str) -> pd.Categorical:
    """Name each combination of levels that occurs, as B_stim."""
    groups = columns[0] if columns else pd.Categorical.from_codes(np.zeros(n_cells, int), ["all"])
    for column in columns[1:]:
        width = len(column.categories)
        pairs = groups.codes.astype(int) * width + column.codes
        codes, found = pd.factorize(np.where(groups.isna() | column.isna(), np.nan, pairs), True)
        first, second = np.divmod(found.astype(int), width)
        names = groups.categories[first] + "_" + column.categories[second]
        refuse_repeats(names, where, "names of groups", "Rename the levels that hold a _.")
        if len(names) > MAX_GROUPS:
            raise InputError(f"{where} makes over {MAX_GROUPS:,} groups. Name fewer columns.")
        groups = pd.Categorical.from_codes(codes, names)
    return groups


def _size_factors(counts: Counts, name: str | None) -> FloatArray | None:
    if name is None and len(counts.genes) < MIN_GENES_FOR_SUM:
        totals = total_columns(counts.cells)
        raise InputError(
            f"{counts.name}: has only {len(counts.genes)} genes, and a cell's sum over fewer than "
            f"{MIN_GENES_FOR_SUM} is a misleading size factor. Give --size-factor with the column "
            f"of each cell's total molecules{f' (perhaps {examples(totals)})' if totals else ''}, "
            "or --size-factor sum to use the sum anyway."
        )
    if name is None or name == "sum":
        return None
    values = as_numbers(_column(counts, name, "--size-factor"), counts.name)
    if (values < 0).any():
        raise InputError(
            f"{counts.name}: --size-factor {name} has negative values, such as "
            f"{np.nanmin(values):g}. Name a column of totals, on their own scale and not as logs."
        )
    return values


def _first_reason(reasons: dict[str, BoolArray], source: str) -> pd.Categorical:
    applies = np.array(list(reasons.values()))
    codes = np.where(applies.any(axis=0), applies.argmax(axis=0), -1)
    dropped = pd.Categorical.from_codes(codes, list(reasons)).remove_unused_categories()
    if (codes >= 0).all():
        tally = "; ".join(f"{why}: {n:,}" for why, n in dropped.value_counts().items())
        raise InputError(f"{source}: no cell can be used ({tally}). Check the columns named.")
    return dropped


def donor_columns(cells: pd.DataFrame, units: IntArray) -> pd.DataFrame:
    """Return the columns that are constant within every unit, with a row for each unit's code.

    A cell whose value is missing takes that of the unit's other cells.
    """
    used = np.flatnonzero(units >= 0)
    member = np.full(int(units.max(initial=-1)) + 1, -1)
    member[units[used]] = used
    # Most columns vary, which a few cells show at a fraction of the cost.
    few = used[:: max(len(used) // 1000, 1)]
    few = np.append(few, member[units[few]])
    constant = {}
    for name, column in cells.loc[:, ~cells.columns.duplicated()].items():
        if _agree(column, few, units) and _agree(column, used, units):
            known, chosen = used[_codes(column, used) >= 0], member.copy()
            chosen[units[known]] = known
            values = pd.Series(column.array.take(chosen, allow_fill=True))
            if isinstance(values.dtype, pd.CategoricalDtype):
                values = pd.Series(as_labels(values))
            elif values.dtype == object:  # It may mix types, which Parquet cannot hold.
                values = pd.Series(as_labels(values)).astype("string")
            constant[str(name)] = values
    return pd.DataFrame(constant, index=pd.RangeIndex(len(member)))


def _codes(column: pd.Series, rows: IntArray) -> IntArray:
    return as_labels(pd.Series(column.array.take(rows)), MISSING).codes


def _agree(column: pd.Series, rows: IntArray, units: IntArray) -> bool:
    try:
        codes = _codes(column, rows)
    except TypeError:  # Lists and the like are no covariates.
        return False
    owners, codes = units[rows[codes >= 0]], codes[codes >= 0]
    of_unit = np.zeros(owners.max(initial=0) + 1, codes.dtype)
    of_unit[owners] = codes
    return np.array_equal(of_unit[owners], codes)
