"""Test every gene's trait between a condition and the reference."""

from typing import NamedTuple

import numpy as np
from scipy import special

from varqtl.analyses.compare.foreign import leaked_differences, unequal_shares
from varqtl.analyses.compare.moderation import moderate
from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.regression.contrasts import Contrast, estimate_differences
from varqtl.stats.regression.effects import modest_se
from varqtl.stats.regression.interval import opened, span_of
from varqtl.stats.regression.large_effects import covering_se
from varqtl.stats.regression.pvalues import SMALLEST
from varqtl.stats.traits.kinds import DISPERSION, MEAN, VARIANCE, Trait
from varqtl.stats.traits.records import (
    MIN_EXPRESSING_DONORS,
    Records,
    enough_molecules,
    foreign_rows,
)

MIN_DONORS_PER_CONDITION = 2
MIN_TOTAL_MOLECULES = 10
_ENTRIES_PER_BLOCK = 2_000_000
# Counts tie, and residuals of exactly 0 would pass for a gene without noise.
_LEAST_VARIANCE = 1e-3
_LARGE_EFFECT = 0.5


class Tests(NamedTuple):
    """Per gene; NaN where its units are too few."""

    beta: FloatArray
    se: FloatArray
    beta_low: FloatArray
    beta_high: FloatArray
    pvalue: FloatArray
    n: IntArray  # the donors used


class Estimates(NamedTuple):
    """The plain differences, with moderated errors."""

    beta: FloatArray
    se: FloatArray
    dof: FloatArray
    coefficients: FloatArray  # (genes, units): beta is their product with the values


def compare_genes(
    contrast: Contrast,
    records: Records,
    trait: Trait,
    n_cells: IntArray,
    shared_errors: FloatArray,
    foreign_parts: FloatArray | None = None,
    leaks: FloatArray | None = None,
) -> tuple[np.ndarray, IntArray, Tests]:
    """Return each gene's status, and the genes that could be tested with their tests.

    `shared_errors` is the L of `DonorCovariance`, for the units of `records` (genes, units).
    With `foreign_parts`, the conditions may differ in their shares of foreign RNA. With `leaks`,
    a difference in mean may be that of other groups.
    """
    treated, known = contrast.treated, np.isfinite(records[trait.name])
    status = np.where(records["molecules"].any(axis=1), "too_few_molecules", "not_expressed")
    deep = _deep_enough(records, treated, trait)
    status[deep] = "too_few_donors"
    fewest = np.minimum(known[:, treated].sum(axis=1), known[:, ~treated].sum(axis=1))
    genes = np.flatnonzero(deep & (fewest >= MIN_DONORS_PER_CONDITION))
    records, known = records[genes], known[genes]
    values, noise, features, scales = _inputs(records, trait, n_cells)
    plain = _moderated(contrast, values, noise, features, scales, shared_errors)

    # The lowest and highest difference that foreign RNA could give.
    null = np.zeros((2, len(genes)))
    if (foreign := foreign_rows(records, trait)) is not None:
        means = _moderated(contrast, *_inputs(records, MEAN, n_cells), shared_errors)
        t2 = np.nan_to_num((means.beta / means.se) ** 2)
        null += span_of(opened((foreign[1:] * plain.coefficients).sum(axis=2), t2))
    if leaks is not None and trait == MEAN:
        null += span_of(leaked_differences(leaks[genes], plain.se))
    if foreign_parts is not None:
        rest = plain.beta - np.clip(plain.beta, *null)
        level = np.maximum(_level(values, noise), 0)
        null += span_of(unequal_shares(trait, foreign_parts[genes], level, rest, plain.se))
    t = np.abs(plain.beta - np.clip(plain.beta, *null)) / plain.se
    pvalues = np.maximum(2 * special.stdtr(plain.dof, -t), SMALLEST)

    beta, se = plain.beta, plain.se
    if trait.flattens:
        values, noise = (records[name].astype(float) for name in ("size", "size_noise"))
        sizes = _moderated(contrast, values, noise, features, scales, shared_errors)
        beta, se = _with_large_effects(plain, sizes)
    reach = special.stdtrit(plain.dof, 0.975) * se
    ends = beta - null[1] - reach, beta - null[0] + reach
    paired = (np.any if len(contrast.singles) else np.all)(known[:, contrast.pairs], axis=1)
    n = paired.sum(axis=1) + known[:, contrast.singles].sum(axis=1)
    status[genes[np.isfinite(pvalues)]] = "tested"
    return status, genes, Tests(beta, modest_se(beta, se, t), *ends, pvalues, n)


