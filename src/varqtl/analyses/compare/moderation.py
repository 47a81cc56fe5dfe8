"""Share information between genes: shrink each one's variance toward that of genes like it."""

import numpy as np
from scipy import optimize, special

from varqtl.arrays import FloatArray
from varqtl.stats.regression.least_squares import covariate_basis

MIN_GENES = 10
_GENES_PER_TERM = 25
_KNOTS = 4
# A few genes may look alike by chance. This cost in nats per degree of freedom keeps the prior
# weak until many genes agree.
_COST_OF_DOF = 0.25


def moderate(
    variances: FloatArray, dof: FloatArray, features: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return posterior variances and their degrees of freedom (Smyth 2004).

    Each variance is a scaled χ² on its `dof`. The prior is an inverse χ² whose scale is a smooth
    function of the `features` (genes, k), the most telling first.
    """
    if len(variances) < MIN_GENES:
        return variances, dof
    scales, prior_dof = fit_prior(variances, dof, _trend_basis(features))
    return (prior_dof * scales + dof * variances) / (prior_dof + dof), prior_dof + dof


def _trend_basis(features: FloatArray) -> FloatArray:
    """Return linear splines of the features, with as many terms as the genes can bear."""
    n_terms = len(features) // _GENES_PER_TERM
    # Bounded, so that no outlying gene gets a prior of its own.
    features = np.clip(features, *np.quantile(features, [0.01, 0.99], axis=0))
    n_knots = int(np.clip(n_terms // features.shape[1] - 1, 0, _KNOTS))
    knots = np.quantile(features, np.linspace(0, 1, n_knots + 2)[1:-1], axis=0)
    columns = np.hstack([features, *(np.maximum(features, knot) for knot in knots)])
    return covariate_basis(columns[:, :n_terms]) * np.sqrt(len(features))


def fit_prior(
    variances: FloatArray, dof: FloatArray, basis: FloatArray
) -> tuple[FloatArray, float]:
    """Fit variance / scale ~ F(dof, prior dof) by likelihood, with ln scale linear in `basis`."""
    logs, own = np.log(variances), dof / 2

    def cost(point: FloatArray) -> tuple[float, FloatArray]:
        prior = np.exp(point[0]) / 2
        odds = logs - basis @ point[1:] + np.log(own / prior)
        softplus = np.logaddexp(0, odds)
        by_odds = (own + prior) * special.expit(odds) - own
        by_prior = softplus + special.digamma(prior) - special.digamma(own + prior)
        terms = (own + prior) * softplus - own * odds + special.betaln(own, prior)
        penalty = _COST_OF_DOF * 2 * prior
        gradient = np.append((prior * by_prior - by_odds).sum() + penalty, -by_odds @ basis)
        return (terms.sum() + penalty) / len(logs), gradient / len(logs)

    start = np.append(np.log(4), np.linalg.lstsq(basis, logs)[0])
    bounds = [(-3, 7)] + [(None, None)] * basis.shape[1]
    best = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
    return np.exp(basis @ best[1:]), float(np.exp(best[0]))
