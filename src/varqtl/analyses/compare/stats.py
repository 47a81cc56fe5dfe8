"""Test every gene's trait between a condition and the reference."""

from typing import NamedTuple

import numpy as np
from scipy import special

from varqtl.analyses.compare.contrasts import Contrast, estimate_differences
from varqtl.analyses.compare.moderation import moderate
from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.regression.interval import move_scores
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
    pvalue: FloatArray
    n: IntArray  # the donors used


def compare_genes(
    contrast: Contrast,
    records: Records,
    trait: Trait,
    n_cells: IntArray,
    shared_errors: FloatArray,
) -> tuple[np.ndarray, IntArray, Tests]:
    """Return each gene's status, and the genes that could be tested with their tests.

    `shared_errors` is the L of `DonorCovariance`, for the units of `records` (genes, units).
    """
    treated, known = contrast.treated, np.isfinite(records[trait.name])
    status = np.where(records["molecules"].any(axis=1), "too_few_molecules", "not_expressed")
    deep = _deep_enough(records, treated, trait)
    status[deep] = "too_few_donors"
    fewest = np.minimum(known[:, treated].sum(axis=1), known[:, ~treated].sum(axis=1))
    genes = np.flatnonzero(deep & (fewest >= MIN_DONORS_PER_CONDITION))
    values, noise, features, scales = _inputs(records[genes], trait, n_cells)
    interval = None
    if (foreign := foreign_rows(records[genes], trait)) is not None:
        means = _moderated_tests(contrast, *_inputs(records[genes], MEAN, n_cells), shared_errors)
        interval = foreign[1:], np.nan_to_num((means.beta / means.se) ** 2)
    tests = _moderated_tests(contrast, values, noise, features, scales, shared_errors, interval)
    if trait.flattens:
        values, noise = (records[name][genes].astype(float) for name in ("size", "size_noise"))
        sizes = _moderated_tests(contrast, values, noise, features, scales, shared_errors)
        tests = _with_large_effects(tests, sizes)
    status[genes[np.isfinite(tests.pvalue)]] = "tested"
    return status, genes, tests


def _with_large_effects(tests: Tests, sizes: Tests) -> Tests:
    """Return `tests` with their large effects taken from `sizes`. No p-value changes."""
    large = (np.abs(tests.beta) > _LARGE_EFFECT) & (tests.beta * sizes.beta > 0)
    beta, se = tests.beta.copy(), tests.se.copy()
    se[large] = covering_se(se[large] * sizes.beta[large] / beta[large], sizes.se[large])
    beta[large] = sizes.beta[large]
    return tests._replace(beta=beta, se=se)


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
    level = np.nansum(values / noise, axis=1) / np.nansum(1 / noise, axis=1)
    features = np.column_stack([np.log(np.maximum(level, 0) + 0.1), depth])
    # An error in ln mean enters the variance twice, and leaves the dispersion as it is.
    return values, noise, features, cell_variance * (2 * level) ** 2 * (trait == VARIANCE)


def _moderated_tests(
    contrast: Contrast,
    values: FloatArray,
    noise: FloatArray,
    features: FloatArray,
    shared_scales: FloatArray,
    shared_errors: FloatArray,
    interval: tuple[FloatArray, FloatArray] | None = None,
) -> Tests:
    """Return moderated t tests of values (genes, units) whose sampling variances are `noise`.

    Genes with like `features` (genes, k) share information. A gene's units also have errors in
    common, which residuals cannot show: its `shared_scales` times L L', with L `shared_errors`.
    `interval` holds the curves of foreign RNA, and the squared t of the difference in mean.
    """
    n_blocks = 1 + len(values) * contrast.design.size // _ENTRIES_PER_BLOCK
    blocks = [
        estimate_differences(contrast, *block)
        for block in zip(*(np.array_split(each, n_blocks) for each in (values, noise)), strict=True)
    ]
    beta, variance, dof, sampling, coefficients = map(np.concatenate, zip(*blocks, strict=True))
    ok = np.isfinite(beta)
    ratios, dof[ok] = moderate(
        np.maximum(variance[ok] / sampling[ok], _LEAST_VARIANCE),
        dof[ok],
        np.column_stack([np.log(sampling[ok]), features[ok]]),
    )
    variance[ok] = ratios * sampling[ok]
    variance += shared_scales * ((coefficients @ shared_errors) ** 2).sum(axis=1)
    se = np.where(ok, np.sqrt(variance), np.nan)
    if interval is not None:
        beta = move_scores(beta, (interval[0] * coefficients).sum(axis=2), interval[1])
    pvalues = np.maximum(2 * special.stdtr(dof, -np.abs(beta / se)), SMALLEST)
    known = np.isfinite(values)
    paired = (np.any if len(contrast.singles) else np.all)(known[:, contrast.pairs], axis=1)
    return Tests(beta, se, pvalues, paired.sum(axis=1) + known[:, contrast.singles].sum(axis=1))
