"""Weighted least squares of one trait on covariates, and then on one variant at a time."""

from dataclasses import dataclass

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.association.covariance import INDEPENDENT, DonorCovariance, Whitening
from varqtl.association.interval import Interval
from varqtl.association.least_squares import COLLINEAR, orthonormal_basis, project_out

# A bias is ignored if it could move no variant's t statistic by more than this.
_HARMLESS_BIAS = 0.25


@dataclass(frozen=True)
class Regressors:
    """Whitened dosages, free of the covariates and scaled to unit length, (variants, donors)."""

    units: FloatArray
    lengths: FloatArray
    testable: BoolArray

    def select(self, rows: IntArray) -> "Regressors":
        return Regressors(self.units[rows], self.lengths[rows], self.testable[rows])


@dataclass(frozen=True)
class NullModel:
    """A trait regressed on the covariates alone: all that a test of any variant needs."""

    whitening: Whitening
    basis: FloatArray
    residuals: FloatArray
    guarded: bool
    # Divides `beta` and `se`, to return them to the trait's stated units.
    scale: float
    interval: Interval | None = None
    # Whether the values came without sampling variances, so that no weight tames a wild one.
    unweighted: bool = False

    @property
    def dof(self) -> int:
        """The degrees of freedom that are left once a variant joins the model."""
        return self.basis.shape[0] - self.basis.shape[1] - 1

    def regressors(self, dosages: FloatArray) -> Regressors:
        """Prepare centred dosages (variants, donors). Collinear ones become rows of zeros."""
        units = self.whitening(dosages)
        explained = units @ self.basis
        units -= explained @ self.basis.T
        left = np.vecdot(units, units)
        testable = left > COLLINEAR * (left + np.vecdot(explained, explained))
        lengths = np.sqrt(np.where(testable, left, np.inf))
        units *= 1 / lengths[:, None]
        return Regressors(units, lengths, testable)


def clipping_limit(n_donors: int) -> float:
    """Return the number of standard deviations at which residuals are clipped.

    Clipping takes more from donors with few molecules, whose values are more skewed. Many donors
    would detect that as an effect of any mean QTL, so the limit widens with their number.
    """
    return 3 * max(1.0, float(n_donors / 300) ** 0.25)


def clip(residuals: FloatArray, basis: FloatArray) -> FloatArray:
    """Pull in the extreme residuals, and free the result of the covariates again."""
    limit = clipping_limit(len(residuals)) * residuals.std()
    return project_out(residuals.clip(-limit, limit), basis)


def fit_null(
    values: FloatArray,
    covariates: FloatArray,
    sampling_variances: FloatArray | None = None,
    *,
    covariance: DonorCovariance = INDEPENDENT,
    slopes: FloatArray | None = None,
    biases: FloatArray | None = None,
    foreign: FloatArray | None = None,
    clipped: bool = False,
    guarded: bool = False,
) -> NullModel | None:
    """Regress a trait on covariates that include the intercept; None if nothing is left of it.

    `slopes` says how far each donor's value moves per unit of the quantity that effects are in.
    `biases` become one more covariate, if they differ enough between donors to matter.
    `foreign` holds the rows of an `Interval`, before they are whitened.
    """
    if np.ptp(values) == 0:
        return None
    centred = values - values.mean()
    whitening = covariance.whitening(centred, sampling_variances, covariates)
    basis = orthonormal_basis(whitening(covariates.T).T)
    if biases is not None:
        left = project_out(whitening(biases), basis)
        if (length := np.linalg.norm(left)) > _HARMLESS_BIAS:
            basis = np.column_stack([basis, left / length])
    whitened = whitening(centred)
    residuals = project_out(whitened, basis)
    if residuals @ residuals <= COLLINEAR**2 * (whitened @ whitened):
        return None
    if clipped:
        residuals = clip(residuals, basis)
    scale = 1.0 if slopes is None else float(np.average(slopes, weights=whitening.roots**2))
    interval = None if foreign is None else Interval.of(project_out(whitening(foreign), basis))
    return NullModel(
        whitening, basis, residuals, guarded, scale, interval, sampling_variances is None
    )


@dataclass(frozen=True)
class Effects:
    """Per variant: the effect, its standard error, and the squared correlation that is tested."""

    beta: FloatArray
    se: FloatArray
    r2: FloatArray
    guard: FloatArray  # at least 1; `r2` has been divided by it


def estimate_effects(null: NullModel, regressors: Regressors) -> Effects:
    """Test each variant against the null model (equation "Guarded correlation")."""
    length = np.linalg.norm(null.residuals)
    direction = null.residuals / length
    correlations = regressors.units @ direction
    if null.interval is not None:
        products = null.interval.rows @ regressors.units.T
        correlations = null.interval.move(correlations * length, products, null.dof) / length
    guard: FloatArray = np.ones(len(correlations))
    if null.guarded:
        overlap = np.square(regressors.units) @ direction**2
        guard = np.maximum(1, len(direction) * overlap)
    r2 = np.minimum(correlations**2 / guard, 1 - np.finfo(float).eps)
    unit = length / regressors.lengths / null.scale
    return Effects(correlations * unit, unit * np.sqrt(guard * (1 - r2) / null.dof), r2, guard)
