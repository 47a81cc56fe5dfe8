"""Weighted regression of a trait on a condition, for many genes at once, with donors as replicates.

A donor in both conditions gives the difference of its two units. Unless all donors do, each also
gives its average, which is independent of that difference. Both kinds of row get their own
variance between donors, and join one regression.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.regression.least_squares import (
    COLLINEAR,
    between_donor_variance,
    covariate_basis,
    freedom,
    orthonormal_basis,
    project_out,
)

# Weights that follow a few residuals closely make those residuals look too small.
_STEADYING = 2


@dataclass(frozen=True)
class Contrast:
    """The units of one condition and of the reference."""

    pairs: IntArray  # (2, donors): the reference's unit, and the condition's
    singles: IntArray
    design: FloatArray  # (units, k): intercept and covariates, and last the condition

    @classmethod
    def of(cls, donors: IntArray, treated: BoolArray, covariates: FloatArray) -> "Contrast":
        sides = np.flatnonzero(~treated), np.flatnonzero(treated)
        _, first, second = np.intersect1d(donors[sides[0]], donors[sides[1]], return_indices=True)
        pairs = np.array([sides[0][first], sides[1][second]])
        basis = covariate_basis(covariates) * np.sqrt(len(donors))
        singles = np.setdiff1d(np.arange(len(donors)), pairs)
        return cls(pairs, singles, np.column_stack([basis, treated]))

    @property
    def treated(self) -> BoolArray:
        return self.design[:, -1] == 1

    def problem(self) -> str | None:
        """Return why no gene can be tested, if that is so."""
        rows = self.design if len(self.singles) else np.diff(self.design[self.pairs], axis=0)[0]
        if not _condition(rows, np.ones((1, len(rows))))[1].any():
            return "confounded"
        ones = np.ones((1, len(self.design)))
        tested = np.isfinite(estimate_differences(self, ones, ones).beta[0])
        return None if tested else "too_many_covariates"


def contrast_given(
    donors: IntArray, treated: BoolArray, terms: Mapping[str, FloatArray]
) -> Contrast | tuple[str, str]:
    """Return the contrast with some named covariates, or else a status and the terms to blame."""

    def given(*columns: FloatArray) -> Contrast:
        return Contrast.of(donors, treated, np.hstack([np.empty((len(donors), 0)), *columns]))

    contrast = given(*terms.values())
    if not (status := contrast.problem()):
        return contrast
    alone = [name for name, columns in terms.items() if given(columns).problem() == status]
    if not alone and np.linalg.matrix_rank(contrast.design) == len(donors):
        status = "too_many_covariates"
    return status, alone[0] if alone else ", ".join(terms)


class Differences(NamedTuple):
    """Per gene, NaN where its units do not give an estimate and an error."""

    beta: FloatArray
    variance: FloatArray  # of beta, from the gene's own residuals
    dof: FloatArray  # of that variance
    noise: FloatArray  # the part of beta's variance that sampling explains
    coefficients: FloatArray  # (genes, units): beta is their product with the values


def _condition(design: FloatArray, roots: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the whitened design's basis, and what each whitened row adds to its last term."""
    whitened = design * roots[:, :, None]
    # The design's columns have unit scale, so the total weight tells what is only rounding.
    least = COLLINEAR * (roots**2).sum(axis=1, keepdims=True)
    basis = orthonormal_basis(whitened[:, :, :-1], np.sqrt(least))
    last = project_out(whitened[:, :, -1], basis)
    left = (last**2).sum(axis=1, keepdims=True)
    left[left <= least] = np.inf
    return np.dstack([basis, last / np.sqrt(left)]), last / left


def _ratio(top: FloatArray, bottom: FloatArray, otherwise: float = np.nan) -> FloatArray:
    shape = np.broadcast_shapes(top.shape, bottom.shape)
    return np.divide(top, bottom, out=np.full(shape, otherwise, float), where=bottom > 0)


def _extra_variance(values: FloatArray, design: FloatArray, noise: FloatArray) -> FloatArray:
    roots = noise**-0.5
    return between_donor_variance(values, roots, _condition(design, roots)[0], _STEADYING)[:, None]


