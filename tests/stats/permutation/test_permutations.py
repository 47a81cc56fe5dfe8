import dataclasses

import numba
import numpy as np
import pytest
from scipy import stats

from tests.reference.permutations import permute, window_statistics
from tests.stats.regression.nulls import fit_null
from varqtl.simulation.linkage import linked_dosages
from varqtl.stats.permutation import run_kernel
from varqtl.stats.permutation.lanes import WIDTH
from varqtl.stats.permutation.linkage import Steps, find_steps
from varqtl.stats.permutation.runs import PERMUTED, RESIDUALS, lay_out
from varqtl.stats.permutation.shuffles import Strata, deal, stratify
from varqtl.stats.regression.least_squares import covariate_basis
from varqtl.stats.regression.prepared import PreparedTrait
from varqtl.stats.regression.variants import Panel, centre


def distances_of(test, dosages):
    return None if test == "best" else np.linspace(0, 100_000, len(dosages))


def scanned(null, dosages, test, most, seed, used=None, stops=False):
    """Return the observed statistic, those of the permutations, and whether steps served."""
    rows, called = np.arange(len(dosages)), np.ones(dosages.shape, bool)
    window = Panel(
        rows, rows, rows, dosages.astype(np.float32), called, distances_of(test, dosages)
    )
    trait = PreparedTrait(null, called[0] if used is None else used, null.residuals)
    run = lay_out([trait], [window], [seed], test == "summed", None)
    run.tests["clipped"], run.rows[PERMUTED] = False, run.rows[RESIDUALS]
    run.tests["as_large"] = 0 if stops else -most
    _, (permuted,) = run_kernel.scan_run(run, most)
    return run.tests["observed"][0], permuted[: run.tests["done"][0]], run.tests["linked"][0]


def expected_statistics(residuals, null, dosages, test, used=None):
    used = np.ones(dosages.shape[1], bool) if used is None else used
    regressors, distances = null.regressors(centre(dosages, used)), distances_of(test, dosages)
    kept = regressors.testable
    return window_statistics(
        residuals, null, regressors.units[kept], None if distances is None else distances[kept]
    )


@numba.njit
def _deal_all(residuals, weights, ranked, seed, strata, out):
    stratify(residuals, weights, ranked, len(weights), seed, strata)
    for tile in range(len(out)):
        deal(strata, seed, tile * WIDTH, out[tile])


