"""Weighted least squares of one trait on covariates, and then on one variant at a time."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from varqtl import interrupts
from varqtl.arrays import BoolArray, FloatArray
from varqtl.stats.regression.covariance import INDEPENDENT, DonorCovariance, Whitening
from varqtl.stats.regression.damping import dampers
from varqtl.stats.regression.effects import Effects
from varqtl.stats.regression.interval import Interval
from varqtl.stats.regression.least_squares import COLLINEAR, orthonormal_basis, project_out
from varqtl.stats.regression.tails import Tests, tail_correlations

# A bias is ignored if it could move no variant's t statistic by more than this.
_HARMLESS_BIAS = 0.25
# Of a variant's product with a modifier, the variant itself must leave this share.
LEFT_BY_VARIANT = COLLINEAR**0.5
LARGEST_R2 = 1 - float(np.finfo(float).eps)


@dataclass(frozen=True)
class Regressors:
    """Whitened dosages, free of the covariates and scaled to unit length, (variants, donors)."""

    units: FloatArray
    lengths: FloatArray
    testable: BoolArray
    dosages: FloatArray  # as they were given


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
    # If set, a variant is tested as dosage × this, with its own effect among the covariates.
    modifier: FloatArray | None = None

    @property
    def dof(self) -> int:
        """The degrees of freedom that are left once a variant joins the model."""
        return self.basis.shape[0] - self.basis.shape[1] - 1 - (self.modifier is not None)

    @property
    def damps_last(self) -> bool:
        """Whether the factors only shorten each regressor: guard and permutations ignore them."""
        return self.whitening.dampers is not None and self.modifier is None

    @property
    def undamped(self) -> "NullModel":
        return replace(self, whitening=self.whitening.undamped) if self.damps_last else self

    @property
    def mixes(self) -> bool:
        """Whether the `undamped` whitening does more than weight each donor."""
        return self.whitening.mixes or (self.whitening.dampers is not None and not self.damps_last)

    def regressors(self, dosages: FloatArray) -> Regressors:
        """Prepare centred dosages (variants, donors). Collinear ones become rows of zeros."""
        own = self._freed(dosages)
        if self.modifier is None:
            return own
        products = self._freed(dosages * self.modifier)
        shares = np.vecdot(products.units, own.units)
        left = products.units - shares[:, None] * own.units
        units, lengths, testable = _scaled(left, shares**2, LEFT_BY_VARIANT)
        return Regressors(units, lengths * products.lengths, testable, dosages)

    def _freed(self, dosages: FloatArray) -> Regressors:
        rows = self.whitening(dosages)
        explained = rows @ self.basis
        rows -= explained @ self.basis.T
        return Regressors(*_scaled(rows, np.vecdot(explained, explained), COLLINEAR), dosages)

    @property
    def tailed(self) -> bool:
        """Whether its far tail is corrected. The guard has that job, and a bulk file is plain."""
        return not (self.guarded or self.unweighted)

    def tail_correlations(self, dosages: FloatArray, correlations: FloatArray) -> FloatArray:
        """Return the r² that is left of some variants' signed correlations in the far tail."""
        rows, given = np.arange(len(dosages)), np.array([[self.whitening.roots], [self.residuals]])
        tests = Tests(np.ones(given[0].shape, bool), given[0], given[1], np.array([self.dof]))
        calls = (dosages - dosages.min(axis=1, keepdims=True)).astype(np.float32, "C")
        return tail_correlations(tests, 0 * rows, calls, rows, correlations)


