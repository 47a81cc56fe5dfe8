"""Choose what each contrast's tests are adjusted for."""

from functools import partial
from typing import Any

import numpy as np

from varqtl.analyses.contexts import spec as kinds
from varqtl.analyses.contexts.context import Context, Contrast
from varqtl.analyses.contexts.stats import with_products
from varqtl.arrays import FloatArray
from varqtl.folder.atomic import Parts, write_arrays
from varqtl.folder.executors import Executor
from varqtl.scan.adjustments import AllGenes, among_all, folds_of
from varqtl.scan.inputs import Donors
from varqtl.stats.regression.covariance import DonorCovariance
from varqtl.stats.regression.covariates import room
from varqtl.stats.regression.least_squares import covariate_basis
from varqtl.stats.traits.contexts.donors import DonorContext
from varqtl.stats.traits.kinds import DISPERSION, KINDS, MEAN


def write_covariates(context: Context, donors: Donors, pcs: int | None, executor: Executor) -> None:
    given = {cohort.group: cohort.covariates for cohort in donors.cohorts}
    executor.complete(
        partial(_write, context, pcs),
        [(index, given[context.contrasts[index].group]) for index in context.tested],
        lambda task: context.covariates_file(task[0]),
        f"Finding the covariates for {context.plan['name']}",
    )


def _write(context: Context, pcs: int | None, task: tuple[int, FloatArray]) -> None:
    index, given = task
    if context.plan["kind"] in kinds.OF_DONORS:
        arrays = _of_donors(context, context.contrasts[index], given)
    else:
        arrays = _of_responses(context, index, pcs)
    write_arrays(arrays, context.covariates_file(index))


def _of_donors(context: Context, contrast: Contrast, given: FloatArray) -> dict[str, Any]:
    """Take the scan's covariates and components, the context, and its products with covariates."""
    group = context.scan.group(contrast.group)
    donors = DonorContext.of(context.values[group.units], contrast.codes, contrast.sd)
    arrays: dict[str, Any] = {"modifier": among_all(donors.modifier, donors.members)}
    for trait in context.plan["traits"]:
        choices = [each[donors.members] for each in (group.covariates_of(trait), given)]
        basis = np.hstack([group.adjustments[trait].basis[donors.members], donors.effects])
        basis, arrays[f"{trait}.products"] = with_products(
            covariate_basis(basis), donors.modifier, choices
        )
        arrays[trait] = among_all(basis, donors.members)
    return arrays


def _of_responses(context: Context, index: int, pcs: int | None) -> dict[str, Any]:
    """Take the scan's covariates, where each donor lies in the context, and new factors.

    A variant may move a donor's cells along the context, and responses can differ along it.
    """
    contrast, columns = context.contrasts[index], context.columns(index)
    places, scan = _places(context, contrast), context.scan
    group, units = scan.group(contrast.group), np.arange(columns.start, columns.stop)
    members = ~np.isnan(places) & ~np.isnan(context.partition(0)["molecules"][0, columns])
    members &= scan.store.units["usable"].to_numpy()[group.units]
    related = DonorCovariance(families=group.adjustments[MEAN.name].covariance.families)
    basis = covariate_basis(
        np.column_stack([group.covariates_of(DISPERSION.name), places])[members]
    )
    near, most = folds_of(scan.genes, scan.plan["window"])[1], max(room(basis), 0) // 2
    genes = AllGenes(Parts(context.path / "traits"), near, pcs and min(pcs, most))
    arrays: dict[str, Any] = {}
    for trait in context.plan["traits"]:
        found, counts = genes.adjustment(KINDS[trait], units, members, basis, related)
        arrays |= {trait: found.basis, f"{trait}_factors": found.by_fold}
        arrays |= {f"{trait}_prior": found.covariance.prior}
        arrays |= {f"{trait}.{name}": count for name, count in counts.items()}
    return {name: each for name, each in arrays.items() if each is not None}


def _places(context: Context, contrast: Contrast) -> FloatArray:
    """Return each scanned donor's average of a number, or its share of cells in the level."""
    scan = context.scan
    group, n_cells = scan.group(contrast.group), scan.store.units["n_cells"].to_numpy()
    if context.plan["kind"] == kinds.GROUPS:
        totals = np.zeros(len(scan.genotypes.samples))
        for each in (scan.groups[number] for number in contrast.codes):
            totals[each.columns] += n_cells[each.units]
        return n_cells[group.units] / totals[group.columns]
    cells = scan.store.group(group.name)
    values = context.values[cells.cells]
    known = np.isin(values, contrast.codes) if contrast.codes else ~np.isnan(values)
    values = values == contrast.codes[0] if contrast.codes else np.nan_to_num(values)
    sums, counts = (np.add.reduceat(v, cells.offsets[:-1], dtype=float) for v in (values, known))
    return (sums / np.where(counts > 0, counts, np.nan))[group.units - cells.units.start]
