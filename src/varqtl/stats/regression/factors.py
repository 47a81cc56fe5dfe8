"""Factors of expression: what many genes share, for each gene as distant genes show it.

The method is in docs/methods/factors.md.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from varqtl import interrupts
from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.regression.components import (
    DONORS_PER_COMPONENT,
    MAX_COMPONENTS,
    Spectrum,
    largest,
    spectrum,
)
from varqtl.stats.regression.covariates import room
from varqtl.stats.regression.least_squares import COLLINEAR, orthonormal_basis, project_out
from varqtl.stats.traits.kinds import Trait
from varqtl.stats.traits.records import Records, enough_molecules, levelled

MIN_GENES = 50
# Genes on one chromosome are distant beyond this.
DISTANCE = 5_000_000
_FOLDS = 16
# Each fold's factors are sought among components of all genes: at most, at least, and for each.
_SPACE, _LEAST_SPACE, _SPACE_PER_FACTOR = 400, 100, 4
# There are up to this many factors, or one per 10 donors if that is more.
_FACTORS = 40
_SPARE = 6  # at most, beyond those that stand above the noise
_LARGEST_SHARE = 0.4  # of the dimensions that donors and genes have
_LEAST_RELIABILITY = 0.01
_LEAST_SHARE = 0.05  # of a gene's variance that counts as the factors', and as its own
_GENES_PER_COMPONENT, _DONORS_PER_FIXED = 50, 5
_GENES_AT_ONCE = 256


@dataclass(frozen=True)
class Folds:
    """Sets of neighbouring genes. Each takes its factors from the genes that are not near it."""

    of_genes: IntArray  # 0 for a gene with no position, which is near none
    near: BoolArray  # (folds, genes)

    @classmethod
    def of(cls, chromosomes: IntArray, positions: IntArray, distance: int = DISTANCE) -> "Folds":
        """Take each gene's chromosome as a number from 0 up, or as −1 if it has none."""
        folds, near = np.zeros(len(positions), int), list[BoolArray]()
        size, pending = len(positions) / _FOLDS, np.zeros(len(positions), bool)
        numbers = np.unique(chromosomes[chromosomes >= 0])
        for number in numbers:
            own = chromosomes == number
            if 2 * own.sum() <= len(own):
                pending |= own
            else:
                ranks = np.sort(positions[own]).searchsorted(positions) // size
                for rank in np.unique(ranks[own]):
                    places = positions[members := own & (ranks == rank)]
                    low, high = places.min() - distance, places.max() + distance
                    folds[members] = len(near)
                    near.append(own & (positions >= low) & (positions <= high))
            if pending.sum() >= size or (pending.any() and number == numbers[-1]):
                folds[pending] = len(near)
                near.append(pending)
                pending = np.zeros_like(pending)
        return cls(folds, np.array(near or [pending]))


@dataclass(frozen=True)
class Factors:
    by_fold: FloatArray  # (folds, donors, k) each at its strength
    components: FloatArray  # (donors, few) of all genes, for whatever takes only fixed covariates

    @classmethod
    def none(cls, n_donors: int) -> "Factors":
        return cls(np.empty((1, n_donors, 0), np.float32), np.empty((n_donors, 0)))


