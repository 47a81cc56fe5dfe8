import numpy as np
import pytest
from scipy import stats

from varqtl.association import permutations
from varqtl.association.least_squares import covariate_basis
from varqtl.association.regression import estimate_effects, fit_null


def problem(guarded, weighted=True, n=40):
    rng = np.random.default_rng(0)
    basis = covariate_basis(rng.normal(size=(n, 4)))
    noise = rng.uniform(0.1, 1, n) if weighted else None
    null = fit_null(rng.standard_t(2, n), basis, noise, guarded=guarded)
    return null, null.regressors(rng.binomial(2, 0.15, (30, n)) - 0.3).units


@pytest.mark.parametrize(("guarded", "weighted"), [(False, False), (False, True), (True, True)])
def test_maxima_follow_a_plain_permutation_test(guarded, weighted):
    null, units = problem(guarded, weighted)
    rng, plain = np.random.default_rng(1), []
    for _ in range(10_000):
        e = rng.permutation(null.residuals)
        for donors in np.split(np.argsort(null.whitening.roots), 4) if weighted else []:
            own = null.residuals[donors]
            e[donors] = rng.permutation(own) - own.mean() + rng.normal(0, own.std(ddof=1) / 10**0.5)
        e -= null.basis @ np.linalg.lstsq(null.basis, e)[0]
        guard = np.maximum(1, len(e) * (units**2 @ e**2) / (e @ e)) if guarded else 1
        plain.append(np.max((units @ e) ** 2 / (e @ e) / guard))
    ours = permutations.permuted_maxima(null, units, 1.0, 100_000, rng)
    assert stats.ks_2samp(ours, plain).pvalue > 0.001


def test_every_order_is_equally_likely():
    strata = permutations._Strata.of(np.arange(4.0), np.ones(4))
    shuffled = strata.draw(24_000, np.random.default_rng(2))
    orders, counts = np.unique(shuffled, axis=0, return_counts=True)
    assert len(orders) == 24
    assert stats.chisquare(counts).pvalue > 0.001


def rejections(cohorts, rng):
    """Return the share of (values, noise, dosages) that no more than 4 of 99 permutations beat."""
    found = []
    for values, noise, dosages in cohorts:
        null = fit_null(values, np.ones((len(values), 1)), noise, guarded=True)
        regressors = null.regressors(dosages - dosages.mean(axis=1, keepdims=True))
        best = estimate_effects(null, regressors).r2.max()
        maxima = permutations.permuted_maxima(null, regressors.units, best, 99, rng)
        found.append(np.sum(maxima >= best) < 5)
    return np.mean(found)


def test_skewed_donors_of_low_weight_leave_the_null_calibrated():
    rng, rates = np.random.default_rng(0), np.geomspace(0.01, 5, 60)
    cohorts = (
        (rng.poisson(rates) / rates, 1 / rates, rng.binomial(2, 0.2, (20, 60))) for _ in range(3000)
    )
    assert 0.035 < rejections(cohorts, rng) < 0.065


def test_an_effect_is_found_where_the_weights_follow_genotype():
    rng = np.random.default_rng(0)
    cohorts = (
        (0.9 * dosage + rng.normal(size=80), np.exp(-0.2 * dosage), dosage[None, :])
        for dosage in rng.binomial(2, 0.3, (100, 80))
    )
    assert rejections(cohorts, rng) > 0.95


def test_only_a_clearly_null_gene_stops_early():
    null, units = problem(guarded=False)

    def run(observed):
        return permutations.permuted_maxima(null, units, observed, 1000, np.random.default_rng(3))

    maxima = run(1.0)
    assert len(run(np.quantile(maxima, 0.92))) == 1000
    np.testing.assert_array_equal(run(np.median(maxima)), maxima[:100])
