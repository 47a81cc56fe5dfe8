"""Weighted regression of a trait on a condition, for many genes at once, with donors as replicates.

A donor in both conditions gives the difference of its two units. Unless all donors do, each also
gives its average, which is independent of that difference. Both kinds of row get their own
variance between donors, and join one regression. Where pools go with the condition, the error
comes from the differences between pools.

A condition with fewer molecules is noisier than the weights know. So the variance of `beta` is the
HC2 sandwich, with Bell and McCaffrey's degrees of freedom. Where pools are the replicates, that
variance is mixed with the mean square between pools, so that an effect of pools counts as much as
it does in `beta`. With equal pools of unpaired donors this is the t test of the pools' averages.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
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
# Pools that move the estimate this much more than they move the residuals cannot be judged by them.
_MOST_HIDDEN = 20


@dataclass(frozen=True)
class Contrast:
    """The units of one condition and of the reference."""

    pairs: IntArray  # (2, donors): the reference's unit, and the condition's
    singles: IntArray
    design: FloatArray  # (units, k): intercept and covariates, and last the condition
    pools: FloatArray | None = None  # (units, pools): where their cells are, if that matters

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

    def in_pools(self, pools: FloatArray) -> "Contrast | None":
        """Return the contrast with these as its replicates, or None if they are too few."""
        pooled, ones = replace(self, pools=pools), np.ones((1, len(pools)))
        rows = _rows(pooled, ones, ones)
        roots = rows.variances**-0.5
        seen = _between_pools(rows, roots, *_condition(rows.design, roots))
        return pooled if seen.on_estimate[0] <= _MOST_HIDDEN * seen.on_square[0] else None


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
    pools: FloatArray  # (genes, rows, pools)


def _rows(contrast: Contrast, values: FloatArray, noise: FloatArray) -> _Rows:
    """Return the pairs' differences and then, if there are singles, all donors' averages."""
    (first, second), singles = contrast.pairs, contrast.singles
    k, pools = contrast.design.shape[1], [] if contrast.pools is None else [contrast.pools]
    columns = np.hstack([contrast.design, *pools])
    design = np.broadcast_to(columns, (len(values), *columns.shape))
    steps, step_design = (each[:, second] - each[:, first] for each in (values, design))
    step_noise = noise[:, first] + noise[:, second]
    within = _extra_variance(steps, step_design[..., :k], step_noise)
    if not len(singles):
        variances = step_noise + np.nan_to_num(within)
        return _Rows(steps, step_design[..., :k], variances, np.empty(0), step_design[..., k:])

    precisions = 1 / (noise + np.nan_to_num(within) / 2)
    total = precisions[:, first] + precisions[:, second]
    shares = _ratio(precisions[:, second], total, 0)
    averages = np.hstack([values[:, first] + shares * steps, values[:, singles]])
    average_design = np.hstack(
        [design[:, first] + shares[:, :, None] * step_design, design[:, singles]]
    )
    average_noise = _ratio(np.ones(1), np.hstack([total, precisions[:, singles]]), np.inf)
    between = _extra_variance(averages, average_design[..., :k], average_noise)
    # A lone pair cannot show how much its units differ, and is taken to be like two donors.
    within = np.where(np.isnan(within), 2 * between, within)
    variances = np.hstack([step_noise + within, average_noise + between])
    design = np.hstack([step_design, average_design])
    return _Rows(
        np.hstack([steps, averages]),
        design[..., :k],
        np.where(np.isnan(variances), np.inf, variances),
        shares,
        design[..., k:],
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


class _BetweenPools(NamedTuple):
    """The pools' mean square, in whitened rows, and what a unit of variance between pools adds."""

    square: FloatArray
    dof: FloatArray
    on_square: FloatArray
    on_estimate: FloatArray  # to its variance, over what that of a row adds
    on_residuals: FloatArray  # (genes, rows): to their squares


