"""Find what each group's tests allow for: covariates, factors of expression, and relatives."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.folder.atomic import Parts
from varqtl.scan.cohorts import Cohort
from varqtl.scan.trait_files import some_genes, tested_values, trait_blocks
from varqtl.stats.kinship.families import Families
from varqtl.stats.model import Design
from varqtl.stats.regression.components import Spectrum, principal_components
from varqtl.stats.regression.covariance import INDEPENDENT, DonorCovariance
from varqtl.stats.regression.covariates import MIN_DONORS, with_confounders
from varqtl.stats.regression.factors import DISTANCE, Folds, find_factors
from varqtl.stats.regression.least_squares import covariate_basis, project_out
from varqtl.stats.regression.prepared import Adjustment
from varqtl.stats.regression.related_donors import above_families, with_ancestry, with_families
from varqtl.stats.traits.kinds import BULK, KINDS, TRAITS, Trait


def folds_of(genes: pd.DataFrame, window: int) -> tuple[pd.Series, BoolArray]:
    """Return each gene's fold, and which genes are near each fold, in the order of the traits."""
    numbers = pd.to_numeric(genes["chromosome"], errors="coerce")
    places = genes.assign(number=numbers).groupby(["number", "chromosome"], dropna=False).ngroup()
    genes = genes.assign(place=places.where(genes["chromosome"].notna(), -1))
    genes = genes.sort_values(["partition", "row"])
    positions = genes["tss"].fillna(0).to_numpy(np.int64)
    folds = Folds.of(genes["place"].to_numpy(), positions, max(DISTANCE, 2 * window))
    return pd.Series(folds.of_genes, genes.index), folds.near


@dataclass(frozen=True)
class AllGenes:
    """The traits of all genes, and what they show of the donors."""

    files: Parts
    near: BoolArray
    pcs: int | None  # fixed components to take in place of the factors

    def adjustment(
        self,
        trait: Trait,
        units: IntArray,
        members: BoolArray,
        basis: FloatArray,
        covariance: DonorCovariance = INDEPENDENT,
    ) -> tuple[Adjustment, dict[str, int]]:
        """Complete the covariates' `basis` of the `members` among some `units` of the files.

        Also return the numbers of `pcs` and of `factors`.
        """
        chosen, families = units[members], covariance.families
        plain = among_all(basis, members)
        found, counts = Adjustment(plain, covariance, plain), {"pcs": 0, "factors": 0}
        if families:
            genes = among_all(some_genes(self.files, trait, chosen).T, members, np.nan).T
        if self.pcs:
            vectors = self._components(trait, chosen, self.pcs)
            wider = covariate_basis(np.hstack([basis, vectors]))
            found, counts["pcs"] = replace(found, basis=among_all(wider, members)), vectors.shape[1]
        elif self.pcs is None and not (trait is BULK and self._has_factors(chosen, basis)):
            blocks = trait_blocks(self.files, trait, chosen)
            counted = partial(_beyond, families, genes[trait.name], members) if families else None
            factors = find_factors(blocks, trait, basis, self.near, counted)
            if k := factors.by_fold.shape[2]:
                by_fold = np.array([among_all(each, members) for each in factors.by_fold])
                components = among_all(factors.components, members)
                found, counts["factors"] = replace(found, by_fold=by_fold, components=components), k
        if families:
            related = with_families(found.in_fold(0), families, genes, trait).covariance
            found = replace(found, covariance=replace(related, factors=None))
        return found, counts

    def _components(self, trait: Trait, units: IntArray, k: int) -> FloatArray:
        return principal_components(tested_values(self.files, trait, units), len(units), k)

    def _has_factors(self, units: IntArray, basis: FloatArray) -> bool:
        """Tell whether a bulk file's covariates hold components or PEER factors of their own."""
        if basis.shape[1] < 2:
            return False
        left = project_out(self._components(BULK, units, 1).T, basis)
        return bool(2 * (left**2).sum() * (len(basis) - 1) < len(basis) - basis.shape[1])


def _beyond(families: Families, values: FloatArray, members: BoolArray, found: Spectrum) -> int:
    vectors = among_all(found.components(found.above_noise), members)
    return above_families(families, values, vectors, found.strengths[: found.above_noise])


def among_all(rows: np.ndarray, members: BoolArray, fill: float = 0) -> np.ndarray:
    """Give the members' rows their places among all the group's scanned donors."""
    whole = np.full((len(members), *rows.shape[1:]), fill, rows.dtype)
    whole[members] = rows
    return whole


def adjust(
    cohort: Cohort,
    design: Design | None,
    first_unit: int,
    genes: AllGenes,
    ancestry: FloatArray,
    families: Families | None,
) -> tuple[dict[str, Adjustment], dict[str, Any]]:
    """Return the adjustment of each of a group's traits, and a record of it."""
    own, reserved = cohort.units - first_unit, genes.pcs or 0
    aliased = {name: each[own] for name, each in design.donor_covariates.items()} if design else {}
    adjustments: dict[str, Adjustment] = {}
    facts: dict[str, Any] = {
        "pcs": {},
        "factors": {},
        "with_enough_cells": int(cohort.enough.sum()),
    }
    only_here: set[str] = set()
    for trait in (KINDS[name] for name in (TRAITS if design else [BULK.name])):
        members = cohort.enough | (not trait.of_spread)
        covariance = DonorCovariance(families=families)
        if members.sum() < MIN_DONORS:
            adjustments[trait.name] = Adjustment(np.empty((len(own), 0)), covariance)
            facts["pcs"][trait.name] = facts["factors"][trait.name] = 0
            continue
        confounders = {name: each[members] for name, each in aliased.items()}
        basis = covariate_basis(cohort.covariates[members])
        basis, taken, left = with_confounders(basis, confounders, reserved)
        n_covariates = basis.shape[1] - 1
        basis, n_ancestry = with_ancestry(basis, ancestry[members], reserved)
        if design and trait.shares_errors:
            n_cells = np.diff(design.offsets)[own].astype(float)
            batches = DonorCovariance.of_batches(design.shared_errors()[own], n_cells)
            covariance = replace(batches, families=families)
        adjustments[trait.name], counts = genes.adjustment(
            trait, cohort.units, members, basis, covariance
        )
        for name, count in counts.items():
            facts[name][trait.name] = count
        if trait.of_spread:
            only_here.update(set(left) - set(facts["confounders_left_out"]))
        else:
            facts |= {"confounders_as_covariates": taken, "confounders_left_out": left}
            facts |= {"covariates": n_covariates, "ancestry": n_ancestry}
    return adjustments, facts | {"confounders_left_out_of_spread": sorted(only_here)}