class _Rows(NamedTuple):
    values: FloatArray  # (genes, rows)
    design: FloatArray  # (genes, rows, k)
    variances: FloatArray
    shares: FloatArray  # (genes, pairs): the part of a pair's average that the condition has


def _rows(contrast: Contrast, values: FloatArray, noise: FloatArray) -> _Rows:
    """Return the pairs' differences and then, if there are singles, all donors' averages."""
    (first, second), singles = contrast.pairs, contrast.singles
    design = np.broadcast_to(contrast.design, (len(values), *contrast.design.shape))
    steps, step_design = (each[:, second] - each[:, first] for each in (values, design))
    step_noise = noise[:, first] + noise[:, second]
    within = _extra_variance(steps, step_design, step_noise)
    if not len(singles):
        return _Rows(steps, step_design, step_noise + np.nan_to_num(within), np.empty(0))

    precisions = 1 / (noise + np.nan_to_num(within) / 2)
    total = precisions[:, first] + precisions[:, second]
    shares = _ratio(precisions[:, second], total, 0)
    averages = np.hstack([values[:, first] + shares * steps, values[:, singles]])
    average_design = np.hstack(
        [design[:, first] + shares[:, :, None] * step_design, design[:, singles]]
    )
    average_noise = _ratio(np.ones(1), np.hstack([total, precisions[:, singles]]), np.inf)
    between = _extra_variance(averages, average_design, average_noise)
    # A lone pair cannot show how much its units differ, and is taken to be like two donors.
    within = np.where(np.isnan(within), 2 * between, within)
    variances = np.hstack([step_noise + within, average_noise + between])
    return _Rows(
        np.hstack([steps, averages]),
        np.hstack([step_design, average_design]),
        np.where(np.isnan(variances), np.inf, variances),
        shares,
    )


def _by_unit(contrast: Contrast, by_row: FloatArray, shares: FloatArray) -> FloatArray:
    """Turn the coefficients of the rows into those of the units."""
    first, second = contrast.pairs
    steps, averages, singles = np.split(by_row, [len(first), 2 * len(first)], axis=1)
    result = np.zeros((len(by_row), len(contrast.design)))
    result[:, first], result[:, second] = -steps, steps
    if len(contrast.singles):
        result[:, first] += (1 - shares) * averages
        result[:, second] += shares * averages
        result[:, contrast.singles] = singles
    return result


def estimate_differences(contrast: Contrast, values: FloatArray, noise: FloatArray) -> Differences:
    """Estimate the condition's effect on values (genes, units) with sampling variances `noise`.

    Conditions that differ in mean or depth differ in noise, by more than the weights know. So the
    variance is the HC2 sandwich, with Bell and McCaffrey's degrees of freedom.
    """
    known = np.isfinite(values)
    rows = _rows(contrast, np.where(known, values, 0), np.where(known, noise, np.inf))
    roots = rows.variances**-0.5
    basis, by_row = _condition(rows.design, roots)
    whitened, free = rows.values * roots, freedom(roots, basis)
    parts = by_row**2
    weights = _ratio(parts, free, 0)
    # A row that is fitted exactly has no residual, and the others speak for it.
    seen = (weights * free).sum(axis=1)
    squares = (weights * project_out(whitened, basis) ** 2).sum(axis=1)
    overlap = basis.mT @ (weights[:, :, None] * basis)
    spread = (weights**2 * (2 * free - 1)).sum(axis=1) + (overlap**2).sum(axis=(1, 2))
    coefficients = _by_unit(contrast, by_row * roots, rows.shares)
    return Differences(
        np.where(seen > COLLINEAR * parts.sum(axis=1), (by_row * whitened).sum(1), np.nan),
        _ratio(squares * parts.sum(axis=1), seen),
        np.maximum(_ratio(seen**2, spread), 1),
        (coefficients**2 * np.where(known, noise, 0)).sum(axis=1),
        coefficients,
    )
