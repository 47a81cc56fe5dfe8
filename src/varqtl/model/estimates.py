"""From a donor's optimum to the latent moments, their standard errors and a status."""

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.model.newton import TOLERANCE

STATUSES = ("converged", "boundary", "all_zero", "too_few_cells", "not_converged")
CONVERGED, BOUNDARY, ALL_ZERO, TOO_FEW_CELLS, NOT_CONVERGED = range(len(STATUSES))

ESTIMATES = (
    "mu",
    "phi",
    "pi",
    "mean",
    "variance",
    "dispersion",
    "mean_se",
    "variance_se",
    "dispersion_se",
    "loglik",
)


def estimate(fits: np.ndarray, inflated: bool) -> tuple[tuple[FloatArray, ...], IntArray]:
    """Return the ESTIMATES and the status of FIT records ("Latent moments", the delta method)."""
    mu, phi, expressed = (np.ascontiguousarray(fits[name]) for name in ("mu", "phi", "expressed"))
    pi = 1.0 - expressed
    mean, dispersion = expressed * mu, (phi + pi) / expressed
    by_mean, by_spread, square = 2.0 * dispersion, 1.0 + dispersion, mean * mean
    of_mean, of_spread = fits["mean_error"], by_spread * by_spread * fits["spread_error"]
    of_variance = by_mean * (by_mean * of_mean + 2.0 * by_spread * fits["cross_error"]) + of_spread
    with np.errstate(invalid="ignore"):
        errors = mean * np.sqrt(of_mean), square * np.sqrt(of_variance), np.sqrt(of_spread)
    bounded: BoolArray = (fits["c"] == 0.0) | (inflated & (fits["b"] == 0.0))
    status = np.where(bounded, np.int8(BOUNDARY), np.int8(CONVERGED))
    status[~(fits["gain"] <= TOLERANCE)] = NOT_CONVERGED
    return (mu, phi, pi, mean, square * dispersion, dispersion, *errors, fits["loglik"]), status
