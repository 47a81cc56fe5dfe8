"""Decide, group by group, which donors are scanned and with which covariates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from varqtl.arrays import FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.folder.atomic import Parts
from varqtl.options import ScanOptions
from varqtl.readers.covariates import Covariates, of_group
from varqtl.readers.files import examples
from varqtl.scan.trait_files import read_components, some_genes
from varqtl.stats.kinship.families import Families
from varqtl.stats.model import Design
from varqtl.stats.regression.components import Components
from varqtl.stats.regression.covariance import INDEPENDENT, DonorCovariance
from varqtl.stats.regression.covariates import (
    MIN_DOF,
    MIN_DONORS,
    room,
    with_components,
    with_confounders,
)
from varqtl.stats.regression.least_squares import covariate_basis
from varqtl.stats.regression.prepared import Adjustment
from varqtl.stats.regression.related_donors import above_families, with_ancestry, with_families
from varqtl.stats.traits.kinds import KINDS


@dataclass(frozen=True)
class Cohort:
    """The donors of one group that have cells, genotypes and covariates."""

    group: str
    status: str | None  # why the group is not scanned
    donors: list[str]
    units: IntArray  # rows of the table of units
    covariates: FloatArray
    dropped: dict[str, str]  # the reason for each other donor


def choose_cohorts(
    source: str,
    units: pd.DataFrame,
    genotyped: set[str],
    covariates: Sequence[Covariates],
    options: ScanOptions,
) -> list[Cohort]:
    """Return each group's cohort, or stop if no group is left to scan."""
    by_group, pcs = units.reset_index(drop=True).groupby("group", sort=False), options.pcs or 0
    wanted = _chosen_groups(list(units["group"].unique()), list(options.group), source)
    cohorts = [
        _cohort(str(group), rows, genotyped, of_group(covariates, str(group)), pcs)
        if group in wanted
        else Cohort(str(group), "not_selected", [], np.empty(0, int), np.empty((0, 0)), {})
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
    for donor, usable in zip(units["donor"], units["usable"], strict=True):
        if not usable:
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
    return Cohort(group, status, donors, kept.index.to_numpy(), matrix, dropped)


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


def adjust(
    cohort: Cohort,
    index: int,
    design: Design | None,
    first_unit: int,
    traits: Sequence[str],
    files: Parts,
    pcs: int | None,
    ancestry: FloatArray,
    families: Families | None,
) -> tuple[dict[str, Adjustment], dict[str, Any]]:
    """Return each trait's adjustment for the group numbered `index`, and a record of it."""
    own = cohort.units - first_unit
    aliased = {name: each[own] for name, each in design.donor_covariates.items()} if design else {}
    basis, taken, left = with_confounders(covariate_basis(cohort.covariates), aliased, pcs or 0)
    n_covariates = basis.shape[1] - 1
    basis, n_ancestry = with_ancestry(basis, ancestry, pcs or 0)
    adjustments, counts = {}, {}
    for trait in traits:
        found = Components(basis[:, :0], 0, np.empty(0))
        if design or pcs:  # A bulk file has components only if they are asked for.
            found = read_components(files.path, index, trait, cohort.units)
        k = found.above_noise
        if families:
            genes = some_genes(files, trait, cohort.units)
            k = above_families(families, genes[trait], found.vectors[:, :k], found.strengths[:k])
        wider, counts[trait] = with_components(basis, found.vectors, k, pcs)
        covariance = INDEPENDENT
        if design and KINDS[trait].shares_errors:
            n_cells = np.diff(design.offsets)[own].astype(float)
            covariance = DonorCovariance.of_batches(design.shared_errors()[own], n_cells)
        adjustments[trait] = Adjustment(wider, covariance, basis)
        if families:
            adjustments[trait] = with_families(adjustments[trait], families, genes, KINDS[trait])
    facts = {"confounders_as_covariates": taken, "confounders_left_out": left, "pcs": counts}
    return adjustments, facts | {"covariates": n_covariates, "ancestry": n_ancestry}
