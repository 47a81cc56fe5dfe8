"""The gene-level null in plain NumPy, written from docs/model.md."""

import numpy as np
from scipy import special


def permute(null, size, rng):
    """Return residuals that are exchanged within quarters of like weight, if the weights differ."""
    weights = null.whitening.roots
    permuted = np.tile(null.residuals, (size, 1))
    if np.ptp(weights) == 0:
        return rng.permuted(permuted, axis=1)
    for donors in np.split(np.argsort(weights), 4):
        own = null.residuals[donors]
        averages = rng.normal(0, own.std(ddof=1) / len(own) ** 0.5, (size, 1))
        permuted[:, donors] = rng.permuted(permuted[:, donors], axis=1) - own.mean() + averages
    return permuted


def window_statistics(residuals, null, units, distances=None):
    """Return each row's best r², or with `distances` to the TSS the r² of its summed evidence."""
    e = residuals - (null.basis @ np.linalg.lstsq(null.basis, residuals.T)[0]).T
    e /= np.linalg.norm(e, axis=1, keepdims=True)
    plain = (e @ units.T) ** 2
    guarded = plain / np.maximum(1, e.shape[1] * e**2 @ units.T**2) if null.guarded else plain
    if distances is None:
        return guarded.max(axis=1)
    r2 = np.maximum(guarded, np.minimum(plain, 4 / null.dof))
    near, power = 1 / (distances + 5000), round(0.9 * null.dof / 2)
    weights = 0.9 * near / near.sum() + 0.1 / len(near)
    return -np.expm1(-special.logsumexp(-power * np.log1p(-r2), axis=1, b=weights) / power)
