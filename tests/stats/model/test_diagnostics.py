import numpy as np
import pytest
from scipy import stats

from tests.reference.cohorts import Cohort, draw_counts
from tests.reference.likelihood import zinb_logpmf
from tests.reference.optimum import best_loglik
from tests.stats.model.comparison import design_of, fit
from varqtl.stats.model import check_fits
from varqtl.stats.model.diagnostics import randomised_quantiles, uniformity_pvalues


def check(cohort, model="zinb"):
    rngs = [np.random.default_rng(gene) for gene in range(len(cohort.counts))]
    return check_fits(design_of(cohort), *cohort.sparse, fit(cohort, model), rngs)


def simulate(depth, phi, pi, n_genes=100, batch_effect=0.0):
    rng = np.random.default_rng(1)
    sizes, batch = rng.lognormal(0, 0.4, 3000), rng.integers(0, 2, 3000)
    mean = np.tile(depth * sizes * np.exp(batch_effect * batch), (n_genes, 1))
    confounders = {"batch": batch} if batch_effect else {}
    return Cohort(
        draw_counts(rng, mean, phi, pi), sizes, np.repeat(np.arange(10), 300), confounders
    )


@pytest.mark.parametrize(
    ("phi", "pi"), [(0.0, 0.0), (1e-13, 0.2), (1e-10, 0.0), (0.5, 0.2), (30, 0)]
)
def test_quantiles_follow_the_reference_distribution(phi, pi):
    y, m = np.array([0, 1, 4, 0, 250]), np.array([0.5, 0.1, 3.0, 9.0, 240.0])
    cells = np.flatnonzero(y)
    rng = np.random.default_rng(0)
    found = randomised_quantiles(cells, y[cells], m, np.full(5, phi), np.full(5, pi), rng)
    for j, uniform in enumerate(np.random.default_rng(0).random(5)):
        mass = np.exp(zinb_logpmf(np.arange(y[j] + 1), m[j], phi, pi))
        assert found[j] == pytest.approx(mass[:-1].sum() + uniform * mass[-1], abs=1e-7)


def test_uniformity_pvalues_match_scipy():
    rng = np.random.default_rng(2)
    samples = [rng.random(n) ** power for n in (10, 40, 500) for power in np.linspace(1, 2.5, 15)]
    offsets = np.cumsum([0, *map(len, samples)])
    expected = [stats.kstest(sample, "uniform", method="exact").pvalue for sample in samples]
    np.testing.assert_allclose(
        uniformity_pvalues(np.concatenate(samples), offsets), expected, rtol=0.1
    )


def test_the_true_model_is_seldom_rejected():
    for cohort in simulate(0.3, 0.5, 0.0, 40), simulate(10, 0.3, 0.2, 40, batch_effect=2.0):
        assert (check(cohort)["gof_pvalue"] <= 0.05).mean() <= 0.06


def test_a_wrong_model_is_rejected():
    bimodal = simulate(10, 0.02, 0.0, 10, batch_effect=2.0)
    bimodal.confounders = {}
    assert (check(bimodal)["gof_pvalue"] < 0.01).mean() > 0.95
    assert (check(simulate(50, 0.05, 0.3, 10), "nb")["gof_pvalue"] < 0.01).mean() > 0.95


@pytest.mark.parametrize("batch_effect", [0.0, 1.5])
def test_the_zero_inflation_test_holds_its_level(batch_effect):
    pvalues = check(simulate(2, 0.5, 0.0, 200, batch_effect))["zero_inflation_pvalue"]
    assert 0.03 <= (pvalues <= 0.05).mean() <= 0.07
    assert 0.45 <= (pvalues == 1).mean() <= 0.6


def test_zero_inflation_is_found_with_the_reference_likelihood_ratio():
    cohort = simulate(8, 0.2, 0.15, 10)
    pvalues = check(cohort)["zero_inflation_pvalue"]
    assert (pvalues < 0.001).mean() > 0.95
    y, sizes = cohort.counts[0, :300], cohort.sizes[:300]
    ratio = 2 * (best_loglik(y, sizes) - best_loglik(y, sizes, inflated=False))
    assert pvalues[0, 0] == pytest.approx(stats.chi2.sf(ratio, 1) / 2, rel=1e-4, abs=0)


def test_what_was_not_fitted_is_not_tested():
    counts = np.array([[0] * 10 + [3] * 5 + [0, 2] * 5, [0] * 25])
    cohort = Cohort(counts, np.ones(25), np.repeat([0, 1, 2], [10, 5, 10]))
    for pvalues in check(cohort).values():
        assert np.isfinite(pvalues).tolist() == [[False, False, True], [False] * 3]
    assert np.isnan(check(cohort, "nb")["zero_inflation_pvalue"]).all()
