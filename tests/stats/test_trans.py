import numpy as np
import pytest
from scipy import stats

from tests.stats.regression.nulls import fit_null
from varqtl.stats import trans
from varqtl.stats.regression.covariance import DonorCovariance
from varqtl.stats.regression.least_squares import covariate_basis
from varqtl.stats.regression.null_model import estimate_effects
from varqtl.stats.regression.prepared import PreparedTrait
from varqtl.stats.regression.pvalues import nominal_pvalues
from varqtl.stats.regression.variants import centre

N, THRESHOLD = 120, 1e-3


@pytest.mark.parametrize("kind", ["equal", "tiny units", "weighted", "missing", "batches"])
def test_the_screen_keeps_every_pair_under_the_threshold_and_few_others(kind):
    rng = np.random.default_rng(0)
    dosages = rng.binomial(2, rng.uniform(0.05, 0.5, (2500, 1)), (2500, N)).astype(np.float32)
    basis, covariance = covariate_basis(rng.standard_normal((N, 8))), DonorCovariance()
    if kind == "batches":
        covariance = DonorCovariance(np.eye(6)[np.arange(N) % 6] / 6, np.full(N, 50.0))
    adjusted, rows, expected = trans.adjusted(dosages, basis), [], set()
    for gene in range(40):
        used = rng.random(N) > (0.1 if kind == "missing" else 0)
        noise = None if kind in ("equal", "tiny units") else rng.lognormal(0, 1, used.sum())
        values = rng.normal(0, 1 if noise is None else np.sqrt(noise + 0.2), used.sum())
        values *= 1e-30 if kind == "tiny units" else 1
        null = fit_null(values, basis[used], noise, covariance=covariance)
        rows.append(trans.screen_rows(PreparedTrait(null, used, values), adjusted[:32], THRESHOLD))
        r2 = estimate_effects(null, null.regressors(centre(dosages, used))).r2
        expected |= {(gene, v) for v in np.flatnonzero(nominal_pvalues(r2, null.dof) <= THRESHOLD)}
    scores, weights = np.array(rows, np.float32).transpose(1, 0, 2)
    found = {(gene, v) for gene, own in trans.screen(scores, weights, adjusted) for v in own}
    assert len(expected) > 50
    assert expected <= found
    assert len(found) <= len(expected) * (1.05 if noise is None else 6)


def test_a_locus_is_led_by_its_strongest_variant():
    positions = np.array([1, 2, 5, 9, 20]) * 1_000_000
    assert list(trans.leads(np.array([1.0, 3, 2, 2.5, 0]), positions)) == [1, 3]


def test_qvalues_are_those_of_all_pairs():
    pvalues = np.sort(np.random.default_rng(0).random(5000) ** 3)
    expected = stats.false_discovery_control(np.append(pvalues[:20], np.ones(4980)))[:20]
    assert trans.locus_qvalues(pvalues[:20][::-1], 5000)[::-1] == pytest.approx(expected)
