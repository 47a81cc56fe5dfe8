"""Factors as random effects, against generalised least squares with the whole covariance."""

import numpy as np
import pytest
from scipy import optimize

from tests.stats.regression.nulls import fit_null
from varqtl.stats.regression.covariance import DonorCovariance
from varqtl.stats.regression.null_model import estimate_effects
from varqtl.stats.regression.prepared import PreparedTrait

N, K = 150, 30


def gene(strength, seed=0):
    rng = np.random.default_rng(seed)
    covariates = np.column_stack([np.ones(N), rng.normal(size=N)])
    factors, noise = rng.normal(size=(N, K)) / np.arange(1, K + 1) ** 0.5, rng.uniform(0.1, 2, N)
    values = factors @ rng.normal(0, strength, K) + rng.normal(0, np.sqrt(noise + 0.3))
    null = fit_null(values, covariates, noise, covariance=DonorCovariance(factors=factors))
    return null, values, covariates, factors, rng.binomial(2, 0.3, N).astype(float)


@pytest.mark.parametrize("strength", [0.3, 1, 5])
def test_the_effect_is_that_of_a_mixed_model_at_its_restricted_likelihood(strength):
    null, values, covariates, factors, dosage = gene(strength)

    def solved(log_share, design):
        covariance = np.diag(null.whitening.roots**-2) + np.exp(log_share) * factors @ factors.T
        weighted = np.linalg.solve(covariance, design)
        information = design.T @ weighted
        effects = np.linalg.solve(information, weighted.T @ values)
        left, dof = values - design @ effects, N - design.shape[1]
        squares = left @ np.linalg.solve(covariance, left)
        cost = sum(np.linalg.slogdet(each)[1] for each in (covariance, information))
        se = np.sqrt(np.linalg.inv(information)[-1, -1] * squares / dof)
        return cost + dof * np.log(squares), effects[-1], se

    best = optimize.minimize_scalar(lambda at: solved(at, covariates)[0], bounds=(-8, 8)).x
    _, beta, se = solved(best, np.column_stack([covariates, dosage]))
    found = estimate_effects(null, null.regressors((dosage - dosage.mean())[None]))
    assert found.se[0] == pytest.approx(se, rel=0.02)
    assert found.beta[0] == pytest.approx(beta, abs=0.05 * se)


def test_the_adjoint_and_the_parts_of_a_value_agree_with_the_whitening():
    null, values, covariates, _, dosage = gene(1)
    whitening, residuals = null.whitening, null.residuals
    assert whitening(dosage) @ residuals == pytest.approx(dosage @ whitening.transposed(residuals))
    rest = values - whitening.undo(residuals) - whitening.predicted(residuals)[:, 0]
    assert np.linalg.lstsq(covariates, rest)[1] == pytest.approx(0, abs=1e-12)


def test_the_values_that_are_drawn_have_the_slope_that_is_reported():
    null, values, _, _, dosage = gene(2)
    shown = PreparedTrait(null, np.ones(N, bool), values).as_tested(dosage)
    beta = estimate_effects(null, null.regressors((dosage - dosage.mean())[None])).beta[0]
    assert np.polyfit(dosage, shown, 1, w=null.whitening.roots)[0] == pytest.approx(beta)
    assert shown.std() < values.std() / 2


def test_factors_that_the_covariates_span_change_nothing():
    _, values, covariates, _, _ = gene(1)
    spanned = DonorCovariance(factors=covariates @ [[1.0, 2], [3, 0]])
    found = fit_null(values, covariates, covariance=spanned)
    assert found.residuals == pytest.approx(fit_null(values, covariates).residuals)
