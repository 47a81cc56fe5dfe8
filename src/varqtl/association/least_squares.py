"""The one regression engine. Arrays may have leading axes, to fit many genes at once."""

import numpy as np

from varqtl.arrays import FloatArray

# A direction with less than this share of its sum of squares left counts as explained in full.
COLLINEAR = 1e-10
_FULL_LEVERAGE = 1e-6


def orthonormal_basis(columns: FloatArray, least: FloatArray | None = None) -> FloatArray:
    """Return orthonormal columns with the same span, so that repeated covariates count once.

    A column no longer than `least` is only rounding. In a stack, spare columns are left as zeros.
    """
    gram = columns.mT @ columns
    lengths = np.sqrt(np.diagonal(gram, axis1=-2, axis2=-1))
    if least is None:
        least = COLLINEAR * lengths.max(axis=-1, initial=0, keepdims=True)
    lengths[lengths <= least] = np.inf
    values, vectors = np.linalg.eigh(gram / (lengths[..., None] * lengths[..., None, :]))
    kept = values > COLLINEAR
    turn = vectors / np.sqrt(np.where(kept, values, np.inf))[..., None, :] / lengths[..., None]
    return columns @ (turn[:, kept] if columns.ndim == 2 else turn)


def covariate_basis(covariates: FloatArray) -> FloatArray:
    """Return an orthonormal basis of an intercept and the covariates, (donors, rank)."""
    # A column that varies only by rounding is the intercept again.
    varying = covariates[:, np.ptp(covariates, axis=0) > 1e-12 * np.abs(covariates).max(axis=0)]
    standard = (varying - varying.mean(axis=0)) / varying.std(axis=0)
    intercept = np.full(len(covariates), len(covariates) ** -0.5)
    return np.column_stack([intercept, orthonormal_basis(standard)])


def project_out(rows: FloatArray, basis: FloatArray) -> FloatArray:
    """Remove from each row what the orthonormal `basis` explains: a common one, or its own."""
    if basis.ndim > 2:
        return rows - (rows[..., None, :] @ basis @ basis.mT)[..., 0, :]
    return rows - (rows @ basis) @ basis.T


def freedom(roots: FloatArray, basis: FloatArray) -> FloatArray:
    """Return 1 − leverage of each donor, or 0 for one that has no weight or is fitted exactly."""
    free = (roots > 0) - np.einsum("...k,...k->...", basis, basis)
    return np.where(free < _FULL_LEVERAGE, 0, free)


def between_donor_variance(
    values: FloatArray, roots: FloatArray, basis: FloatArray, steadying: float = 0
) -> FloatArray:
    """Return DerSimonian and Laird's τ², at least 0; NaN if no donor can show it.

    `roots` are 1 / √(sampling variance), and `basis` is that of the covariates times them. Up to
    `steadying` degrees of freedom are added to the excess, to keep the estimate off 0.
    """
    free = freedom(roots, basis)
    dof, scale = free.sum(axis=-1), (roots**2 * free).sum(axis=-1)
    excess = np.maximum((project_out(values * roots, basis) ** 2).sum(axis=-1) - dof, 0)
    return (excess + np.minimum(dof, steadying)) / np.where(scale > 0, scale, np.nan)
