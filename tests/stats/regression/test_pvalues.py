from functools import partial

import numpy as np
import pytest
from scipy import integrate, stats

from varqtl.stats.regression import pvalues

SUMMED = partial(pvalues.summed_pvalues, guarded=False)


@pytest.mark.parametrize(("dof", "t"), [(300, 5), (300, 170), (300, 1e4), (2000, 46), (2000, 500)])
def test_neg_log_pvalue_is_right_on_both_sides_of_underflow(dof, t):
    log_density = stats.t(dof).logpdf
    tail = integrate.quad(lambda x: np.exp(log_density(x) - log_density(t)), t, 2 * t + 10)[0]
    r2 = np.array([t**2 / (t**2 + dof)])
    p = pvalues.nominal_pvalues(r2, dof)
    assert p > 0
    expected = -(log_density(t) + np.log(2 * tail)) / np.log(10)
    assert pvalues.neg_log_pvalues(p, r2, dof) == pytest.approx(expected, abs=1e-4)


def test_nominal_pvalues_have_ten_digits_of_scipys():
    rng = np.random.default_rng(0)
    dof, t = np.exp(rng.uniform(0, 10, 50_000)).round(), np.append(0, rng.uniform(0, 6, 49_999))
    found = pvalues.nominal_pvalues(t**2 / (t**2 + dof), dof)
    np.testing.assert_allclose(found, 2 * stats.t.sf(t, dof), rtol=1e-10)


@pytest.mark.parametrize("shapes", [(1, 1), (0.4, 3), (1.1, 800), (6, 40)])
def test_beta_fit_equals_that_of_scipy(shapes):
    sample = np.random.default_rng(0).beta(*shapes, 1000)
    assert pvalues.fit_beta(sample) == pytest.approx(
        stats.beta.fit(sample, floc=0, fscale=1)[:2], rel=1e-4
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")
@pytest.mark.parametrize("shapes", [(1, 1), (0.8, 3), (1.1, 800)])
def test_the_fit_to_a_tail_equals_the_censored_fit_of_scipy(shapes):
    sample = np.sort(np.random.default_rng(0).beta(*shapes, 1000))
    censored = stats.CensoredData(sample[:250], right=np.full(750, sample[249]))
    expected = stats.beta.fit(censored, *shapes, floc=0, fscale=1)[:2]
    found = pvalues.fit_beta_tail(sample, 250, pvalues.fit_beta(sample))
    assert found == pytest.approx(expected, rel=1e-3)


def test_gene_pvalues_hold_in_the_tail_under_strong_linkage():
    rng, dof = np.random.default_rng(0), 10_000
    scores = np.sqrt(0.85) * rng.normal(size=(100_000, 1)) + np.sqrt(0.15) * rng.normal(
        size=(100_000, 100)
    )
    best = (scores**2).max(axis=1) / dof
    observed = np.quantile(best, 0.99)
    found = [pvalues.best_pvalues(observed, each, dof)[1] for each in np.split(best, 100)]
    assert np.mean(found) == pytest.approx(0.01, rel=0.15)


def test_gene_pvalue_of_independent_variants_is_sidak():
    t = np.abs(np.random.default_rng(1).standard_t(50, (5000, 30))).max(axis=1)
    observed = stats.t.isf(0.0005, 50)
    p_perm, p_beta = pvalues.best_pvalues(observed**2 / (observed**2 + 50), t**2 / (t**2 + 50), 50)
    assert p_beta == pytest.approx(1 - 0.999**30, rel=0.15)
    assert p_perm == pytest.approx(p_beta, rel=0.25)


@pytest.mark.parametrize("tied", [20, 70, 200])
@pytest.mark.parametrize("test", [pvalues.best_pvalues, SUMMED])
def test_a_statistic_with_few_values_cannot_make_a_false_hit(test, tied):
    p_perm, p_beta = test(0.6, np.where(np.arange(1000) < tied, 0.6, 0.01), 40)
    assert p_perm == (tied + 1) / 1001
    assert p_beta > 0.4 * p_perm
    assert test(0.1, np.full(100, 0.1), 40) == (1, 1)


@pytest.mark.parametrize("level", [0.5, 0.1, 0.01, 0.001])
def test_summed_pvalues_hold_beyond_the_permutations(level):
    rng, dof = np.random.default_rng(0), 1000
    scores = np.sqrt(0.5) * (rng.normal(size=(200_000, 1)) + rng.normal(size=(200_000, 20)))
    summed = 1 - np.mean((1 - scores**2 / dof) ** -450, axis=1) ** (-1 / 450)
    observed = np.quantile(summed, 1 - level)
    found = [SUMMED(observed, each, dof)[1] for each in np.split(summed, 200)]
    assert np.median(found) == pytest.approx(level, rel=0.2 if level < 0.01 else 0.06)


@pytest.mark.parametrize("reached", [1, 2, 5])
def test_a_summed_pvalue_claims_no_less_than_the_permutations_that_reach_it(reached):
    permuted = np.sort(np.random.default_rng(0).beta(0.5, 50, 1000))
    permuted[-reached:] = 0.3  # far beyond the tail of the rest
    assert SUMMED(0.29, permuted, 100)[1] >= (reached - 0.5) / 1001


@pytest.mark.parametrize("permutations", [1, 2, 10, 100, 1000])
def test_more_evidence_never_gives_a_larger_summed_pvalue(permutations):
    permuted = np.random.default_rng(0).beta(0.5, 50, permutations)
    found = [SUMMED(r2, permuted, 100)[1] for r2 in [0, *np.geomspace(1e-5, 1 - 1e-15, 200)]]
    assert found[0] == 1
    assert found[-1] > 0
    assert (np.diff(found) <= 0).all()


def test_qvalues_are_benjamini_hochberg_and_pass_over_gaps():
    p = np.random.default_rng(2).random(200) ** 3
    p[::7] = np.nan
    q, known = pvalues.qvalues(p), ~np.isnan(p)
    np.testing.assert_allclose(q[known], stats.false_discovery_control(p[known]))
    assert np.isnan(q[~known]).all()


@pytest.mark.parametrize("share", [0, 0.1, 0.6])
def test_adaptive_qvalues_find_more_and_keep_the_false_discovery_rate(share):
    rng, true = np.random.default_rng(0), np.arange(400) < 400 * share
    # Neighbours are correlated.
    z = rng.normal(0, 0.8, (2000, 400)) + rng.normal(0, 0.6, (2000, 100)).repeat(4, axis=1)
    studies = 2 * stats.norm.sf(np.abs(z + 3 * true))
    hits = np.array([pvalues.adaptive_qvalues(p) <= 0.05 for p in studies])
    false = hits[:, ~true].sum(axis=1) / np.maximum(hits.sum(axis=1), 1)
    assert false.mean() < 0.05 + 3 * stats.sem(false)
    plain = stats.false_discovery_control(studies, axis=1) <= 0.05
    assert (hits >= plain).all()
    assert hits.sum() >= (1 + share / 10) * plain.sum()
    few = studies[0, :199]
    assert pvalues.adaptive_qvalues(few) == pytest.approx(stats.false_discovery_control(few))
