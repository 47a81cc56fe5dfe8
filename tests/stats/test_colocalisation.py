import itertools

import numpy as np
import pytest
from scipy import stats

from varqtl.stats.colocalisation import approximate_log_bfs, hypotheses, trait_sd
from verification.peers import RSCRIPT, coloc_in_r


def test_hypotheses_are_the_sums_over_all_configurations():
    first, second = np.random.default_rng(0).normal(6, 3, (2, 7))
    sums = np.zeros(5)
    for i, j in itertools.product([None, *range(7)], repeat=2):
        which = 4 if i == j is not None else (i is not None) + 2 * (j is not None)
        evidence = (0 if i is None else first[i]) + (0 if j is None else second[j])
        sums[which] += [1, 1e-4, 1e-4, 1e-8, 5e-6][which] * np.exp(evidence)
    assert hypotheses(first, second) == pytest.approx(sums / sums.sum())


def test_overwhelming_evidence_and_a_lone_variant_stay_finite():
    assert hypotheses(np.array([5e3, 0]), np.array([9e3, 0]))[4] == pytest.approx(1)
    assert hypotheses(np.array([5e3, 0]), np.array([0, 9e3]))[3] == pytest.approx(1)
    assert hypotheses(np.array([20.0]), np.array([20.0]))[3] == 0


def test_the_bayes_factor_is_a_ratio_of_normal_densities():
    beta, se = np.array([0.1, -0.02]), np.array([0.02, 0.05])
    expected = stats.norm.logpdf(beta, 0, np.hypot(se, 0.2)) - stats.norm.logpdf(beta, 0, se)
    assert approximate_log_bfs(beta, se, 0.2) == pytest.approx(expected)


def test_the_unit_of_a_trait_is_found_from_its_errors():
    f, unknown = np.linspace(0.05, 0.9, 9), np.full(9, np.nan)
    se = 1 / np.sqrt(2 * f * (1 - f) * 50_000)
    assert trait_sd(40 * se, f, np.full(9, 50_000)) == pytest.approx(40)
    assert trait_sd(se, f, unknown) == pytest.approx(1)
    # Without N, large units must still leave the prior wider than the errors.
    assert 0.15 * trait_sd(400 * se, f, unknown) > 2 * np.median(400 * se)


@pytest.mark.skipif(not RSCRIPT, reason="set VARQTL_RSCRIPT to an Rscript with coloc")
def test_probabilities_agree_with_coloc():
    rng = np.random.default_rng(1)
    se = rng.uniform(0.01, 0.03, 50)
    pairs = [(rng.normal(0, 5, 50), rng.normal(0, 2, 50) * se, se, 0.2) for _ in range(10)]
    ours = [hypotheses(own, approximate_log_bfs(*gwas)) for own, *gwas in pairs]
    assert np.array(ours) == pytest.approx(coloc_in_r(pairs), abs=1e-6)
