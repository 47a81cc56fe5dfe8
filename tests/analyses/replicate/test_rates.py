import numpy as np
import pytest
from scipy import stats

from varqtl.analyses.replicate.stats import effect_correlation, pi1, share


def draw(rng, correlation, n, noise):
    true = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], n).T * [[1], [30]]
    se = rng.lognormal(0, 0.4, (2, n)) * [[0.2], [30 * noise]]
    return true + se * rng.standard_normal((2, n)), se


@pytest.mark.parametrize("correlation", [-0.5, 0.3, 0.9])
@pytest.mark.parametrize("noise", [0.2, 1])
def test_rb_is_the_true_correlation_in_any_units_with_an_honest_error(correlation, noise):
    rng = np.random.default_rng(1)
    found = [
        effect_correlation(*draw(rng, correlation, 600, noise), np.arange(600)) for _ in range(80)
    ]
    values, errors = np.array(found).T
    assert values.mean() == pytest.approx(correlation, abs=0.02)
    assert errors.mean() == pytest.approx(values.std(), rel=0.3)


def test_rb_ignores_the_counted_allele_and_an_estimate_that_says_nothing():
    rng, genes = np.random.default_rng(2), np.arange(300)
    beta, se = draw(rng, 0.7, 300, 0.5)
    plain = effect_correlation(beta, se, genes)
    assert effect_correlation(beta * rng.choice([-1, 1], 300), se, genes) == pytest.approx(plain)
    se[1, 0] = 1e6
    assert effect_correlation(beta, se, genes).value == pytest.approx(plain.value, abs=0.01)


def test_a_gene_in_many_groups_counts_once_in_the_error():
    marked, genes = np.random.default_rng(3).random(200) < 0.7, np.arange(200)
    assert share(marked, genes) == pytest.approx((marked.mean(), stats.sem(marked)))
    assert share(marked.repeat(5), genes.repeat(5)) == pytest.approx(share(marked, genes))
    assert share(np.ones(10, bool), genes[:10]).se > 0


def test_pi1_is_the_share_of_true_effects():
    rng = np.random.default_rng(4)
    z = rng.standard_normal(5000) + 4 * (rng.random(5000) < 0.6)
    assert pi1(2 * stats.norm.sf(np.abs(z)), np.arange(5000)).value == pytest.approx(0.6, abs=0.03)
