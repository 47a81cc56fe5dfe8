import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from varqtl.stats.regression.contrasts import Contrast, estimate_differences


def estimate(donors, treated, values, covariates=None, noise=None):
    covariates = np.empty((len(donors), 0)) if covariates is None else covariates
    contrast = Contrast.of(np.array(donors), np.array(treated, bool), covariates)
    return estimate_differences(contrast, values, np.ones(values.shape) if noise is None else noise)


def pvalues(found):
    return 2 * stats.t.sf(np.abs(found.beta) / np.sqrt(found.variance), found.dof)


def test_pairs_of_equal_noise_give_the_paired_t_test():
    values = np.random.default_rng(0).normal(size=(20, 12))
    found = estimate([*range(6), *range(6)], [0] * 6 + [1] * 6, values)
    peer = stats.ttest_rel(values[:, 6:], values[:, :6], axis=1)
    np.testing.assert_allclose(found.beta / np.sqrt(found.variance), peer.statistic)
    np.testing.assert_allclose(pvalues(found), peer.pvalue)


def test_unpaired_donors_give_the_hc2_sandwich():
    rng = np.random.default_rng(1)
    values, covariates, treated = (
        rng.normal(size=(1, 15)),
        rng.normal(size=(15, 2)),
        np.arange(15) < 6,
    )
    found = estimate(range(15), treated, values, covariates)
    peer = sm.OLS(values[0], sm.add_constant(np.column_stack([covariates, treated]))).fit(
        "pinv", "HC2"
    )
    np.testing.assert_allclose(
        [found.beta[0], found.variance[0]], [peer.params[-1], peer.bse[-1] ** 2]
    )


@pytest.mark.parametrize("seed", range(10))
def test_any_design_returns_a_shift_of_the_condition_whole(seed):
    rng = np.random.default_rng(seed)
    units = rng.choice(24, 18, replace=False)
    donors, treated = units // 2, units % 2
    values, noise = rng.normal(size=(5, 18)), rng.lognormal(size=(5, 18))
    values[0, 0] = np.nan
    covariates = rng.normal(size=(12, 1))[donors]
    before = estimate(donors, treated, values, covariates, noise)
    after = estimate(donors, treated, values + 2.5 * treated + 3 * covariates.T, covariates, noise)
    np.testing.assert_allclose(after.beta, before.beta + 2.5)
    np.testing.assert_allclose(after.variance, before.variance)
    np.testing.assert_allclose(np.nansum(before.coefficients * values, axis=1), before.beta)


def test_a_covariate_that_is_the_condition_is_found():
    treated = np.arange(8) < 4
    assert Contrast.of(np.arange(8), treated, 3.0 * treated[:, None]).problem() == "confounded"
    assert Contrast.of(np.arange(8), treated, np.arange(8.0)[:, None]).problem() is None


@pytest.mark.parametrize("paired", [False, True])
def test_equal_pools_give_the_t_test_of_their_averages(paired):
    rng, pools, treated = np.random.default_rng(2), np.repeat(np.arange(6), 4), np.arange(24) >= 12
    values = rng.normal(size=(20, 24)) + rng.normal(size=(20, 6))[:, pools]
    contrast = Contrast.of(np.arange(24) % (12 if paired else 24), treated, np.empty((24, 0)))
    found = estimate_differences(contrast.in_pools(np.eye(6)[pools]), values, np.ones((20, 24)))
    averages = values.reshape(20, 6, 4).mean(axis=2)
    peer = (stats.ttest_rel if paired else stats.ttest_ind)(
        averages[:, 3:], averages[:, :3], axis=1
    )
    np.testing.assert_allclose(pvalues(found), peer.pvalue)


def test_pools_that_cannot_be_compared_within_a_condition_are_no_replicates():
    treated = np.arange(8) >= 4
    contrast = Contrast.of(np.arange(8), treated, np.empty((8, 0)))
    assert contrast.in_pools(np.eye(2)[treated.astype(int)]) is None
    spread = np.repeat(np.eye(2), 2, axis=1)[treated.astype(int)] / 2
    assert contrast.in_pools(spread) is None
    assert contrast.in_pools(spread * np.random.default_rng(0).normal(1, 0.03, (8, 4))) is None


def test_unequal_pools_give_a_variance_that_is_right_on_average():
    rng, pools = np.random.default_rng(3), np.repeat(np.arange(6), [9, 3, 5, 3, 2, 2])
    contrast = Contrast.of(np.arange(24), pools >= 2, rng.normal(size=(24, 1)))
    values = rng.normal(size=(4000, 24)) + rng.normal(size=(4000, 6))[:, pools]
    found = estimate_differences(contrast.in_pools(np.eye(6)[pools]), values, np.ones(values.shape))
    assert found.variance.mean() == pytest.approx(found.beta.var(), rel=0.1)