def _between_pools(
    rows: _Rows, roots: FloatArray, basis: FloatArray, by_row: FloatArray
) -> _BetweenPools:
    pools = rows.pools * roots[:, :, None]
    left = pools - basis @ (basis.mT @ pools)
    seen = _ratio(left, np.linalg.norm(pools, axis=1)[:, None], 0)
    size = (seen**2).sum(axis=(1, 2))
    size[size < COLLINEAR] = 0
    spread = seen.mT @ left
    total = (spread**2).sum(axis=(1, 2))
    return _BetweenPools(
        _ratio((((rows.values * roots)[:, None] @ seen) ** 2).sum(axis=(1, 2)), size),
        _ratio(total**2, ((spread @ spread.mT) ** 2).sum(axis=(1, 2))),
        _ratio(total, size),
        _ratio(((by_row[:, None] @ pools) ** 2).sum(axis=(1, 2)), (by_row**2).sum(axis=1)),
        (left**2).sum(axis=2),
    )


def _with_pools(
    pools: _BetweenPools, square: FloatArray, dof: FloatArray, on_square: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the mean square that the estimate's error goes by, and its degrees of freedom.

    It mixes that of the pools with the rows' `square`, so that the pools' effect counts as much
    as it does in the estimate. Equal pools of one condition each give the pools' own.
    """
    gap = np.maximum(pools.on_square - on_square, COLLINEAR * pools.on_square)
    weight = np.maximum((pools.on_estimate - on_square) / gap, 0)
    mixed = weight * pools.square + (1 - weight) * square
    # Beyond the pools' own, neither the variance between pools nor that within may be negative.
    most = pools.square * np.maximum(pools.on_estimate / pools.on_square, 1)
    mixed = np.where(weight > 1, np.clip(mixed, pools.square, most), mixed)
    part = np.where(weight > 1, 1, _ratio(weight * pools.square, mixed, 1))
    return mixed, 1 / (part**2 / pools.dof + (1 - part) ** 2 / dof)


def _known_rows(contrast: Contrast, values: FloatArray, noise: FloatArray) -> _Rows:
    known = np.isfinite(values)
    return _rows(contrast, np.where(known, values, 0), np.where(known, noise, np.inf))


def less_covariates(contrast: Contrast, values: FloatArray, noise: FloatArray) -> FloatArray:
    """Return one gene's values (units,) as they would be at the average of the covariates."""
    rows = _known_rows(contrast, values[None], noise[None])
    roots = rows.variances[0] ** -0.5
    effects = np.linalg.lstsq(rows.design[0] * roots[:, None], rows.values[0] * roots, 1e-8)[0]
    return values - (contrast.design - contrast.design.mean(axis=0))[:, :-1] @ effects[:-1]


def estimate_differences(contrast: Contrast, values: FloatArray, noise: FloatArray) -> Differences:
    """Estimate the condition's effect on values (genes, units) with sampling variances `noise`.

    Conditions that differ in mean or depth differ in noise, by more than the weights know. So the
    variance is the HC2 sandwich, with Bell and McCaffrey's degrees of freedom.
    """
    known, rows = np.isfinite(values), _known_rows(contrast, values, noise)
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
    square, dof = _ratio(squares, seen), _ratio(seen**2, spread)
    if contrast.pools is not None:
        pools = _between_pools(rows, roots, basis, by_row)
        on_square = _ratio((weights * pools.on_residuals).sum(axis=1), seen)
        square, dof = _with_pools(pools, square, dof, on_square)
    variance = square * parts.sum(axis=1)
    ok = (seen > COLLINEAR * parts.sum(axis=1)) & np.isfinite(variance)
    return Differences(
        np.where(ok, (by_row * whitened).sum(axis=1), np.nan),
        variance,
        np.maximum(dof, 1),
        (coefficients**2 * np.where(known, noise, 0)).sum(axis=1),
        coefficients,
    )
