"""One gene's trait, regressed on the covariates and ready for variants, or declined."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varqtl.arrays import BoolArray, FloatArray
from varqtl.stats.distance_prior import FIXED_PRIOR, DistancePrior
from varqtl.stats.regression.covariance import INDEPENDENT, DonorCovariance
from varqtl.stats.regression.covariates import MIN_DOF, MIN_DONORS
from varqtl.stats.regression.large_effects import is_large, rescaling
from varqtl.stats.regression.least_squares import covariate_basis
from varqtl.stats.regression.null_model import NullModel, estimate_effects, fit_nulls
from varqtl.stats.traits.kinds import MEAN, Trait
from varqtl.stats.traits.leakage import leak_rows
from varqtl.stats.traits.records import Records, enough_molecules, field, foreign_rows, levelled


@dataclass(frozen=True)
class Adjustment:
    """What a group's tests of one trait allow for, one row per donor."""

    basis: FloatArray  # of the intercept and the covariates
    covariance: DonorCovariance = INDEPENDENT
    without_components: FloatArray | None = None  # `basis`, but for the trait's own components
    by_fold: FloatArray | None = None  # (folds, donors, k) the factors of expression
    components: FloatArray | None = None  # (donors, few) of all genes, which can stand in for them
    prior: DistancePrior = FIXED_PRIOR
    priors: FloatArray | None = None  # (folds, 2) those that the study's eQTLs gave

    @property
    def is_empty(self) -> bool:
        """Whether too few donors have the cells for this trait."""
        return not self.basis.size

    @cached_property
    def fixed(self) -> FloatArray:
        """A basis for whatever cannot take the factors as random effects."""
        if self.components is None:
            return self.basis
        return covariate_basis(np.hstack([self.basis, self.components]))

    def prior_of(self, fold: int) -> DistancePrior:
        return self.prior if self.priors is None else DistancePrior(*self.priors[fold].tolist())

    def in_fold(self, fold: int) -> "Adjustment":
        """Return the adjustment of one fold's genes, with their factors in its covariance."""
        own = self if self.priors is None else dataclasses.replace(self, prior=self.prior_of(fold))
        if self.by_fold is None or not self.by_fold.size:
            return own
        factors = np.array(self.by_fold[fold], float)
        covariance = dataclasses.replace(self.covariance, factors=factors)
        return dataclasses.replace(own, covariance=covariance, by_fold=None)

    def given(self, dosages: FloatArray) -> "Adjustment":
        """Return the adjustment with some variants (variants, donors) as further covariates."""
        centred = dosages.T - dosages.mean(axis=1, dtype=float)
        prior = FIXED_PRIOR if len(dosages) else self.prior  # It was learned from first signals.
        return dataclasses.replace(self, basis=np.column_stack([self.basis, centred]), prior=prior)


@dataclass(frozen=True)
class PreparedTrait:
    """A trait's null model, the donors that have it, and their values."""

    null: NullModel
    used: BoolArray
    values: FloatArray
    # The records and covariates of all donors, if large effects are to be refitted.
    flattened: tuple[Records, FloatArray] | None = None
    prior: DistancePrior = FIXED_PRIOR

    @property
    def sd(self) -> float:
        centred = self.values - self.values.sum() / len(self.values)
        return float(centred @ centred / (len(centred) - 1)) ** 0.5 / self.null.scale

    def factors(self, dosage: FloatArray, beta: float, se: float) -> tuple[float, float]:
        """Return what multiplies each `beta` and `se` of a window, given its lead variant's."""
        if self.flattened is None or not is_large(beta, se):
            return 1.0, 1.0
        (records, covariates), used = self.flattened, self.used
        predicted = self.null.whitening.predicted(self.null.residuals)
        return rescaling(records[used], np.hstack([covariates[used], predicted]), dosage[used], se)

    def as_tested(self, dosage: FloatArray) -> FloatArray:
        """Return the values that a variant's test sees, in the units of its `beta`.

        They are free of covariates and factors, and clipped. Their weighted slope is beta.
        """
        null, centred = self.null, dosage[self.used] - dosage[self.used].mean(dtype=float)
        regressors = null.regressors(centred[None])
        (unit,), effects = regressors.units, estimate_effects(null, regressors)
        left = null.whitening.undo(null.residuals - unit * (unit @ null.residuals))
        values = left / null.scale + effects.beta[0] * centred
        values *= self.factors(dosage, effects.beta[0], effects.plain_se[0])[0]
        level = np.average(self.values / null.scale - values, weights=null.whitening.roots**2)
        return values + level


