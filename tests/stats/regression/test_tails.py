"""The far tail, against dealing the genotypes at random."""

import numpy as np
import pytest
from scipy import special, stats

from tests.stats.regression.nulls import fit_null
from varqtl.stats.regression.null_model import estimate_effects

N = 100
QUANTILES = (np.arange(N) + 0.5) / N
NORMAL = np.random.default_rng(0).permutation(stats.norm.ppf(QUANTILES))
OUTLYING = NORMAL + 10 * (np.arange(N) < 3)
RARE, EVEN = np.repeat([2.0, 1.0, 0.0], [1, 14, 85]), np.ones(N)


def columns(values, dosages, noise=EVEN):
    null = fit_null(values, np.ones((N, 1)), noise)
    centred = dosages - dosages.mean(axis=1, keepdims=True)
    return estimate_effects(null, null.regressors(centred)).columns()


@pytest.mark.parametrize("noise", [EVEN, np.geomspace(0.5, 5, N)])
@pytest.mark.parametrize("values", [OUTLYING, np.exp(NORMAL)])
def test_skewed_values_reach_no_level_more_often_than_chance(values, noise):
    dealt = np.random.default_rng(1).permuted(np.tile(RARE, (40_000, 1)), axis=1)
    assert np.mean(columns(values, dealt, None)["pvalue"] <= 5e-4) >= 2.5 * 5e-4
    assert 0.2 * 5e-4 <= np.mean(columns(values, dealt, noise)["pvalue"] <= 5e-4) <= 1.3 * 5e-4


def test_normal_values_keep_their_pvalue():
    scores = NORMAL + np.linspace(1, 4, 40)[:, None] * np.random.default_rng(2).normal(size=(40, N))
    dosages = np.digitize(stats.zscore(scores, axis=1), [-0.67, 0.67]).astype(float)
    plain, found = (columns(NORMAL, dosages, each)["neg_log_pvalue"] for each in (None, EVEN))
    assert plain.max() > 8
    assert found == pytest.approx(plain, rel=0.02)


def test_three_outlying_carriers_claim_no_more_than_their_number_allows():
    found = columns(OUTLYING + 100 * (np.arange(N) < 3), 1.0 * (np.arange(N) < 3)[None])
    assert found["pvalue"] == pytest.approx(2 / special.comb(N, 3), rel=0.05)
    assert 2 * stats.t.sf(found["beta"] / found["se"], N - 2) == pytest.approx(found["pvalue"])


def test_a_bulk_phenotype_is_plain_least_squares():
    fit, found = stats.linregress(RARE, OUTLYING), columns(OUTLYING, RARE[None], None)
    assert (found["se"], found["pvalue"]) == pytest.approx((fit.stderr, fit.pvalue))


@pytest.mark.parametrize("values", [RARE + NORMAL / 1000, OUTLYING, 1 / QUANTILES**2])
def test_any_dosages_get_one_pvalue_whichever_allele_is_counted(values):
    rng = np.random.default_rng(3)
    near = np.where(rng.random((200, N)) < rng.random((200, 1)), RARE, rng.permutation(RARE))
    dosages = np.vstack([near, 2.0 * (near > 0), near * rng.uniform(0.1, 0.2, near.shape)])
    found, flipped = (columns(values, each)["neg_log_pvalue"] for each in (dosages, 2 - dosages))
    assert (found <= columns(values, dosages, None)["neg_log_pvalue"] + 1e-6).all()
    assert found == pytest.approx(flipped, rel=1e-3)
