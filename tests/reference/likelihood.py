"""The ZINB likelihood, written plainly with SciPy. It shares no code with `varqtl.stats.model`."""

import numpy as np
from scipy import special


def log_rising_factorial(y, phi):
    """Return ln Γ(y + 1/phi) - ln Γ(1/phi) + y ln phi, which is 0 at phi = 0."""
    y, phi = np.broadcast_arrays(np.asarray(y, float), np.asarray(phi, float))
    # As phi falls the two log gammas cancel, so Stirling's series takes their difference.
    small = phi < 1e-3
    shape = 1 / np.where(small, 1.0, phi)
    direct = special.gammaln(y + shape) - special.gammaln(shape) - y * np.log(shape)
    x = y * phi
    stirling = y * (log1p_over(x) - 1) + (y - 0.5) * np.log1p(x) - phi * x / (12 * (1 + x))
    return np.where(small, stirling, direct)


def log1p_over(x):
    """Return ln(1 + x) / x, which is 1 at x = 0."""
    return np.divide(np.log1p(x), x, out=np.ones(np.shape(x)), where=x != 0)


def nb_logpmf(y, mean, phi):
    return (
        log_rising_factorial(y, phi)
        - special.gammaln(y + 1.0)
        + y * (np.log(mean) - np.log1p(mean * phi))
        - mean * log1p_over(mean * phi)
    )


def zinb_logpmf(y, mean, phi, pi):
    """Return each count's log probability; `mean` is that of the NB part, size included."""
    sampled = np.log1p(-pi) + nb_logpmf(y, mean, phi)
    with np.errstate(divide="ignore"):
        return np.where(y == 0, np.logaddexp(np.log(pi), sampled), sampled)


def loglik(y, sizes, mu, phi, pi):
    return zinb_logpmf(y, sizes * mu, phi, pi).sum()
