"""Decide, group by group, which donors are scanned and with which covariates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.options import ScanOptions
from varqtl.readers.covariates import Covariates, of_group
from varqtl.readers.files import examples
from varqtl.stats.regression.covariates import MIN_DOF, MIN_DONORS, room
from varqtl.stats.regression.least_squares import covariate_basis


@dataclass(frozen=True)
class Cohort:
    """The donors of one group that have cells, genotypes and covariates."""

    group: str
    status: str | None  # why the group is not scanned
    donors: list[str]
    units: IntArray  # rows of the table of units
    covariates: FloatArray
    dropped: dict[str, str]  # the reason for each other donor
    enough: BoolArray  # who has the cells for more than a mean


def choose_cohorts(
    source: str,
    units: pd.DataFrame,
    genotyped: set[str],
    covariates: Sequence[Covariates],
    options: ScanOptions,
    every_donor: bool,
) -> list[Cohort]:
    """Return each group's cohort, or stop if no group is left to scan."""
    units = units.assign(counted=units["usable"] | every_donor)
    by_group, pcs = units.reset_index(drop=True).groupby("group", sort=False), options.pcs or 0
    wanted = _chosen_groups(list(units["group"].unique()), list(options.group), source)
    nobody = np.empty(0, int)
    cohorts = [
        _cohort(str(group), rows, genotyped, of_group(covariates, str(group)), pcs)
        if group in wanted
        else Cohort(str(group), "not_selected", [], nobody, np.empty((0, 0)), {}, nobody > 0)
        for group, rows in by_group
    ]
    if any(cohort.status is None for cohort in cohorts):
        return cohorts
    names = " and ".join(dict.fromkeys(each.name for each in covariates)) or "--pcs"
    largest = max(cohorts, key=lambda cohort: (len(cohort.donors), len(cohort.dropped)))
    if largest.status == "too_many_covariates":
        raise InputError(
            f"{names}: {largest.covariates.shape[1] + pcs} covariates and components are more than "
            f"{len(largest.donors)} donors can bear; the most is "
            f"{len(largest.donors) - MIN_DOF - 2}. Use fewer, and check that no column of numbers "
            "or ids was read as categories."
        )
    lacking = [why for why in largest.dropped.values() if "covariate" in why]
    if lacking and len(largest.donors) + len(lacking) >= MIN_DONORS:
        raise InputError(
            f"{names}: only {len(largest.donors)} donors have genotypes and every covariate, and a "
            f"scan needs {MIN_DONORS} ({lacking[0]}, for one). Fill the gaps, or leave the "
            "covariate out."
        )
    lost = ", ".join(f"{why}: {n:,}" for why, n in Counter(largest.dropped.values()).items())
    raise InputError(
        f"{source}: no group has the {MIN_DONORS} donors that a scan needs. The largest, "
        f"{largest.group}, has {len(largest.donors)}{lost and f' (left out for {lost})'}. Check "
        "--by, --group and --min-cells."
    )


def _chosen_groups(groups: list[str], pieces: list[str], source: str) -> list[str]:
    """Return the groups that --group names, given what lies between its commas."""
    known, chosen = {tuple(map(str.strip, group.split(","))): group for group in groups}, []
    while pieces:
        fitting = [name for name in known if tuple(pieces[: len(name)]) == name]
        if not fitting:
            raise InputError(
                f"{source}: --group {pieces[0]} is not one of its groups, which are "
                f"{examples(groups, 30)}. Name some of those."
            )
        chosen.append(known[name := max(fitting, key=len)])
        pieces = pieces[len(name) :]
    return chosen or groups


def _cohort(
    group: str, units: pd.DataFrame, genotyped: set[str], covariates: Sequence[Covariates], pcs: int
) -> Cohort:
    dropped = {}
    for donor, counted in zip(units["donor"], units["counted"], strict=True):
        if not counted:
            dropped[donor] = "too few cells"
        elif donor not in genotyped:
            dropped[donor] = "no genotypes"
    for donor, reason in gaps_in(covariates, units["donor"]).items():
        dropped.setdefault(donor, reason)
    kept = units[~units["donor"].isin(dropped)]
    donors = list(kept["donor"])
    matrix = np.hstack(
        [np.empty((len(donors), 0)), *(expand(c.table.loc[donors]) for c in covariates)]
    )
    status = None
    if len(donors) < MIN_DONORS:
        status = "too_few_donors"
    elif room(covariate_basis(matrix)) < pcs:
        status = "too_many_covariates"
    enough = kept["usable"].to_numpy(bool)
    return Cohort(group, status, donors, kept.index.to_numpy(), matrix, dropped, enough)


def gaps_in(covariates: Sequence[Covariates], donors: pd.Series) -> dict[str, str]:
    """Return the reason for each donor that lacks a covariate."""
    dropped: dict[str, str] = {}
    for each in covariates:
        gaps = each.table.reindex(donors.unique()).isna()
        for donor, row in gaps[gaps.any(axis=1)].iterrows():
            reason = "no covariates" if row.all() else f"no value of covariate {row.idxmax()}"
            dropped.setdefault(str(donor), reason)
    return dropped


def expand(table: pd.DataFrame) -> FloatArray:
    """Return covariates as numbers, with an indicator for each category but the first."""
    columns = [
        pd.get_dummies(values.astype(object), drop_first=True)
        if isinstance(values.dtype, pd.CategoricalDtype)
        else values.to_frame()
        for _, values in table.items()
    ]
    return np.hstack([np.empty((len(table), 0)), *(each.to_numpy(float) for each in columns)])
