"""Factors as random effects: how far each gene follows them (docs/methods/factors.md)."""

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.stats.regression.least_squares import COLLINEAR

# The variance that a gene's strongest direction may have, over that of its residuals.
_STRENGTHS = np.geomspace(0.03, 30_000, 26)


def dampers(
    factors: FloatArray, residuals: FloatArray, basis: FloatArray, counts: IntArray
) -> FloatArray:
    """Return orthogonal rows (genes, k, donors), whose squared lengths are the shares to remove.

    The `factors` (genes, k, donors), the `residuals` and the covariates' `basis` are whitened for
    all else, and 0 but for the `counts` donors used. The rows are free of the basis.
    """
    floors = COLLINEAR * np.einsum("gki,gki->g", factors, factors)[:, None]
    factors = factors - factors @ basis @ basis.mT
    sizes, turns = np.linalg.eigh(factors @ factors.mT)
    sizes = np.where(sizes > floors, sizes, 0)
    directions = turns.mT / np.sqrt(np.where(sizes > 0, sizes, np.inf))[..., None] @ factors
    along = np.vecdot(directions, residuals[:, None]) ** 2
    whole = np.vecdot(residuals, residuals)
    rest = np.maximum(whole - along.sum(axis=1), COLLINEAR * whole) + np.finfo(float).tiny
    shapes = sizes / np.where(sizes[:, -1:] > 0, sizes[:, -1:], 1)
    precisions = 1 / (1 + _STRENGTHS[:, None] * shapes[:, None])
    dof = counts - basis.any(axis=1).sum(axis=1)
    squares = rest[:, None] + np.vecdot(precisions, along[:, None])
    logs = np.log(precisions).sum(axis=2) - dof[:, None] * np.log(squares)
    weights = np.exp((logs - logs.max(axis=1, keepdims=True)) / 2)
    strengths = np.exp(np.vecdot(weights, np.log(_STRENGTHS)) / weights.sum(axis=1))
    directions *= np.sqrt(1 - (1 + strengths[:, None] * shapes) ** -0.5)[..., None]
    return directions