def find_factors(
    blocks: Iterable[Records],
    trait: Trait,
    basis: FloatArray,
    near: BoolArray,
    counted: Callable[[Spectrum], int] | None = None,
) -> Factors:
    """Find what the covariates' `basis` leaves of a trait, in records (genes, donors) of all genes.

    `near` is that of their `Folds`. `counted` may lower the number of components above the noise.
    """
    n, rank = len(basis), len(basis) - basis.shape[1]
    matrix, reliabilities = _centred(blocks, trait, (near.shape[1], n))
    if np.count_nonzero(reliabilities) < MIN_GENES or not most_factors(basis):
        return Factors.none(n)
    reliabilities *= _standardise(matrix, basis, np.sqrt(reliabilities))
    if (n_genes := int(np.count_nonzero(reliabilities))) < MIN_GENES:
        return Factors.none(n)
    worth = reliabilities.sum() ** 2 / (reliabilities @ reliabilities)
    found = spectrum(matrix, min(_SPACE, rank, n_genes), worth, rank)
    count = counted(found) if counted and found.above_noise else found.above_noise
    k = min(count + min(count, _SPARE), most_factors(basis), int(_LARGEST_SHARE * n_genes))
    if not k:
        return Factors.none(n)

    space = found.vectors[:, : _LEAST_SPACE + _SPACE_PER_FACTOR * k]
    turn = space / found.scales[:, None]
    loadings = np.vstack([matrix[some] @ turn for some in _slices(len(matrix))])
    leading, local = loadings[:, :count] ** 2, np.zeros(count, bool)
    totals = np.einsum("gi,gi,i->g", matrix, matrix, found.scales**-2)
    loadings *= np.sqrt(_signal_to_noise(leading, totals, rank))[:, None]
    products, by_fold = loadings.T @ loadings, np.zeros((len(near), n, k), np.float32)
    for fold, own in enumerate(near):
        interrupts.check()
        rest = products - loadings[own].T @ loadings[own]
        share = 1 - reliabilities[own].sum() / reliabilities.sum()
        local |= ~own @ leading < share / 2 * leading.sum(axis=0)
        if 2 * (distant := int(np.count_nonzero(reliabilities[~own]))) >= MIN_GENES:
            values, turns = largest(rest, max(distant, k))
            strengths = np.sqrt(np.maximum(values[:k] - np.median(values), 0))
            by_fold[fold] = found.scales[:, None] * (space @ turns[:, :k]) * strengths
    # As a covariate, a component of a few genes could absorb their QTL.
    fixed = min(n // _DONORS_PER_FIXED, room(basis) // 2, n_genes // _GENES_PER_COMPONENT)
    return Factors(by_fold, found.components(count)[:, ~local][:, :fixed])


def _signal_to_noise(leading: FloatArray, totals: FloatArray, rank: int) -> FloatArray:
    """Return what the factors explain of each gene over what they leave, given its squares.

    The genes that follow the factors most closely are their best measure.
    """
    left = (1 - leading.sum(axis=1) / np.maximum(totals, 1e-300)) * rank
    left = np.clip((left + 4) / (rank - leading.shape[1] + 4), _LEAST_SHARE, 1 - _LEAST_SHARE)
    return (1 - left) / left


def most_factors(basis: FloatArray) -> int:
    """Return how many factors the donors can bear, beside these covariates."""
    most = min(max(_FACTORS, len(basis) // DONORS_PER_COMPONENT), MAX_COMPONENTS)
    return min(most, int(_LARGEST_SHARE * max(room(basis), 0)))


def _slices(n_genes: int) -> Iterable[slice]:
    for start in range(0, n_genes, _GENES_AT_ONCE):
        interrupts.check()
        yield slice(start, start + _GENES_AT_ONCE)


def _centred(
    blocks: Iterable[Records], trait: Trait, shape: tuple[int, int]
) -> tuple[FloatArray, FloatArray]:
    """Return the genes' values at unit variance, and their reliabilities: 0 if they are no use."""
    matrix, reliabilities, first = np.zeros(shape, np.float32), np.zeros(shape[0]), 0
    for block in blocks:
        interrupts.check()
        genes = np.flatnonzero(enough_molecules(block, trait))
        values, noise, _ = levelled(block.take(genes, axis=0), trait)
        present = np.isfinite(values)
        weights = present.astype(float)
        if noise is not None:
            noise = np.where(present, noise, np.inf)
            # The median donor's, where under half have no value.
            typical = np.minimum(np.median(noise, axis=1, keepdims=True), 1e30)
            weights = typical / (noise + typical)
        values = np.where(present, values, 0)
        means = _average(values, weights)
        values = (values - means) * present
        spread = values.std(axis=1, keepdims=True)
        varying = spread > 1e-6 * np.abs(means)
        matrix[first + genes] = values / np.where(varying, spread, np.inf)
        shares = np.ones_like(spread)
        if noise is not None:
            between = _average(values**2 - np.where(present, noise, 0), weights**2).clip(0)
            shares = np.maximum(between / (between + typical), _LEAST_RELIABILITY)
        reliabilities[first + genes], first = (shares * varying)[:, 0], first + len(block)
    return matrix, reliabilities


def _average(values: FloatArray, weights: FloatArray) -> FloatArray:
    return (np.vecdot(values, weights) / np.maximum(weights.sum(axis=1), 1e-300))[:, None]


def _standardise(matrix: FloatArray, basis: FloatArray, sizes: FloatArray) -> BoolArray:
    """Free the rows of the covariates, and bring them to their `sizes`. Tell which still vary."""
    squares = sum(np.minimum(matrix[some] ** 2, 16).sum(axis=0) for some in _slices(len(matrix)))
    scales = np.sqrt(np.maximum(squares / np.mean(squares), 1e-3), dtype=float)
    basis, varying = orthonormal_basis(basis / scales[:, None]), np.zeros(len(matrix), bool)
    for some in _slices(len(matrix)):
        rows = project_out(matrix[some] / scales, basis)
        spread = np.sqrt(np.vecdot(rows, rows) / len(basis))
        varying[some] = spread**2 > COLLINEAR
        # One wild value in one gene must not become a factor.
        rows = np.clip(rows / np.where(varying[some], spread, np.inf)[:, None], -4, 4)
        matrix[some] = rows * scales * sizes[some, None]
    return varying
