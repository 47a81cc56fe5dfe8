"""One gene's trait, regressed on the covariates and ready for variants, or declined."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varqtl.arrays import BoolArray, FloatArray
from varqtl.association.covariance import INDEPENDENT, DonorCovariance
from varqtl.association.covariates import MIN_DOF, MIN_DONORS
from varqtl.association.large_effects import is_large, rescaling
from varqtl.association.regression import NullModel, estimate_effects, fit_null
from varqtl.traits.kinds import Trait
from varqtl.traits.records import Records, enough_molecules, field, foreign_rows


@dataclass(frozen=True)
class Adjustment:
    """What a group's tests of one trait allow for, one row per donor."""

    basis: FloatArray  # of the intercept and the covariates
    covariance: DonorCovariance = INDEPENDENT
    without_components: FloatArray | None = None  # `basis`, but for the trait's own components

    @cached_property
    def by_column(self) -> FloatArray:
        """The basis, laid out so that weighting its donors is fast."""
        return np.asfortranarray(self.basis)

    def given(self, dosages: FloatArray) -> "Adjustment":
        """Return the adjustment with some variants (variants, donors) as further covariates."""
        centred = dosages.T - dosages.mean(axis=1, dtype=float)
        return dataclasses.replace(self, basis=np.column_stack([self.basis, centred]))


@dataclass(frozen=True)
class PreparedTrait:
    """A trait's null model, the donors that have it, and their values."""

    null: NullModel
    used: BoolArray
    values: FloatArray
    # The records and covariates of those donors, if large effects are to be refitted.
    flattened: tuple[Records, FloatArray] | None = None

    @property
    def sd(self) -> float:
        centred = self.values - self.values.sum() / len(self.values)
        return float(centred @ centred / (len(centred) - 1)) ** 0.5 / self.null.scale

    def factors(self, dosage: FloatArray, beta: float, se: float) -> tuple[float, float]:
        """Return what multiplies each `beta` and `se` of a window, given its lead variant's."""
        if self.flattened is None or not is_large(beta, se):
            return 1.0, 1.0
        return rescaling(*self.flattened, dosage[self.used], se)

    def as_tested(self, dosage: FloatArray) -> FloatArray:
        """Return the values that a variant's test sees, in the units of its `beta`.

        They are free of the covariates and clipped, and their weighted slope on `dosage` is beta.
        """
        null, centred = self.null, dosage[self.used] - dosage[self.used].mean(dtype=float)
        regressors = null.regressors(centred[None])
        (unit,), effects = regressors.units, estimate_effects(null, regressors)
        left = null.whitening.undo(null.residuals - unit * (unit @ null.residuals))
        values = left / null.scale + effects.beta[0] * centred
        values *= self.factors(dosage, effects.beta[0], effects.se[0])[0]
        level = np.average(self.values / null.scale - values, weights=null.whitening.roots**2)
        return values + level


def prepare_trait(records: Records, trait: Trait, adjustment: Adjustment) -> PreparedTrait | str:
    """Fit the null model of one gene's records (donors,), or return the status that declines it."""
    if not enough_molecules(records, trait):
        return "too_few_molecules" if records["molecules"].any() else "not_expressed"
    return regress_trait(records, trait, adjustment)


def regress_trait(records: Records, trait: Trait, adjustment: Adjustment) -> PreparedTrait | str:
    """Do as `prepare_trait` does, however few the molecules."""
    used = np.isfinite(records[trait.name])
    # A gene that is expressed well enough has a value in half of the smallest group.
    if (n_used := np.count_nonzero(used)) < MIN_DONORS // 2:
        return "too_few_donors"
    covariates = adjustment.by_column
    if n_used < len(used):
        records, covariates = records.compress(used), covariates.T.compress(used, axis=1).T
    values, noise = records[trait.name].astype(np.float64), field(records, f"{trait.name}_noise")
    slopes = field(records, f"{trait.name}_slope")
    null = fit_null(
        values,
        covariates,
        noise,
        covariance=adjustment.covariance.among(used),
        slopes=slopes,
        biases=field(records, f"{trait.name}_bias"),
        foreign=foreign_rows(records, trait),
        clipped=noise is not None and trait.clipped,
        guarded=noise is not None and trait.guarded,
    )
    if null is None:
        return "constant_trait"
    if null.dof < MIN_DOF:
        return "too_few_donors"
    flattened = (records, covariates) if trait.flattens and slopes is not None else None
    return PreparedTrait(null, used, values, flattened)
