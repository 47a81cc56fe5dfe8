import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.meta_analysis import combine_effects

from tests.stats.regression.nulls import fit_null
from varqtl.stats.regression.covariance import DonorCovariance
from varqtl.stats.regression.least_squares import (
    between_donor_variance,
    covariate_basis,
    orthonormal_basis,
)
from varqtl.stats.regression.null_model import clipping_limit, estimate_effects, fit_nulls
from varqtl.stats.regression.pvalues import nominal_pvalues


def tau2(values, noise, covariates):
    roots = noise**-0.5
    return between_donor_variance(values, roots, orthonormal_basis(covariates * roots[:, None]))


def problem(seed, n=60):
    rng = np.random.default_rng(seed)
    covariates = rng.normal(size=(n, 3)) * [1e-6, 1, 1e6] + [0, 1e4, 0]
    noise = rng.uniform(0.05, 2, n)
    values = rng.normal(0, np.sqrt(noise + 0.5)) + covariates[:, 1]
    return values, covariates, noise, rng.binomial(2, 0.3, (5, n)).astype(float), rng


def effects_of(null, dosages):
    return estimate_effects(null, null.regressors(dosages - dosages.mean(axis=1, keepdims=True)))


def design(covariates, dosage):
    standard = (covariates - covariates.mean(axis=0)) / covariates.std(axis=0)
    return np.column_stack([dosage, np.ones(len(dosage)), standard])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["equal", "weighted", "shared errors"])
def test_effects_equal_those_of_statsmodels(seed, kind):
    values, covariates, noise, dosages, rng = problem(seed)
    basis = covariate_basis(covariates)
    shared = rng.normal(0, 0.5, (len(values), 2)) if kind == "shared errors" else None
    # With these cells, one cell's sampling variance is 1.
    known = DonorCovariance(shared, None if shared is None else 1 / noise)
    null = fit_null(values, basis, None if kind == "equal" else noise, covariance=known)
    covariance = np.diag(noise + tau2(values, noise, basis))
    covariance += 0 if shared is None else shared @ shared.T
    effects = effects_of(null, dosages)
    for index, dosage in enumerate(dosages):
        peer = sm.GLS(
            values, design(covariates, dosage), None if kind == "equal" else covariance
        ).fit()
        ours, theirs = effects.row(index), (peer.params[0], peer.bse[0], *peer.conf_int()[0])
        plain = ours["beta"], effects.plain_se[index], ours["beta_low"], ours["beta_high"]
        assert plain == pytest.approx(theirs, rel=1e-6)
        # With sampling variances, the far tail's correction can raise a small p-value.
        assert ours["pvalue"] >= peer.pvalues[0] * (1 - 1e-6)
        if kind == "equal" or peer.pvalues[0] > 0.05:
            assert (ours["se"], ours["pvalue"]) == pytest.approx((peer.bse[0], peer.pvalues[0]))


def test_between_donor_variance_is_dersimonian_laird():
    values, _, noise, _, _ = problem(0)
    intercept = np.ones((len(values), 1))
    expected = combine_effects(values, noise, method_re="dl").tau2
    assert tau2(values, noise, intercept) == pytest.approx(expected)
    assert tau2(values * 1e-3, noise, intercept) == 0


def test_covariates_that_repeat_each_other_count_once():
    _, covariates, _, _, _ = problem(1)
    extra = [covariates[:, 0] * 3 + 1e-6 * covariates[:, 1], np.full(60, 0.1), np.zeros(60)]
    basis = covariate_basis(np.column_stack([covariates, *extra]))
    np.testing.assert_allclose(basis.T @ basis, np.eye(4), atol=1e-9)


def test_a_variant_that_the_covariates_explain_is_not_testable():
    values, covariates, noise, dosages, _ = problem(2)
    null = fit_null(values, covariate_basis(np.column_stack([covariates, 2 - dosages[0]])), noise)
    regressors = null.regressors(dosages - dosages.mean(axis=1, keepdims=True))
    assert regressors.testable.tolist() == [False, True, True, True, True]
    assert estimate_effects(null, regressors).r2[0] == 0


def test_a_trait_with_nothing_left_has_no_null_model():
    _, covariates, noise, _, _ = problem(3)
    basis = covariate_basis(covariates)
    assert fit_null(np.full(60, 0.1), basis, noise) is None
    assert fit_null(2 * covariates[:, 1] + 5, basis) is None


def test_the_guard_stops_two_extreme_carriers():
    values, _, _, _, _ = problem(4, n=200)
    values -= values.mean()
    values[:2] += 30
    dosage = (np.arange(200) < 2)[None, :] * 1.0
    intercept = np.ones((200, 1))
    plain, guarded = (
        effects_of(fit_null(values, intercept, guarded=g), dosage) for g in (False, True)
    )
    assert nominal_pvalues(plain.r2, 198) < 1e-20
    assert nominal_pvalues(guarded.r2, 198) > 0.1
    assert guarded.beta == pytest.approx(plain.beta)
    assert (guarded.beta / guarded.se) ** 2 == pytest.approx(198 * guarded.r2 / (1 - guarded.r2))


def test_clipping_bounds_an_outlier_and_widens_with_the_cohort():
    values = np.random.default_rng(5).normal(size=100)
    values[0] = 50
    null = fit_null(values, np.ones((100, 1)), clipped=True)
    assert null.residuals[0] - null.residuals[1:].mean() == pytest.approx(
        3 * values.std() + 0.5, abs=0.02
    )
    assert clipping_limit(53) == clipping_limit(300) == 3
    assert clipping_limit(4800) == pytest.approx(6)


def test_a_bias_is_a_covariate_only_where_it_could_matter():
    values, covariates, noise, _, rng = problem(0)
    basis, biases = covariate_basis(covariates), rng.uniform(0, 1, len(values))
    plain, small, large = (fit_null(values, basis, noise, biases=k * biases) for k in (0, 0.01, 1))
    np.testing.assert_array_equal(small.residuals, plain.residuals)
    assert large.dof == plain.dof - 1
    assert not large.regressors(biases[None]).testable[0]


def test_genes_that_are_fitted_together_get_the_models_of_their_own_donors():
    _, covariates, _, dosages, rng = problem(6)
    # The last covariate is constant in the donors of the third gene.
    basis = covariate_basis(np.column_stack([covariates, np.arange(60) < 5]))
    values, biases, *foreign = rng.standard_t(3, (5, 4, 60))
    noise, foreign = rng.uniform(0.1, 1, (4, 60)), np.array(foreign)
    values[1, ::3] = noise[1, ::3] = biases[1, ::3] = values[2, :5] = np.nan
    biases[0], foreign[1:, 3] = biases[0] / 1000, 0
    together = fit_nulls(values, basis, noise, biases=biases, foreign=foreign, clipped=True)
    assert [null.dof for null in together] == [54, 33, 49, 53]
    assert [null.interval is None for null in together] == [False, False, False, True]
    for gene, (null, used) in enumerate(zip(together, np.isfinite(values), strict=True)):
        own = {"biases": biases[gene, used], "foreign": foreign[:, gene, used], "clipped": True}
        alone = fit_null(values[gene, used], basis[used], noise[gene, used], **own)
        ours, expected = (effects_of(each, dosages[:, used]) for each in (null, alone))
        np.testing.assert_allclose([ours.beta, ours.se], [expected.beta, expected.se], rtol=1e-8)
