"""h, the share of the variance between donors that follows kinship."""

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.association.families import Families

# The steps are finest at the ends, where h matters most. At 1, two samples of one person
# would have to agree exactly in a bulk phenotype.
GRID = (0.99 * np.sin(np.linspace(0, np.pi / 2, 21)) ** 2).astype(np.float32)
_FLAT = np.full(len(GRID), 1 / len(GRID))
# The prior is flat with the weight of this many genes, so that no value of h is ruled out.
_FLAT_GENES = 2
_ROUNDS = 200


def likelihoods(
    families: Families,
    counts: IntArray,
    residuals: FloatArray,
    basis: FloatArray,
    shares: FloatArray,
) -> FloatArray:
    """Return each gene's relative likelihood at each h of the grid (equation "Heritability").

    `residuals` (genes, donors) and the covariates' `basis` are weighted, and 0 but for the `counts`
    donors used. `shares` is the part of a typical donor's variance that lies between donors.
    """
    n, rows = residuals.shape[1], np.concatenate([residuals[:, None], basis.mT], axis=1)
    rows = families.rotated(rows.reshape(-1, n)).reshape(rows.shape)
    squares, rotated = rows[:, 0] ** 2, rows[:, 1:]
    excess = (families.eigenvalues - 1) * (counts / n)[:, None]
    # The covariates take part of each direction's variance, and bring in that of the others.
    free = np.maximum(1 - np.einsum("gki,gki->gi", rotated, rotated), 1e-9)
    brought = np.einsum("gki,gki->gi", (rotated * excess[:, None]) @ rotated.mT @ rotated, rotated)
    slopes = np.maximum((excess * (2 * free - 1) + brought) / free, -1) * shares[:, None]
    variances = 1 + GRID[:, None] * slopes[:, None].astype(np.float32)
    scales = np.vecdot(1 / variances, squares[:, None]) + np.finfo(float).tiny
    logs = np.vecdot(np.log(variances), free[:, None]) + free.sum(axis=1)[:, None] * np.log(scales)
    return np.exp((logs.min(axis=1, keepdims=True) - logs) / 2)


def fit_prior(genes: FloatArray) -> FloatArray:
    """Return the distribution of h that best explains some genes' likelihoods (genes, grid)."""
    prior = _FLAT
    for _ in range(_ROUNDS):
        expected = prior * (1 / (genes @ prior) @ genes)
        prior = (expected + _FLAT_GENES * _FLAT) / (len(genes) + _FLAT_GENES)
    return prior


def posterior_mean(likelihood: FloatArray, prior: FloatArray | None) -> float:
    weights = likelihood if prior is None else likelihood * prior
    return float(weights @ GRID / weights.sum())
