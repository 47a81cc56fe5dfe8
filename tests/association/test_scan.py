"""The kernels' runs of tests, against the plain formulas and against each test alone."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse

from tests.association.nulls import fit_null
from varqtl import interrupts
from varqtl.association import permutations
from varqtl.association.covariance import DonorCovariance
from varqtl.association.families import Families
from varqtl.association.least_squares import covariate_basis
from varqtl.association.prepared import PreparedTrait
from varqtl.association.regression import estimate_effects
from varqtl.association.runs import SharedWork
from varqtl.association.scan import Job, WindowTest
from varqtl.association.variants import Panel, centre, tally
from varqtl.simulation.linkage import linked_dosages

KINDS = "bulk", "weighted", "foreign", "batches", "relatives", "context", "context in relatives"
KINDS += "context in bulk", "bulk with more covariates"


def trait_of(kind, basis, used, rng):
    n, options = len(used), {"guarded": "bulk" not in kind}
    values, noise = rng.standard_t(4, n), None if "bulk" in kind else rng.uniform(0.1, 1, n)
    if "more" in kind:
        basis = np.column_stack([basis, rng.normal(size=n)])
    if kind == "foreign":
        options["foreign"] = np.array([basis[:, 1] + rng.normal(size=n), values / 2, -values / 9])
    if kind == "batches":
        options["covariance"] = DonorCovariance(rng.normal(0, 0.3, (n, 3)), 1 / noise)
    if "relatives" in kind:
        siblings = scipy.sparse.csr_array(np.kron(np.eye(n), 0.5 + 0.5 * np.eye(4))[:n, :n])
        options["covariance"] = DonorCovariance(families=Families.of(siblings))
        values += 2 * rng.normal(size=n)[np.arange(n) // 4]
    null = fit_null(np.where(used, values, np.nan), basis, noise, **options)
    assert null.whitening.mixes == (kind == "batches" or "relatives" in kind)
    if "context" in kind:
        null = dataclasses.replace(null, modifier=basis[used, 2])
    return PreparedTrait(null, used, values[used])


def jobs_of(n, seed=0):
    """Return every kind of trait, in all donors and in some, against two overlapping windows."""
    rng = np.random.default_rng(seed)
    dosages = linked_dosages(np.full(90, 0.3), n, rng, 0.98).astype(np.float32)
    basis = covariate_basis(np.column_stack([rng.normal(size=(n, 2)), dosages[40]]))
    dosages[7], dosages[10:30:3, 1::9] = dosages[6], np.nan
    panel = Panel.of(dosages, np.arange(n), 0.01)
    shared, jobs = SharedWork(panel), []
    for window in (panel.window(a, b, np.arange(b - a) * 900) for a, b in ((0, 60), (35, 90))):
        for used in (np.ones(n, bool), rng.random(n) < 0.85):
            traits = [trait_of(kind, basis, used, rng) for kind in KINDS]
            jobs += [Job(each, window, int(rng.integers(2**63)), shared) for each in traits]
    return jobs


def assert_same(one, other):
    assert (one.lead, one.n_permutations, one.p_perm) == (
        other.lead,
        other.n_permutations,
        other.p_perm,
    )
    assert one.p_beta == pytest.approx(other.p_beta, rel=1e-3)
    for name, values in one.statistics.items():
        np.testing.assert_allclose(values, other.statistics[name], rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("n", [45, 64, 203])
def test_every_kind_of_trait_gets_the_statistics_of_the_plain_formulas(n):
    jobs = jobs_of(n)
    for (trait, window, *_), found in zip(jobs, WindowTest(10).scan_all(jobs), strict=True):
        regressors = trait.null.regressors(centre(window.dosages, trait.used))
        effects, testable = estimate_effects(trait.null, regressors), regressors.testable
        af, carriers = tally(window.dosages, trait.used, window.called)
        kept = testable[window.patterns]
        assert found.rows.tolist() == window.rows[kept].tolist()
        assert found.collinear.tolist() == window.rows[~kept].tolist()
        assert (40 in found.collinear) == (trait.null.modifier is None)
        expected = {"af": af, "ma_samples": carriers, "beta": effects.beta, "se": effects.se}
        for name, values in expected.items():
            own = values[window.patterns[kept]]
            np.testing.assert_allclose(found.statistics[name], own, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("name", ["summed", "best"])
def test_a_test_gets_the_same_answer_alone_and_in_a_run(name):
    jobs, test = jobs_of(70), WindowTest(300, name)
    for job, found in zip(jobs, test.scan_all(jobs), strict=True):
        assert_same(found, test.scan(*job[:3]))


def test_tests_that_cannot_run_keep_their_places_among_the_others():
    trait, window, seed, _ = jobs_of(70)[1]
    none, explained = (window.window(40, b, np.zeros(b - 40, int)) for b in (40, 41))
    jobs = [Job(trait, each, seed) for each in (explained, window, none, explained)]
    found = WindowTest(100).scan_all([*jobs, Job("not_expressed", window, seed)])
    assert_same(found.pop(1), WindowTest(100).scan(trait, window, seed))
    assert found == ["collinear_variants", "no_variants", "collinear_variants", "not_expressed"]
    assert WindowTest(100).scan(trait, explained, seed) == "collinear_variants"


def test_the_kernel_pauses_for_interrupts_and_goes_on_as_if_it_had_not(monkeypatch):
    jobs, test, checks = jobs_of(70), WindowTest(300), []
    monkeypatch.setattr(interrupts, "check", lambda: checks.append(None))
    expected = test.scan_all(jobs)
    checks.clear()
    monkeypatch.setattr(permutations, "_WORK_PER_CALL", 0)
    for one, other in zip(test.scan_all(jobs), expected, strict=True):
        assert_same(one, other)
    assert len(checks) >= sum(each.n_permutations for each in expected) / 32
