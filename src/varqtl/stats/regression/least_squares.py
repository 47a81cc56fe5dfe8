"""The one regression engine. Arrays may have leading axes, to fit many genes at once."""

import numpy as np

from varqtl.arrays import FloatArray
from varqtl.jit import kernel, larger, smaller

# A direction with less than this share of its sum of squares left counts as explained in full.
COLLINEAR = 1e-10
_FULL_LEVERAGE = 1e-6


def orthonormal_basis(columns: FloatArray, least: FloatArray | None = None) -> FloatArray:
    """Return orthonormal columns with the same span, so that repeated covariates count once.

    A column no longer than `least` is only rounding. In a stack, spare columns are left as zeros.
    """
    rows = columns.mT
    gram, k = rows @ columns, columns.shape[-1]
    shape = (gram.size // k**2, k, k) if k else (0, 0, 0)
    floors = np.zeros(shape[:2]) if least is None else np.broadcast_to(least, gram.shape[:-1]) + 0.0
    turn, left = np.zeros((2, *shape))
    relative = COLLINEAR if least is None else 0.0
    rank = _factor(gram.reshape(shape), floors.reshape(shape[:2]), relative, left, turn)
    turn = turn.reshape(gram.shape)
    return ((turn[:rank] if columns.ndim == 2 else turn) @ rows).mT


@kernel
def _factor(
    grams: FloatArray, floors: FloatArray, relative: float, left: FloatArray, turn: FloatArray
) -> int:
    """Fill the rows of `turn` with the mixtures of columns that are orthonormal; return the rank.

    This is Gram-Schmidt on the columns' products, and always takes the column with most left.
    """
    k, rank = grams.shape[1], 0
    for item in range(len(grams)):
        gram, longest = grams[item], 0.0
        for i in range(k):
            longest = larger(longest, gram[i, i])
        for i in range(k):
            counts = gram[i, i] > larger(floors[item, i] ** 2, relative**2 * longest)
            left[item, i, i] = 1 / np.sqrt(gram[i, i]) if counts else 0
        for i in range(k):
            for j in range(k):
                gram[i, j] *= left[item, i, i] * left[item, j, j]
        rank = 0
        while rank < k:
            best = 0
            for i in range(k):
                best = i if gram[i, i] > gram[best, best] * (1 + 1e-9) else best
            if not gram[best, best] > COLLINEAR:
                break
            scale = 1 / np.sqrt(gram[best, best])
            for j in range(k):
                turn[item, rank, j] = left[item, best, j] * scale
            for i in range(k):
                if i != best and gram[i, i] > 0:
                    share = gram[i, best] * scale
                    for j in range(k):
                        gram[i, j] -= share * scale * gram[best, j]
                        left[item, i, j] -= share * turn[item, rank, j]
            gram[best, best] = 0
            rank += 1
    return rank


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
    found, n = np.empty(values.shape[:-1]), values.shape[-1]
    weighted, roots = (values * roots).reshape(found.size, n), roots.reshape(found.size, n)
    rows = np.ascontiguousarray(basis.mT).reshape(found.size, basis.shape[-1], n)
    own = np.ascontiguousarray(weighted), np.ascontiguousarray(roots), rows
    _moment_estimates(*own, float(steadying), np.empty(n), found.reshape(-1))
    return found


@kernel
def _moment_estimates(
    weighted: FloatArray,
    roots: FloatArray,
    rows: FloatArray,
    steadying: float,
    free: FloatArray,
    out: FloatArray,
) -> None:
    n = len(free)
    for item in range(len(out)):
        for i in range(n):
            free[i] = roots[item, i] > 0
        for row in range(rows.shape[1]):
            product = 0.0
            for i in range(n):
                product += weighted[item, i] * rows[item, row, i]
            for i in range(n):
                weighted[item, i] -= product * rows[item, row, i]
                free[i] -= rows[item, row, i] * rows[item, row, i]
        dof = scale = squares = 0.0
        for i in range(n):
            own = 0.0 if free[i] < _FULL_LEVERAGE else free[i]
            dof += own
            scale += roots[item, i] * roots[item, i] * own
            squares += weighted[item, i] * weighted[item, i]
        excess = 0.0 if squares < dof else squares - dof
        out[item] = (excess + smaller(dof, steadying)) / scale if scale > 0 else np.nan
