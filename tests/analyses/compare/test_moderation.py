import numpy as np
import pytest

from varqtl.analyses.compare.moderation import moderate


def test_a_known_prior_and_its_trend_are_recovered():
    rng, n = np.random.default_rng(0), 20_000
    feature = rng.uniform(-1, 1, n)
    true = np.exp(feature) * 6 / rng.chisquare(6, n)
    seen = true * rng.chisquare(3, n) / 3
    posterior, dof = moderate(seen, np.full(n, 3.0), feature[:, None])
    assert dof[0] == pytest.approx(3 + 6, rel=0.06)
    ratios = posterior / ((6 * np.exp(feature) + 3 * seen) / 9)
    assert np.abs(ratios - 1).max() < 0.1


def test_a_few_genes_keep_their_own_variances():
    variances = np.array([0.5, 1.0, 2.0])
    posterior, dof = moderate(variances, np.full(3, 2.0), np.zeros((3, 1)))
    assert (list(posterior), list(dof)) == (list(variances), [2, 2, 2])