def mean_sizes(contrast: Contrast, means: Records) -> Estimates:
    """Return the differences in ln mean, on a scale that holds for those of any size."""
    values, noise, molecules = (means[n].astype(float) for n in ("size", "size_noise", "molecules"))
    depth, unshared = np.log(molecules.sum(axis=1, keepdims=True)), np.zeros((values.shape[1], 0))
    return _moderated(contrast, values, noise, depth, np.zeros(len(values)), unshared)


def _with_large_effects(tests: Estimates, sizes: Estimates) -> tuple[FloatArray, FloatArray]:
    """Return `beta` and `se` of `tests`, with their large effects taken from `sizes`."""
    large = (np.abs(tests.beta) > _LARGE_EFFECT) & (tests.beta * sizes.beta > 0)
    beta, se = tests.beta.copy(), tests.se.copy()
    se[large] = covering_se(se[large] * sizes.beta[large] / beta[large], sizes.se[large])
    beta[large] = sizes.beta[large]
    return beta, se


def _level(values: FloatArray, noise: FloatArray) -> FloatArray:
    return np.nansum(values / noise, axis=1) / np.nansum(1 / noise, axis=1)


def _deep_enough(records: Records, treated: BoolArray, trait: Trait) -> BoolArray:
    if trait == DISPERSION:
        sides = [enough_molecules(records[:, side], trait) for side in (treated, ~treated)]
        return sides[0] & sides[1]
    if trait.of_spread:
        return enough_molecules(records, trait)
    # A gene may be silent in one condition. The rule is blind to which, or it would pick hits.
    needed = min(treated.sum(), (~treated).sum(), MIN_EXPRESSING_DONORS)
    expressing = np.count_nonzero(records["molecules"], axis=1)
    return (expressing >= needed) & (records["molecules"].sum(axis=1) >= MIN_TOTAL_MOLECULES)


def _inputs(
    records: Records, trait: Trait, n_cells: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return values, noise, what makes genes alike, and the size of the error that β brings."""
    names = (trait.name, f"{trait.name}_noise", "mean_noise", "molecules")
    values, noise, mean_noise, molecules = (records[name].astype(float) for name in names)
    depth = np.log(molecules.sum(axis=1))
    cell_variance = np.median(mean_noise * n_cells, axis=1)
    if not trait.of_spread:
        return values, noise, depth[:, None], cell_variance
    level = _level(values, noise)
    features = np.column_stack([np.log(np.maximum(level, 0) + 0.1), depth])
    # An error in ln mean enters the variance twice, and leaves the dispersion as it is.
    return values, noise, features, cell_variance * (2 * level) ** 2 * (trait == VARIANCE)


def _moderated(
    contrast: Contrast,
    values: FloatArray,
    noise: FloatArray,
    features: FloatArray,
    shared_scales: FloatArray,
    shared_errors: FloatArray,
) -> Estimates:
    """Return the differences of values (genes, units) whose sampling variances are `noise`.

    Genes with like `features` (genes, k) share information. A gene's units also have errors in
    common, which residuals cannot show: its `shared_scales` times L L', with L `shared_errors`.
    """
    entries = contrast.design.size + (0 if contrast.pools is None else contrast.pools.size)
    n_blocks = 1 + len(values) * entries // _ENTRIES_PER_BLOCK
    blocks = [
        estimate_differences(contrast, *block)
        for block in zip(*(np.array_split(each, n_blocks) for each in (values, noise)), strict=True)
    ]
    beta, variance, dof, sampling, coefficients = map(np.concatenate, zip(*blocks, strict=True))
    ok = np.isfinite(beta)
    expected = sampling[ok]
    if contrast.pools is not None:
        # Its weights follow the gene's residuals, and with few pools would give its variance away.
        precisions = np.where(np.isfinite(values[ok]), 1 / noise[ok], 0)
        sides = contrast.treated, ~contrast.treated
        expected = sum(1 / precisions[:, side].sum(axis=1) for side in sides)
    ratios, dof[ok] = moderate(
        np.maximum(variance[ok] / sampling[ok], _LEAST_VARIANCE),
        dof[ok],
        np.column_stack([np.log(expected), features[ok]]),
    )
    variance[ok] = ratios * sampling[ok]
    variance += shared_scales * ((coefficients @ shared_errors) ** 2).sum(axis=1)
    return Estimates(beta, np.where(ok, np.sqrt(variance), np.nan), dof, coefficients)