def dealt(residuals, weights, size, seed):
    """Return the strata, and the permutations that the kernel makes of them."""
    n, residuals = len(weights), np.ascontiguousarray(residuals)
    strata, out = Strata.room(n), np.empty((size // WIDTH + 1, n, WIDTH), np.float32)
    _deal_all(residuals, weights, np.sort(weights), seed, strata, out)
    return strata, out.transpose(0, 2, 1).reshape(-1, n)[:size].astype(float)


@numba.njit
def _has_steps(dosages, rows, steps):
    return find_steps(dosages, rows, steps)


def steps_of(dosages):
    steps = Steps.room(*dosages.shape)
    return steps if _has_steps(dosages, np.arange(len(dosages)), steps) else None


def problem(guarded, weighted=True, n=40, n_variants=30):
    rng = np.random.default_rng(0)
    basis = covariate_basis(rng.normal(size=(n, 4)))
    noise = rng.uniform(0.1, 1, n) if weighted else None
    null = fit_null(rng.standard_t(2, n), basis, noise, guarded=guarded)
    return null, rng.binomial(2, 0.15, (n_variants, n))


@pytest.mark.parametrize("test", ["summed", "best"])
@pytest.mark.parametrize(("guarded", "weighted"), [(False, False), (False, True), (True, True)])
def test_statistics_follow_a_plain_permutation_test(guarded, weighted, test):
    null, dosages = problem(guarded, weighted)
    plain = expected_statistics(
        permute(null, 10_000, np.random.default_rng(1)), null, dosages, test
    )
    ours = scanned(null, dosages, test, 50_000, 1)[1]
    assert stats.ks_2samp(ours, plain).pvalue > 0.001


@pytest.mark.parametrize("test", ["summed", "best"])
@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize(("n", "n_variants"), [(12, 1), (41, 64), (3000, 130)])
def test_each_statistic_equals_that_of_the_reference(n, n_variants, guarded, test):
    null, dosages = problem(guarded, n=n, n_variants=n_variants)
    ours = scanned(null, dosages, test, 77, 1)[1]
    _, permuted = dealt(null.residuals, null.whitening.roots, 77, 1)
    expected = expected_statistics(permuted, null, dosages, test)
    np.testing.assert_allclose(ours, expected, rtol=2e-5, atol=2e-7)


@pytest.mark.parametrize("test", ["summed", "best"])
@pytest.mark.parametrize("effect", [0, 1000])
def test_the_observed_statistic_is_that_of_the_permutations(effect, test):
    null, dosages = problem(guarded=True, n=3000)
    regressors = null.regressors(dosages - 0.3)
    null = dataclasses.replace(null, residuals=null.residuals + effect * regressors.units[7])
    ours = scanned(null, dosages, test, 1, 0)[0]
    expected = expected_statistics(null.residuals[None, :], null, dosages, test)
    assert ours == pytest.approx(expected[0], rel=1e-9)


@pytest.mark.parametrize("test", ["summed", "best"])
@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("n", [100, 128, 129, 201, 512])
def test_steps_between_linked_variants_give_the_same_statistics(n, guarded, test):
    rng = np.random.default_rng(0)
    dosages = linked_dosages(np.full(500, 0.3), n, rng, 0.995).astype(np.float32)
    dosages[::3], dosages[5::7, 11] = 2 - dosages[::3], 0.613
    used = rng.random(n) < 0.9
    basis = covariate_basis(np.column_stack([dosages[9, used], rng.normal(size=used.sum())]))
    values, noise = rng.standard_t(3, used.sum()), rng.uniform(0.1, 1, used.sum())
    null = fit_null(values, basis, noise, guarded=guarded)
    assert not null.regressors(centre(dosages, used)).testable[9]
    assert steps_of(dosages).ends[-1, -1] < 0.15 * dosages.size
    _, ours, linked = scanned(null, dosages, test, 450, 1, used)
    assert linked
    _, permuted = dealt(null.residuals, null.whitening.roots, 450, 1)
    np.testing.assert_allclose(
        ours, expected_statistics(permuted, null, dosages, test, used), rtol=3e-5
    )


def test_dosages_that_all_differ_have_no_steps():
    assert steps_of(np.random.default_rng(0).uniform(0, 2, (20, 50)).astype(np.float32)) is None


def test_strata_are_equal_runs_of_the_donors_by_weight_also_where_weights_tie():
    rng = np.random.default_rng(0)
    weights = rng.integers(1, 4, 40).astype(float)
    found = dealt(rng.normal(size=40), weights, 1, 0)[0].donors
    expected = np.argsort(weights, kind="stable")
    assert (np.sort(found.reshape(4, 10)) == np.sort(expected.reshape(4, 10))).all()


def test_every_order_is_equally_likely():
    _, shuffled = dealt(np.arange(4.0), np.ones(4), 96_000, 2)
    # The lanes hold four rotations of eight shuffles.
    for turn in shuffled.reshape(-1, 4, 8, 4).swapaxes(0, 1):
        orders, counts = np.unique(turn.reshape(-1, 4), axis=0, return_counts=True)
        assert len(orders) == 24
        assert stats.chisquare(counts).pvalue > 0.001


def test_rotations_count_as_independent_where_neighbouring_donors_are_alike():
    rng, n = np.random.default_rng(0), 200
    null = fit_null(rng.normal(size=n), np.ones((n, 1)))
    found = scanned(null, np.repeat([[0, 2]], n // 2, axis=1), "best", 64_000, 0)[1]
    counts = (found > np.quantile(found, 0.9)).reshape(-1, 128).sum(axis=1)
    assert counts.var() < 1.2 * 128 * 0.1 * 0.9


def rejections(cohorts, rng):
    """Return the share of (values, noise, dosages) that no more than 4 of 99 permutations beat."""
    found = []
    for values, noise, dosages in cohorts:
        null = fit_null(values, np.ones((len(values), 1)), noise, guarded=True)
        best, maxima, _ = scanned(null, dosages, "best", 99, rng.integers(2**63))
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
    rng, lengths = np.random.default_rng(0), {True: set(), False: set()}
    dosages = rng.binomial(2, 0.15, (30, 40))
    for seed in range(200):
        null = fit_null(rng.normal(size=40), np.ones((40, 1)))
        observed, whole, _ = scanned(null, dosages, "best", 1000, seed)
        stopped = scanned(null, dosages, "best", 1000, seed, stops=True)[1]
        np.testing.assert_array_equal(stopped, whole[: len(stopped)])
        if not 0.08 < (pvalue := np.mean(whole >= observed)) < 0.5:
            lengths[pvalue >= 0.5].add(len(stopped))
    assert lengths == {True: {run_kernel.BATCH}, False: {1000}}


def test_a_gene_stops_at_the_fewest_permutations_that_show_it_null():
    enough = run_kernel._enough(100_000)
    done = run_kernel.BATCH * np.arange(1, len(enough) + 1)
    assert (stats.binom.sf(enough - 1, done, 0.1) < 1e-3).all()
    assert (stats.binom.sf(enough - 2, done, 0.1) >= 1e-3).all()
