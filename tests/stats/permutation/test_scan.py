"""The kernels' runs of tests, against the plain formulas and against each test alone."""

import dataclasses

import numpy as np
import pytest
import scipy.sparse

from tests.stats.regression.nulls import fit_null
from varqtl import interrupts
from varqtl.simulation.linkage import linked_dosages
from varqtl.stats.kinship.families import Families
from varqtl.stats.permutation import run_kernel, scan
from varqtl.stats.permutation.runs import Job, SharedWork
from varqtl.stats.permutation.scan import WindowTest
from varqtl.stats.regression.covariance import DonorCovariance
from varqtl.stats.regression.least_squares import covariate_basis
from varqtl.stats.regression.null_model import estimate_effects
from varqtl.stats.regression.prepared import PreparedTrait
from varqtl.stats.regression.variants import Panel, centre, tally

KINDS = "bulk", "weighted", "foreign", "batches", "relatives", "context", "context in relatives"
KINDS += "context in bulk", "bulk with more covariates", "mean", "leaks", "leaks into the mean"
KINDS += "factors", "factors in bulk", "factors in context", "factors in relatives"
UNMIXED = [k for k in KINDS if k not in ("batches", "factors in context") and "relatives" not in k]


def trait_of(kind, basis, used, rng):
    n, options = len(used), {"guarded": "bulk" not in kind and "mean" not in kind}
    values, noise = rng.standard_t(4, n), None if "bulk" in kind else rng.uniform(0.1, 1, n)
    if "more" in kind:
        basis = np.column_stack([basis, rng.normal(size=n)])
    if kind in ("foreign", "context"):
        options["foreign"] = np.array([basis[:, 1] + rng.normal(size=n), values / 2, -values / 9])
    if "leaks" in kind:
        curves = [basis[:, 1] + rng.normal(size=n), values / 5, values / 2, -values / 9]
        options |= {"foreign": np.array(curves), "n_leaks": 2}
    if kind == "batches":
        options["covariance"] = DonorCovariance(rng.normal(0, 0.3, (n, 3)), 1 / noise)
    if "relatives" in kind:
        siblings = scipy.sparse.csr_array(np.kron(np.eye(n), 0.5 + 0.5 * np.eye(4))[:n, :n])
        options["covariance"] = DonorCovariance(families=Families.of(siblings))
        values += 2 * rng.normal(size=n)[np.arange(n) // 4]
    if "factors" in kind:
        factors, covariance = rng.normal(size=(n, 7)), options.get("covariance", DonorCovariance())
        options["covariance"] = dataclasses.replace(covariance, factors=factors)
        values += factors.sum(axis=1) / 3
    null = fit_null(np.where(used, values, np.nan), basis, noise, **options)
    assert null.whitening.mixes == (kind == "batches" or "relatives" in kind)
    if "context" in kind:
        interval = null.interval and dataclasses.replace(null.interval, is_open=True)
        null = dataclasses.replace(null, modifier=basis[used, 2], interval=interval)
    return PreparedTrait(null, used, values[used])


def jobs_of(n, kinds=KINDS):
    """Return every kind of trait, in all donors and in some, against two overlapping windows."""
    rng = np.random.default_rng(0)
    dosages = linked_dosages(np.full(90, 0.3), n, rng, 0.98).astype(np.float32)
    basis = covariate_basis(np.column_stack([rng.normal(size=(n, 2)), dosages[40]]))
    dosages[7], dosages[10:30:3, 1::9] = dosages[6], np.nan
    panel = Panel.of(dosages, np.arange(n), 0.01)
    jobs = []
    for window in (panel.window(a, b, np.arange(b - a) * 900) for a, b in ((0, 60), (35, 90))):
        for used in (np.ones(n, bool), rng.random(n) < 0.85):
            traits = [trait_of(kind, basis, used, rng) for kind in kinds]
            jobs += [Job(each, window, int(rng.integers(2**63))) for each in traits]
    return jobs, SharedWork(panel)


def answers(test, jobs, shared=None):
    """Return the columns of each job that was tested, by its number."""
    found = {}
    for scans in test.scan_all(jobs, shared):
        for place, lead in enumerate(scans.leads):
            own = scans.jobs == (job := scans.jobs[lead])
            found[job] = {name: values[own] for name, values in scans.statistics.items()}
            found[job] |= {name: values[place] for name, values in scans.genes.items()}
            found[job] |= {"rows": scans.rows[own], "lead": scans.rows[lead]}
            found[job]["collinear"] = [row for its, row in scans.collinear if its == job]
    return found


def assert_same(one, other):
    for name, values in one.items():
        if name == "possible_artefact":
            assert values == other[name]
            continue
        rtol = 1e-3 if name == "p_beta" else 1e-8
        np.testing.assert_allclose(values, other[name], rtol=rtol, atol=1e-12)


@pytest.mark.parametrize("kinds", [KINDS, UNMIXED])
@pytest.mark.parametrize("n", [45, 64, 203])
def test_every_kind_of_trait_gets_the_statistics_of_the_plain_formulas(n, kinds):
    jobs, shared = jobs_of(n, kinds)
    found = answers(WindowTest(10), jobs, shared)
    assert (shared.rows is not None) == (kinds is UNMIXED)
    for job, (trait, window, _) in enumerate(jobs):
        regressors = trait.null.regressors(centre(window.dosages, trait.used))
        effects, kept = (
            estimate_effects(trait.null, regressors),
            regressors.testable[window.patterns],
        )
        af, carriers = tally(window.dosages, trait.used, window.called)
        distinct = {"af": af, "ma_samples": carriers} | effects.columns()
        expected = {name: values[window.patterns[kept]] for name, values in distinct.items()}
        expected |= {"rows": window.rows[kept], "collinear": window.rows[~kept]}
        expected["lead"] = window.rows[effects.r2[window.patterns].round(12).argmax()]
        assert_same(expected, found[job])
        assert (40 in found[job]["collinear"]) == (trait.null.modifier is None)


@pytest.mark.parametrize("kinds", [KINDS, UNMIXED])
@pytest.mark.parametrize("name", ["summed", "best"])
def test_a_test_gets_the_same_answer_alone_and_in_a_run(name, kinds, monkeypatch):
    (jobs, shared), test = jobs_of(70, kinds), WindowTest(300, name)
    monkeypatch.setattr(scan, "_NUMBERS_AT_ONCE", 4000)
    found = answers(test, jobs, shared)
    for index, job in enumerate(jobs):
        assert_same(found[index], answers(test, [job])[0])
        assert test.scan(*job).row == found[index]["lead"]


def test_tests_that_cannot_run_leave_the_others_as_they_are():
    (trait, window, seed), test = jobs_of(70)[0][1], WindowTest(100)
    none, explained = (window.window(40, b, np.zeros(b - 40, int)) for b in (40, 41))
    jobs = [Job(trait, each, seed) for each in (explained, window, none, explained)]
    jobs.append(Job("not_expressed", window, seed))
    found = answers(test, jobs)
    assert list(found) == [1]
    assert_same(found[1], answers(test, [jobs.pop(1)])[0])
    statuses = ["collinear_variants", "no_variants", "collinear_variants", "not_expressed"]
    assert [test.scan(*job) for job in jobs] == statuses


def test_the_kernel_pauses_for_interrupts_and_goes_on_as_if_it_had_not(monkeypatch):
    (jobs, _), test, checks = jobs_of(70), WindowTest(300), []
    expected = answers(test, jobs)
    monkeypatch.setattr(interrupts, "check", lambda: checks.append(None))
    monkeypatch.setattr(run_kernel, "_WORK_PER_CALL", 0)
    for job, found in answers(test, jobs).items():
        assert_same(found, expected[job])
    assert len(checks) >= sum(each["n_permutations"] for each in expected.values()) / 32