def _scaled(
    rows: FloatArray, removed: FloatArray, least: float
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Scale rows that have lost some squares, and must have kept the share `least` of them."""
    left = np.vecdot(rows, rows)
    testable = left > least * (left + removed)
    lengths = np.where(testable, np.sqrt(left), np.inf)
    rows *= 1 / lengths[:, None]
    return rows, lengths, testable


def clipping_limit(n_donors: ArrayLike) -> FloatArray:
    """Return the number of standard deviations at which residuals are clipped.

    Clipping takes more from donors with few molecules, whose values are more skewed. Many donors
    would detect that as an effect of any mean QTL, so the limit widens with their number.
    """
    return 3 * np.maximum(1, np.divide(n_donors, 300) ** 0.25)


def clip(residuals: FloatArray, basis: FloatArray, n: ArrayLike) -> FloatArray:
    """Pull in the extreme residuals of `n` donors, and free the result of the covariates again."""
    variances = np.vecdot(residuals, residuals) / n - (residuals.sum(axis=-1) / n) ** 2
    limits = (clipping_limit(n) * np.sqrt(variances))[..., None]
    return project_out(np.minimum(np.maximum(residuals, -limits), limits), basis)


def fit_nulls(
    values: FloatArray,
    covariates: FloatArray,
    sampling_variances: FloatArray | None = None,
    *,
    covariance: DonorCovariance = INDEPENDENT,
    slopes: FloatArray | None = None,
    biases: FloatArray | None = None,
    foreign: FloatArray | None = None,
    n_leaks: int = 0,
    clipped: bool = False,
    guarded: bool = False,
) -> list[NullModel | None]:
    """Regress traits (genes, donors) on covariates; None for one of which nothing is left.

    A gene's model is of the donors in which its value is finite. The `covariates` (donors, k)
    include the intercept, and may have a leading axis of genes.
    `slopes` says how far each donor's value moves per unit of the quantity that effects are in.
    `biases` become one more covariate, if they differ enough between donors to matter.
    `foreign` holds the rows of an `Interval` (rows, genes, donors), before they are whitened.
    The last `n_leaks` of them are leaks.
    """
    interrupts.check()
    used, k = np.isfinite(values), covariates.shape[-1]
    counts, n_foreign = used.sum(axis=1), 0 if foreign is None else len(foreign)
    rows = np.zeros((len(values), k + 2 + n_foreign, values.shape[1]))
    rows[:, :k] = covariates.mT
    for row, given in enumerate([values, biases, *([] if foreign is None else foreign)], k):
        if given is not None:
            np.copyto(rows[:, row], given, where=used)
    centred, has_curves = rows[:, k], np.asarray(rows[:, k + 3 :].any(axis=(1, 2)))
    first = np.take_along_axis(values, used.argmax(axis=1, keepdims=True), axis=1)
    varies = ((centred != first) & used).any(axis=1)
    centred -= centred.sum(axis=1, keepdims=True) / counts[:, None] * used

    roots, whitenings = covariance.whitenings(centred, sampling_variances, rows[:, :k].mT, used)
    rows *= roots[:, None]
    _mix(rows, used, whitenings)
    before, basis = np.vecdot(centred, centred), orthonormal_basis(rows[:, :k].mT)
    free = rows[:, k:] - rows[:, k:] @ basis @ basis.mT
    lengths = np.sqrt(np.vecdot(free[:, 1], free[:, 1]))
    if (biased := lengths > _HARMLESS_BIAS).any():
        bias = (free[:, 1] / np.where(biased, lengths, np.inf)[:, None])[:, None]
        free -= np.vecdot(free, bias)[..., None] * bias
        basis = np.concatenate([basis.mT, bias], axis=1).mT
    if covariance.factors is not None:
        factors = np.multiply(covariance.factors.T, roots[:, None], order="C")
        _mix(factors, used, whitenings)
        damping = dampers(factors, free[:, 0], basis, counts)
        free -= free @ damping.mT @ damping
        whitenings = [
            replace(whitening, dampers=own if donors.all() else own.compress(donors, axis=1))
            for whitening, own, donors in zip(whitenings, damping, used, strict=True)
        ]
    residuals: FloatArray = free[:, 0]
    kept = np.asarray(basis.any(axis=1))
    varies &= np.vecdot(residuals, residuals) > COLLINEAR**2 * before
    if clipped:
        residuals = clip(residuals, basis, counts)
    scales = np.ones(len(values))
    if slopes is not None:
        scales = np.vecdot(np.where(used, slopes, 0) * roots, roots) / np.vecdot(roots, roots)

    def null_model(gene: int) -> NullModel:
        donors = slice(None) if counts[gene] == used.shape[1] else used[gene]
        return NullModel(
            whitenings[gene],
            basis[gene].T.compress(kept[gene], axis=0)[:, donors].T,
            residuals[gene, donors],
            guarded,
            float(scales[gene]),
            Interval.of(free[gene, 2:][:, donors], n_leaks) if has_curves[gene] else None,
            sampling_variances is None,
        )

    return [null_model(gene) if varies[gene] else None for gene in range(len(values))]


def _mix(rows: FloatArray, used: BoolArray, whitenings: list[Whitening]) -> None:
    """Finish the whitening of each gene's weighted rows (genes, any, donors), in place."""
    for own, donors, whitening in zip(rows, used, whitenings, strict=True):
        if whitening.mixes:
            own[:, donors] = whitening.mixed(own.compress(donors, axis=1))


def estimate_effects(null: NullModel, regressors: Regressors) -> Effects:
    """Test some variants. `scores.py` does so for a scan.

    With residuals e and a regressor x of unit length, the guard divides r² by n Σx²e² / e'e, if
    that is above 1. It stops a few extreme donors from making a hit at a rare variant.
    """
    units, residuals, interval = regressors.units, null.residuals, null.interval
    scores: FloatArray = units @ residuals
    squared, guard = float(residuals @ residuals), np.ones(len(units))
    if null.guarded:
        own = null.undamped.regressors(regressors.dosages).units if null.damps_last else units
        overlaps = np.einsum("vi,vi,i->v", own, own, residuals**2)
        guard = np.maximum(len(residuals) * overlaps / squared, 1)
    span = interval.span(units, squared, null.dof) if interval else np.zeros((2, len(units)))
    plain, r2 = (
        np.minimum(each**2 / (guard * squared), LARGEST_R2)
        for each in (scores, scores - np.clip(scores, *span))
    )
    if null.tailed:
        r2 = null.tail_correlations(regressors.dosages, np.copysign(np.sqrt(r2), scores))
    unit = 1 / null.scale / regressors.lengths
    se = unit * np.sqrt(guard * (1 - plain) * (squared / null.dof))
    return Effects(scores * unit, se, span[0] * unit, span[1] * unit, r2, null.dof)
