import dataclasses

import numpy as np
import pytest
from scipy import stats

from tests.reference.permutations import permute, window_statistics
from varqtl.association.evidence import Evidence
from varqtl.association.least_squares import covariate_basis
from varqtl.association.linkage import Steps
from varqtl.association.permutations import Permutations
from varqtl.association.regression import estimate_effects, fit_null
from varqtl.association.shuffles import Strata
from varqtl.association.variants import centre
from varqtl.simulation.linkage import linked_dosages


def permuted_statistics(null, regressors, evidence, observed, most, rng, linked=None):
    return Permutations(null, regressors, evidence, rng, linked).run(observed, most)


def dealt(strata, size, rng):
    draws, normals = strata.draw(size, rng)
    permuted = np.empty((len(strata.donors), strata.width(len(draws))), np.float32)
    strata.deal(draws, normals, permuted)
    return permuted.T[:size].astype(float)


def problem(guarded, weighted=True, n=40, n_variants=30):
    rng = np.random.default_rng(0)
    basis = covariate_basis(rng.normal(size=(n, 4)))
    noise = rng.uniform(0.1, 1, n) if weighted else None
    null = fit_null(rng.standard_t(2, n), basis, noise, guarded=guarded)
    return null, null.regressors(rng.binomial(2, 0.15, (n_variants, n)) - 0.3)


def evidence_of(test, null, n_variants):
    """Return the kernel's description of a test, and the reference's."""
    if test == "best":
        return Evidence(), None
    distances = np.linspace(0, 100_000, n_variants)
    return Evidence.summed(distances, np.arange(n_variants), n_variants, null.dof), distances


@pytest.mark.parametrize("test", ["summed", "best"])
@pytest.mark.parametrize(("guarded", "weighted"), [(False, False), (False, True), (True, True)])
def test_statistics_follow_a_plain_permutation_test(guarded, weighted, test):
    null, regressors = problem(guarded, weighted)
    rng, (evidence, distances) = (
        np.random.default_rng(1),
        evidence_of(test, null, len(regressors.units)),
    )
    plain = window_statistics(permute(null, 10_000, rng), null, regressors.units, distances)
    ours = permuted_statistics(null, regressors, evidence, 1.0, 50_000, rng)
    assert stats.ks_2samp(ours, plain).pvalue > 0.001


@pytest.mark.parametrize("test", ["summed", "best"])
@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize(("n", "n_variants"), [(12, 1), (41, 64), (3000, 130)])
def test_each_statistic_equals_that_of_the_reference(n, n_variants, guarded, test):
    null, regressors = problem(guarded, n=n, n_variants=n_variants)
    evidence, distances = evidence_of(test, null, n_variants)
    ours = permuted_statistics(null, regressors, evidence, 1, 77, np.random.default_rng(1))
    rng = np.random.default_rng(1)
    strata = Strata.of(null.residuals, null.whitening.roots, rng)
    permuted = dealt(strata, 77, rng)
    expected = window_statistics(permuted, null, regressors.units, distances)
    np.testing.assert_allclose(ours, expected, rtol=2e-5, atol=2e-7)


@pytest.mark.parametrize("test", ["summed", "best"])
@pytest.mark.parametrize("effect", [0, 1000])
def test_the_observed_statistic_is_that_of_the_permutations(effect, test):
    null, regressors = problem(guarded=True, n=3000)
    null = dataclasses.replace(null, residuals=null.residuals + effect * regressors.units[7])
    evidence, distances = evidence_of(test, null, len(regressors.units))
    effects = estimate_effects(null, regressors)
    expected = window_statistics(null.residuals[None, :], null, regressors.units, distances)
    assert evidence.statistic(effects.r2, effects.guard) == pytest.approx(expected[0], rel=1e-9)


@pytest.mark.parametrize("test", ["summed", "best"])
@pytest.mark.parametrize("guarded", [False, True])
def test_steps_between_linked_variants_give_the_same_statistics(guarded, test):
    rng = np.random.default_rng(0)
    dosages = linked_dosages(np.full(500, 0.3), 201, rng, 0.995).astype(np.float32)
    dosages[::3], dosages[5::7, 11] = 2 - dosages[::3], 0.613
    used = rng.random(201) < 0.9
    basis = covariate_basis(np.column_stack([dosages[9, used], rng.normal(size=used.sum())]))
    values, noise = rng.standard_t(3, used.sum()), rng.uniform(0.1, 1, used.sum())
    null = fit_null(values, basis, noise, guarded=guarded)
    regressors, steps = null.regressors(centre(dosages, used)[0]), Steps.of(dosages)
    assert not regressors.testable[9]
    assert steps.bounds[-1] < 0.15 * dosages.size
    scan = null, regressors, evidence_of(test, null, 500)[0], 1.0, 450
    plain, stepped = (
        permuted_statistics(*scan, np.random.default_rng(1), linked)
        for linked in (None, (steps, used))
    )
    assert (stepped != plain).any()
    np.testing.assert_allclose(stepped, plain, rtol=3e-5)


def test_dosages_that_all_differ_have_no_steps():
    assert Steps.of(np.random.default_rng(0).uniform(0, 2, (20, 50)).astype(np.float32)) is None


def test_strata_are_equal_runs_of_the_donors_by_weight_also_where_weights_tie():
    rng = np.random.default_rng(0)
    weights = rng.integers(1, 4, 40).astype(float)
    found = Strata.of(rng.normal(size=40), weights, rng).donors
    expected = np.argsort(weights, kind="stable")
    assert (np.sort(found.reshape(4, 10)) == np.sort(expected.reshape(4, 10))).all()


def test_every_order_is_equally_likely():
    rng = np.random.default_rng(2)
    shuffled = dealt(Strata.of(np.arange(4.0), np.ones(4), rng), 96_000, rng)
    for turn in range(4):
        orders, counts = np.unique(shuffled[turn::4], axis=0, return_counts=True)
        assert len(orders) == 24
        assert stats.chisquare(counts).pvalue > 0.001


def test_rotations_count_as_independent_where_neighbouring_donors_are_alike():
    rng, n = np.random.default_rng(0), 200
    null = fit_null(rng.normal(size=n), np.ones((n, 1)))
    regressors = null.regressors(np.repeat([[-1.0, 1.0]], n // 2, axis=1))
    found = permuted_statistics(null, regressors, Evidence(), 1.0, 40_000, rng)
    counts = (found > np.quantile(found, 0.9)).reshape(-1, 100).sum(axis=1)
    assert counts.var() < 1.2 * 100 * 0.1 * 0.9


def rejections(cohorts, rng):
    """Return the share of (values, noise, dosages) that no more than 4 of 99 permutations beat."""
    found = []
    for values, noise, dosages in cohorts:
        null = fit_null(values, np.ones((len(values), 1)), noise, guarded=True)
        regressors = null.regressors(dosages - dosages.mean(axis=1, keepdims=True))
        best = estimate_effects(null, regressors).r2.max()
        maxima = permuted_statistics(null, regressors, Evidence(), best, 99, rng)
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
    null, regressors = problem(guarded=False)

    def run(observed):
        rng = np.random.default_rng(3)
        return permuted_statistics(null, regressors, Evidence(), observed, 1000, rng)

    maxima = run(1.0)
    assert len(run(np.quantile(maxima, 0.92))) == 1000
    np.testing.assert_array_equal(run(np.median(maxima)), maxima[:100])
