import numpy as np
import pytest
from scipy import stats

from varqtl.stats.regression.tails import tail_log_pvalue

N = 400
CARRIERS = (np.arange(N) < 40).astype(float)
QUANTILES = (np.arange(N) + 0.5) / N


@pytest.mark.parametrize("pvalue", [1e-3, 1e-6, 1e-9])
def test_normal_residuals_keep_their_pvalue(pvalue):
    found = tail_log_pvalue(np.arange(N) % 3.0, stats.norm.ppf(QUANTILES), np.log(pvalue))
    assert found == pytest.approx(np.log(pvalue), abs=0.15)


def test_skewed_residuals_get_the_tail_of_their_redraws():
    residuals, rng = stats.lognorm.ppf(QUANTILES, 0.8), np.random.default_rng(0)
    weights = (CARRIERS - CARRIERS.mean()) / np.linalg.norm(CARRIERS - CARRIERS.mean())
    standard = stats.zscore(residuals).astype(np.float32)
    scores = standard[rng.integers(N, size=(100_000, N), dtype=np.int16)] @ weights
    nominal, drawn = 2 * stats.norm.sf(4), np.mean(np.abs(scores) > 4)
    assert drawn > 8 * nominal
    found = tail_log_pvalue(CARRIERS, residuals, np.log(nominal))
    assert np.exp(found) == pytest.approx(drawn, rel=0.3)


@pytest.mark.parametrize("log_pvalue", [-1, -30, -200, -5000])
@pytest.mark.parametrize("residuals", [CARRIERS, QUANTILES, 1 / QUANTILES**2])
def test_any_score_gets_a_probability(residuals, log_pvalue):
    assert tail_log_pvalue(CARRIERS, residuals, log_pvalue) <= 0
