"""Choose what each contrast's tests are adjusted for."""

from functools import partial
from typing import Any

import numpy as np

from varqtl.arrays import BoolArray, FloatArray
from varqtl.association.components import principal_components
from varqtl.association.covariates import room, with_components
from varqtl.association.interactions import with_products
from varqtl.association.least_squares import covariate_basis
from varqtl.pipeline.execution.executors import Executor
from varqtl.pipeline.scan.inputs import ScanInputs
from varqtl.pipeline.scan.trait_files import tested_values
from varqtl.results.atomic import Parts, atomic
from varqtl.results.contexts import Context, Contrast
from varqtl.results.steps import contexts as kinds
from varqtl.traits.contexts.donors import DonorContext


def write_covariates(context: Context, inputs: ScanInputs, executor: Executor) -> None:
    """Write the covariates of the contrasts that still lack them."""
    given = {cohort.group: cohort.covariates for cohort in inputs.cohorts}
    missing = [
        (index, given[context.contrasts[index].group])
        for index in context.tested
        if not context.covariates_file(index).exists()
    ]
    task = partial(_write, context, inputs.options.pcs)
    executor.run(task, missing, f"Finding the covariates for {context.plan['name']}")


def _write(context: Context, pcs: int | None, task: tuple[int, FloatArray]) -> None:
    index, given = task
    if context.plan["kind"] in kinds.OF_DONORS:
        members, arrays, facts = _of_donors(context, context.contrasts[index], given)
    else:
        members, arrays, facts = _of_responses(context, index, pcs)
    for name, values in arrays.items():
        facts[name] = np.zeros((len(members), *values.shape[1:]))
        facts[name][members] = values
    with atomic(context.covariates_file(index)) as temporary, temporary.open("wb") as file:
        np.savez(file, **facts)


Covariates = tuple[BoolArray, dict[str, FloatArray], dict[str, Any]]


def _of_donors(context: Context, contrast: Contrast, given: FloatArray) -> Covariates:
    """Take the scan's covariates and components, the context, and its products with covariates."""
    group = context.scan.group(contrast.group)
    donors = DonorContext.of(context.values[group.units], contrast.codes, contrast.sd)
    arrays, facts = {"modifier": donors.modifier}, {}
    choices = [each[donors.members] for each in (group.covariates, given)]
    for trait in context.plan["traits"]:
        basis = np.hstack([group.adjustments[trait].basis[donors.members], donors.effects])
        arrays[trait], facts[f"{trait}.products"] = with_products(
            covariate_basis(basis), donors.modifier, choices
        )
    return donors.members, arrays, facts


def _of_responses(context: Context, index: int, pcs: int | None) -> Covariates:
    """Take the scan's covariates, where each donor lies in the context, and new components.

    A variant may move a donor's cells along the context, and responses can differ along it.
    """
    contrast, columns = context.contrasts[index], context.columns(index)
    places = _places(context, contrast)
    members = ~np.isnan(places) & ~np.isnan(context.partition(0)["molecules"][0, columns])
    base = context.scan.group(contrast.group).covariates
    basis = covariate_basis(np.column_stack([base, places])[members])
    parts, chosen = Parts(context.path / "traits"), columns.start + np.flatnonzero(members)
    arrays, facts, most = {}, {}, max(room(basis), 0) // 2
    for trait in context.plan["traits"]:
        blocks = tested_values(parts, context.scan.store.n_partitions, trait, chosen)
        found = principal_components(blocks if most and pcs != 0 else (), len(basis))
        arrays[trait], facts[f"{trait}.pcs"] = with_components(
            basis, found.vectors, found.above_noise, pcs and min(pcs, most)
        )
    return members, arrays, facts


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
