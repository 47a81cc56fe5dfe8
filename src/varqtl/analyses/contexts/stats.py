"""The null models of genotype × context: of a donor's response, or beside a property of donors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from varqtl.arrays import FloatArray
from varqtl.stats.regression.covariates import MIN_DOF, room
from varqtl.stats.regression.least_squares import covariate_basis
from varqtl.stats.regression.prepared import Adjustment, PreparedTrait, regress_traits
from varqtl.stats.traits.kinds import Trait
from varqtl.stats.traits.records import Records, enough_molecules


def prepare_interactions(
    records: Records,
    trait: Trait,
    adjustment: Adjustment,
    modifier: FloatArray | None,
    given: Sequence[FloatArray] = (),
) -> list[PreparedTrait | str]:
    """Return each gene's null model in a context, or the status that declines it.

    Donors that the context leaves out have no value. A property of donors comes as `modifier`.
    """
    declined = {}
    if "molecules" in (records.dtype.names or ()):
        for gene in np.flatnonzero(np.isnan(records[trait.name]).all(axis=1)).tolist():
            declined[gene] = "no_dispersion" if trait.of_spread else "too_few_molecules"
        for gene in np.flatnonzero(~enough_molecules(records, trait)).tolist():
            expressed = np.nansum(records["molecules"][gene])
            declined[gene] = "too_few_molecules" if expressed else "not_expressed"
    return [
        each if modifier is None or isinstance(each, str) else _modified(each, trait, modifier)
        for each in regress_traits(records, trait, adjustment, declined, given)
    ]


def _modified(prepared: PreparedTrait, trait: Trait, modifier: FloatArray) -> PreparedTrait | str:
    # Soup flattens an eQTL in a level of low expression, however faintly the donors show that. For
    # the mean, nothing is lost by allowing for it always: chance moves a score and its bound in
    # opposite directions.
    interval = prepared.null.interval
    interval = interval and replace(interval, is_open=not trait.of_spread)
    null = replace(prepared.null, guarded=True, interval=interval, modifier=modifier[prepared.used])
    return replace(prepared, null=null) if null.dof >= MIN_DOF else "too_few_donors"


def at_one_genotype(records: Records, lead: FloatArray, modifier: FloatArray) -> Records:
    """Rescale dispersion, whose local average holds a QTL if genotype follows the context."""
    used = np.isfinite(records["dispersion"])
    if not used.any():
        return records
    roots = records["dispersion_noise"][used].astype(float) ** -0.5
    terms = np.column_stack([roots, modifier[used] * roots, lead[used] * roots])
    effect = np.linalg.lstsq(terms, records["dispersion"][used] * roots)[0][-1]
    shift = np.linalg.lstsq(terms[:, :2], terms[:, 2])[0][-1]
    factors = np.exp(np.clip(effect * shift * (modifier - modifier[used].mean()), -1, 1))
    records = records.copy()
    records["dispersion"] *= factors
    records["dispersion_noise"] *= factors**2
    return records


def with_products(
    basis: FloatArray, modifier: FloatArray, choices: list[FloatArray]
) -> tuple[FloatArray, int]:
    """Add covariates × context, for the first of `choices` that fits; also return how many.

    A covariate that follows genotype, and acts by context, would otherwise pass for the variant.
    """
    for covariates in choices:
        wider = covariate_basis(np.hstack([basis, covariates * modifier[:, None]]))
        added = wider.shape[1] - basis.shape[1]
        if 4 * added <= len(basis) and room(wider) >= added:
            return wider, added
    return basis, 0
