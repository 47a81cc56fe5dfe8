"""Return a large effect on the mean to the ln scale.

The tested value ln(r + c) flattens where r falls toward c. One slope undoes that for a small
effect, but a large one puts the genotypes on different parts of the curve. So a clear, large
lead is fitted again. With X the covariates and its dosage, and w the weights, θ solves

    X' w (ln(r + c) − g(Xθ)) = 0

where g(η) is the expectation of ln(r + c) for a gamma-Poisson count of ln mean η. Half a molecule
is added for each coefficient, which keeps them finite. The ratio of the two estimates multiplies
`beta` and `se` of all the gene's variants, and no p-value changes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from varqtl.arrays import FloatArray
from varqtl.stats.regression.least_squares import (
    between_donor_variance,
    orthonormal_basis,
    project_out,
)
from varqtl.stats.traits.flattening import MAX_TAU2, expectation
from varqtl.stats.traits.kinds import MEAN
from varqtl.stats.traits.records import Records, levelled

# One slope serves a smaller effect, and one with a smaller t is mostly noise.
_LEAST_EFFECT = 0.3
_LEAST_T = 3.0
# An se that is too small by this factor still covers 92.5% of the time.
_TOLERATED = 1.1
_MAX_ROUNDS = 30
_MAX_STEP = 2.0


def is_large(beta: float, se: float) -> bool:
    return abs(beta) > max(_LEAST_EFFECT, _LEAST_T * se)


def covering_se(of_test: ArrayLike, of_estimate: ArrayLike) -> FloatArray:
    """Return the se that keeps beta / se the test's t, unless the estimate is clearly less sure.

    Where one side has few molecules, a difference is far more certain than its size.
    """
    return np.where(np.divide(of_estimate, of_test) > _TOLERATED, of_estimate, of_test)


class Curve(NamedTuple):
    """How ln(r + c) follows a donor's true mean, if r is a gamma-Poisson count times a step."""

    offset: float  # c
    steps: FloatArray  # what one molecule adds to each donor's r
    excess: FloatArray  # the part of r's relative variance that comes from unlike cells

    @classmethod
    def of(cls, records: Records) -> "Curve":
        values, slopes, totals, noise = (
            records[name].astype(float)
            for name in ("mean", "mean_slope", "molecules", "mean_noise")
        )
        # The definition of the slope, solved for r / T.
        steps = -np.exp(values) * np.expm1(-slopes / np.maximum(totals, 1))
        low = values.argmin()
        share = min(np.median((steps / noise)[totals > 0]), 1 - 1e-6)
        offset = np.exp(values[low]) - totals[low] * steps[low]
        return cls(offset, share * noise, (1 - share) * noise)

    def at(self, means: FloatArray, tau2: float) -> tuple[FloatArray, FloatArray]:
        """Return each donor's expected value, and its slope in ln mean."""
        return expectation(means, np.array(self.offset), self.steps, self.excess + tau2)


def rescaling(
    records: Records, covariates: FloatArray, dosage: FloatArray, se: float
) -> tuple[float, float]:
    """Return the factors for a gene's `beta` and `se`, given the `se` of its lead variant.

    Linked variants show the lead's effect in part, and are flattened in the same proportion.
    `records`, the `covariates` (with the intercept) and the lead's `dosage` have a row per donor.
    """
    values, noise = records["mean"].astype(float), records["mean_noise"].astype(float)
    roots = noise**-0.5
    tau2 = between_donor_variance(values, roots, orthonormal_basis(covariates * roots[:, None]))
    weights = 1 / (noise + tau2)
    roots = np.sqrt(weights)
    basis = orthonormal_basis(covariates * roots[:, None])
    own = project_out(dosage * roots, basis)
    design = np.column_stack([basis, own]) / roots[:, None]
    tested, _, slopes = levelled(records, MEAN)
    start = np.append(basis.T @ (values * roots), own @ (tested * roots) / (own @ own))
    effect, error = _match_expectation(Curve.of(records), values, weights, design, start)
    # A ratio to this function's own straight line carries over to a scan with other weights.
    factor = effect / start[-1] * np.average(np.asarray(slopes), weights=weights)
    if not 0 < factor < np.inf:
        return 1.0, 1.0
    return float(factor), float(covering_se(factor * se, error) / se)


def _match_expectation(
    curve: Curve, values: FloatArray, weights: FloatArray, design: FloatArray, point: FloatArray
) -> tuple[float, float]:
    """Find the ln means whose expected values regress on `design` as the observed values do.

    Return the last coefficient, and its standard error.
    """
    weighted, tau2 = design.T * weights, 0.0
    for _ in range(_MAX_ROUNDS):
        means = np.exp(design @ point)
        expected, slopes = curve.at(means, tau2)
        influence = np.linalg.solve((weighted * slopes) @ design, weighted) * slopes
        leverage = np.einsum("ik,ki->i", design, influence)
        residuals, poisson = (values - expected) / slopes, curve.steps / means
        # Half a molecule for each coefficient (Firth 1993) keeps a silent genotype's mean finite.
        change = influence @ (residuals + leverage * poisson / 2)
        moves, sampling, before = design @ change, poisson + curve.excess, tau2
        trust = (sampling + tau2) ** -2
        surplus = trust @ ((residuals - moves) ** 2 - (1 - leverage) * sampling)
        tau2 = float(np.clip(surplus / (trust @ (1 - leverage)), 0, MAX_TAU2))
        furthest = np.abs(moves).max()
        point = point + change * _MAX_STEP / max(furthest, _MAX_STEP)
        if max(furthest, abs(tau2 - before)) < 0.01:
            break
    return point[-1], np.sqrt(influence[-1] ** 2 @ (sampling + tau2))