def prepare_trait(records: Records, trait: Trait, adjustment: Adjustment) -> PreparedTrait | str:
    """Fit the null model of one gene's records (donors,), or return the status that declines it."""
    return prepare_traits(records[None], trait, adjustment)[0]


def prepare_traits(
    records: Records, trait: Trait, adjustment: Adjustment
) -> list[PreparedTrait | str]:
    """Do as `prepare_trait` does for several genes (genes, donors), in far less time."""
    declined = {
        gene: "too_few_molecules" if records["molecules"][gene].any() else "not_expressed"
        for gene in np.flatnonzero(~enough_molecules(records, trait)).tolist()
    }
    return regress_traits(records, trait, adjustment, declined)


def regress_traits(
    records: Records,
    trait: Trait,
    adjustment: Adjustment,
    declined: dict[int, str] | None = None,
    given: Sequence[FloatArray] = (),
) -> list[PreparedTrait | str]:
    """Fit the genes that are not `declined` already, however few their molecules.

    `given` may hold further covariates (any, donors) for each gene.
    """
    if adjustment.is_empty:
        return ["too_few_donors"] * len(records)
    used = np.isfinite(records[trait.name])
    # A gene that is expressed well enough has a value in half of the smallest group.
    scarce = np.flatnonzero(used.sum(axis=1) < MIN_DONORS // 2).tolist()
    found: dict[int, PreparedTrait | str] = dict.fromkeys(scarce, "too_few_donors")
    found |= declined or {}
    if not (genes := [gene for gene in range(len(records)) if gene not in found]):
        return [found[gene] for gene in range(len(records))]
    own = records.take(genes, axis=0) if found else records
    values, noise, slopes = levelled(own, trait)
    foreign, leaks = foreign_rows(own, trait), leak_rows(own, trait)
    if leaks:
        foreign = np.array([*([own[MEAN.name]] if foreign is None else foreign), *leaks])
    nulls = fit_nulls(
        values,
        _with_own(adjustment.basis, [given[gene] for gene in genes]) if given else adjustment.basis,
        noise,
        covariance=adjustment.covariance,
        slopes=slopes,
        biases=field(own, f"{trait.name}_bias"),
        foreign=foreign,
        n_leaks=len(leaks),
        clipped=noise is not None and trait.clipped,
        guarded=noise is not None and trait.guarded,
    )
    flattens = trait.flattens and slopes is not None and not given
    for gene, null, its_values in zip(genes, nulls, own[trait.name].astype(float), strict=True):
        if null is None or null.dof < MIN_DOF:
            found[gene] = "constant_trait" if null is None else "too_few_donors"
        else:
            flattened = (records[gene], adjustment.basis) if flattens else None
            tested = used[gene], its_values[used[gene]]
            found[gene] = PreparedTrait(null, *tested, flattened, adjustment.prior)
    return [found[gene] for gene in range(len(records))]


def _with_own(basis: FloatArray, given: list[FloatArray]) -> FloatArray:
    """Return each gene's covariates (genes, donors, k). Those that it lacks are 0."""
    n, k = basis.shape
    rows = np.zeros((len(given), k + max(map(len, given)), n))
    rows[:, :k] = basis.T
    for own, more in zip(rows, given, strict=True):
        own[k : k + len(more)] = more
    rows[:, k:] -= rows[:, k:].mean(axis=2, keepdims=True)
    return rows.mT
