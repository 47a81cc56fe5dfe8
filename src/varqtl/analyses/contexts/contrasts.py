"""Decide what is set against what in each group, and among which donors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import pandas as pd

from varqtl.analyses.contexts import spec as kinds
from varqtl.analyses.contexts.context import Contrast
from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.scan.cohorts import Cohort
from varqtl.stats.regression.covariates import MIN_DONORS
from varqtl.stats.traits.contexts.donors import MIN_DONORS_PER_SIDE


@dataclass(frozen=True)
class Definition:
    """A context as it was read."""

    name: str
    kind: str
    values: FloatArray  # numbers, or codes into `levels`; by cell or by unit; NaN for none
    levels: list[str]
    notes: list[str]
    families: IntArray | None = None  # by unit: which groups may be set against each other
    traits: list[str] = field(default_factory=list)
    reference: str | None = None  # if the user chose one
    stated: str | None = None  # "categorical" or "numeric", if the user said
    contrasts: list[Contrast] = field(default_factory=list)


def contrasts_of(
    context: Definition, units: pd.DataFrame, cohorts: Sequence[Cohort], min_cells: int
) -> list[Contrast]:
    """Return the contrasts of all groups, with the reason for each that cannot be tested."""
    starts = np.append(0, np.cumsum(units["n_cells"].to_numpy()))
    contrasts, first = [], 0
    for cohort in cohorts:
        if context.kind in kinds.NUMBERS:
            found = [_of_number(context, cohort, starts)]
        elif context.kind == kinds.GROUPS:
            found = list(_of_group(context, cohort, cohorts, units))
        else:
            found = list(_of_levels(context, cohort, starts, min_cells))
        for each in found:
            few = "too_few_donors" if each.donors < MIN_DONORS else None
            contrasts.append(replace(each, status=cohort.status or few or each.status, first=first))
            first += len(cohort.units) * (contrasts[-1].status is None)
    return contrasts


def _of_number(context: Definition, cohort: Cohort, starts: IntArray) -> Contrast:
    values = context.values
    if context.kind == kinds.CELL_NUMBER:
        low, high = (pick.reduceat(values, starts[:-1]) for pick in (np.fmin, np.fmax))
        members = (low < high)[cohort.units] & cohort.enough
        values = values[cells_of(cohort.units[cohort.enough], starts)]
    else:
        values = values[cohort.units]
        members = ~np.isnan(values)
    values = values[~np.isnan(values)]
    sd = float(values.std()) if len(values) and np.ptp(values) else None
    return Contrast(cohort.group, None, None, [], int(members.sum()) if sd else 0, None, sd)


def cells_of(units: IntArray, starts: IntArray) -> BoolArray:
    return np.repeat(np.isin(np.arange(len(starts) - 1), units), np.diff(starts))


def _against(context: Definition, code: int) -> tuple[str | None, list[int]] | None:
    """Return the reference of a level and the codes that it stands for; None for the reference."""
    reference = context.reference or (context.levels[0] if len(context.levels) == 2 else None)
    if reference is None:
        return None, [other for other in range(len(context.levels)) if other != code]
    return (
        None
        if reference == context.levels[code]
        else (reference, [context.levels.index(reference)])
    )


def _of_levels(
    context: Definition, cohort: Cohort, starts: IntArray, min_cells: int
) -> Iterator[Contrast]:
    codes = range(len(context.levels))
    if context.kind == kinds.CELL_CATEGORY:
        tallies = [
            np.add.reduceat(context.values == code, starts[:-1], dtype=int) for code in codes
        ]
        has = np.array(tallies)[:, cohort.units] >= min_cells
    else:
        has = context.values[cohort.units] == np.array(codes)[:, None]
    for code in codes:
        if (against := _against(context, code)) is None:
            continue
        own, rest, status = has[code], has[against[1]].any(axis=0), None
        donors = own & rest if context.kind == kinds.CELL_CATEGORY else own | rest
        if min(own.sum(), rest.sum()) < MIN_DONORS_PER_SIDE:
            status = "too_few_donors"
        level, chosen = context.levels[code], [code, *against[1]]
        yield Contrast(cohort.group, level, against[0], chosen, int(donors.sum()), status)


def _of_group(
    context: Definition, cohort: Cohort, cohorts: Sequence[Cohort], units: pd.DataFrame
) -> Iterator[Contrast]:
    """Here a contrast's codes are the numbers of groups."""
    assert context.families is not None
    firsts = np.flatnonzero(~units["group"].duplicated())
    codes, families = context.values[firsts].astype(int), context.families[firsts]
    number = [each.group for each in cohorts].index(cohort.group)
    if (against := _against(context, codes[number])) is None:
        return
    others = [
        index
        for index, each in enumerate(cohorts)
        if each.status is None
        and each.enough.sum() >= MIN_DONORS
        and families[index] == families[number]
        and codes[index] in against[1]
    ]
    own, *rest = (
        set(compress(c.donors, c.enough)) for c in (cohort, *(cohorts[i] for i in others))
    )
    shared = own & set().union(*rest)
    level = context.levels[codes[number]]
    yield Contrast(cohort.group, level, against[0], [number, *others], len(shared), None)
