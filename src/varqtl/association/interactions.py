"""The null models of genotype × context: of a donor's response, or beside a property of donors."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from varqtl.arrays import FloatArray
from varqtl.association.covariates import MIN_DOF, room
from varqtl.association.interval import Interval, move_scores
from varqtl.association.least_squares import COLLINEAR, covariate_basis
from varqtl.association.prepared import Adjustment, PreparedTrait, regress_trait
from varqtl.association.regression import NullModel, Regressors
from varqtl.traits.kinds import Trait
from varqtl.traits.records import Records, enough_molecules


class _OpenInterval(Interval):
    """Soup flattens an eQTL in a level of low expression, however faintly the donors show that.

    For the mean, nothing is lost by allowing for it always: chance moves a score and its bound in
    opposite directions.
    """

    def move(self, scores: FloatArray, products: FloatArray, dof: float) -> FloatArray:
        return move_scores(scores, products[1:], np.array(np.inf))


@dataclass(frozen=True, kw_only=True)
class ModifiedNull(NullModel):
    """A variant is tested as dosage × `modifier`, with its own effect among the covariates."""

    modifier: FloatArray

    @property
    def dof(self) -> int:
        return super().dof - 1

    def regressors(self, dosages: FloatArray) -> Regressors:
        own, products = super().regressors(dosages), super().regressors(dosages * self.modifier)
        units = products.units
        units -= np.einsum("vi,vi->v", units, own.units)[:, None] * own.units
        left = np.einsum("vi,vi->v", units, units)
        testable = left > COLLINEAR**0.5
        lengths = np.sqrt(np.where(testable, left, np.inf))
        units /= lengths[:, None]
        return Regressors(units, products.lengths * lengths, testable)


def prepare_interaction(
    records: Records, trait: Trait, adjustment: Adjustment, modifier: FloatArray | None
) -> PreparedTrait | str:
    """Fit the null model of one gene's records in a context, or return the status that declines it.

    Donors that the context leaves out have no value. A property of donors comes as `modifier`.
    """
    counted = "molecules" in (records.dtype.names or ())
    if counted and not enough_molecules(records[~np.isnan(records["molecules"])], trait):
        return "too_few_molecules" if np.nansum(records["molecules"]) else "not_expressed"
    if counted and np.isnan(records[trait.name]).all():
        return "no_dispersion" if trait.of_spread else "too_few_molecules"
    prepared = regress_trait(records, trait, adjustment)
    if modifier is None or isinstance(prepared, str):
        return prepared
    fields = {
        each.name: getattr(prepared.null, each.name) for each in dataclasses.fields(NullModel)
    }
    fields["guarded"] = True
    if fields["interval"] and not trait.of_spread:
        fields["interval"] = _OpenInterval(fields["interval"].rows)
    null = ModifiedNull(**fields, modifier=modifier[prepared.used])
    return dataclasses.replace(prepared, null=null) if null.dof >= MIN_DOF else "too_few_donors"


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
