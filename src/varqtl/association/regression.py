"""Weighted least squares of one trait on covariates, and then on one variant at a time."""

from dataclasses import dataclass

import numpy as np

from varqtl import interrupts
from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.association.covariance import INDEPENDENT, DonorCovariance, Whitening
from varqtl.association.interval import Interval
from varqtl.association.least_squares import COLLINEAR, orthonormal_basis, project_out
from varqtl.jit import kernel, larger

# A bias is ignored if it could move no variant's t statistic by more than this.
_HARMLESS_BIAS = 0.25
# Up to this many are removed from a variant while it is in the cache. More go by matrix products.
_FEW_COVARIATES = 12
_LARGEST_R2 = 1 - float(np.finfo(float).eps)


@dataclass(frozen=True)
class Regressors:
    """Whitened dosages, free of the covariates and scaled to unit length, (variants, donors)."""

    units: FloatArray
    lengths: FloatArray
    testable: BoolArray
    # The factor of each donor, if the units are only the dosages times these, less the covariates.
    roots: FloatArray | None = None

    def select(self, rows: IntArray) -> "Regressors":
        return Regressors(self.units[rows], self.lengths[rows], self.testable[rows], self.roots)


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
        basis, lengths = np.ascontiguousarray(self.basis.T), np.zeros(len(dosages))
        mixes = self.whitening.shrinkage.size or self.whitening.relatives
        roots = None if mixes else self.whitening.roots
        if roots is not None and len(basis) <= _FEW_COVARIATES:
            units = np.empty(dosages.shape)
            _to_units(np.ascontiguousarray(dosages, float), roots, basis, units, lengths)
        else:
            units = np.ascontiguousarray(self.whitening(dosages))
            explained = units @ self.basis
            units -= explained @ basis
            lengths = np.vecdot(explained, explained)
            _to_units(units, np.ones(len(self.residuals)), basis[:0], units, lengths)
        return Regressors(units, lengths, lengths < np.inf, roots)


@kernel
def _to_units(
    dosages: FloatArray, roots: FloatArray, basis: FloatArray, rows: FloatArray, lengths: FloatArray
) -> None:
    """Weight dosages, free them of a basis, and scale them. `lengths` arrive as squares removed."""
    for row in range(len(rows)):
        removed, left = lengths[row], 0.0
        for i in range(rows.shape[1]):
            rows[row, i] = dosages[row, i] * roots[i]
        for covariate in range(len(basis)):
            product = 0.0
            for i in range(rows.shape[1]):
                product += rows[row, i] * basis[covariate, i]
            for i in range(rows.shape[1]):
                rows[row, i] -= product * basis[covariate, i]
            removed += product * product
        for i in range(rows.shape[1]):
            left += rows[row, i] * rows[row, i]
        length = np.sqrt(left) if left > COLLINEAR * (left + removed) else np.inf
        lengths[row] = length
        for i in range(rows.shape[1]):
            rows[row, i] *= 1 / length


def clipping_limit(n_donors: int) -> float:
    """Return the number of standard deviations at which residuals are clipped.

    Clipping takes more from donors with few molecules, whose values are more skewed. Many donors
    would detect that as an effect of any mean QTL, so the limit widens with their number.
    """
    return 3 * max(1.0, float(n_donors / 300) ** 0.25)


def clip(residuals: FloatArray, basis: FloatArray) -> FloatArray:
    """Pull in the extreme residuals, and free the result of the covariates again."""
    n = len(residuals)
    limit = clipping_limit(n) * np.sqrt(residuals @ residuals / n - (residuals.sum() / n) ** 2)
    return project_out(np.minimum(np.maximum(residuals, -limit), limit), basis)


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
    interrupts.check()
    if (values == values[0]).all():
        return None
    centred = values - values.sum() / len(values)
    whitening = covariance.whitening(centred, sampling_variances, covariates)
    basis = orthonormal_basis(whitening(covariates.T).T)
    if biases is not None:
        left = project_out(whitening(biases), basis)
        if (length := np.sqrt(left @ left)) > _HARMLESS_BIAS:
            basis = np.vstack([basis.T, left / length]).T
    whitened = whitening(centred)
    residuals = project_out(whitened, basis)
    if residuals @ residuals <= COLLINEAR**2 * (whitened @ whitened):
        return None
    if clipped:
        residuals = clip(residuals, basis)
    roots = whitening.roots
    scale = 1.0 if slopes is None else float(slopes * roots @ roots / (roots @ roots))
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
    squared = float(null.residuals @ null.residuals)
    scores, guard = np.empty((2, len(regressors.units)))
    _score(
        regressors.units,
        null.residuals,
        len(null.residuals) / squared * null.guarded,
        scores,
        guard,
    )
    if null.interval is not None:
        scores[:] = null.interval.move(scores, null.interval.rows @ regressors.units.T, null.dof)
    r2 = np.minimum(scores**2 / (guard * squared), _LARGEST_R2)
    unit = 1 / null.scale / regressors.lengths
    return Effects(
        scores * unit, unit * np.sqrt(guard * (1 - r2) * (squared / null.dof)), r2, guard
    )


@kernel
def _score(
    units: FloatArray, residuals: FloatArray, scale: float, scores: FloatArray, guard: FloatArray
) -> None:
    for variant in range(len(units)):
        score = overlap = 0.0
        for i in range(len(residuals)):
            term = units[variant, i] * residuals[i]
            score += term
            overlap += term * term
        scores[variant], guard[variant] = score, larger(scale * overlap, 1.0)
