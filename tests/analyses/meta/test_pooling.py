import numpy as np
import pytest
from scipy import stats

from varqtl.analyses.meta.stats import Scores, gene_pvalues, pool


def pooled(z, dof=10**6, **columns):
    """Pool equal cohorts, whose scores are `z` (tests, cohorts)."""
    plain = dict.fromkeys(Scores._fields, 0) | dict.fromkeys(["se", "weight", "overlap"], 1)
    given = plain | {"z": z, "beta": z} | columns
    rows = Scores(
        **{name: np.broadcast_to(each, z.shape).ravel() * 1.0 for name, each in given.items()}
    )
    return pool(rows, np.full(z.size, dof), np.arange(z.size) // z.shape[1])


def test_equal_cohorts_give_stouffers_pvalue():
    z = np.random.default_rng(0).normal(0.5, 1, (50, 4))
    wanted = 2 * stats.norm.sf(np.abs(z.sum(axis=1)) / 2)
    assert pooled(z).columns()["pvalue"] == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize(("bound", "gate"), [("along", "mean_t"), ("leak", "leak_t")])
def test_a_bias_that_no_cohort_can_see_is_allowed_for_in_their_sum(bound, gate):
    z = np.full((1, 100), 0.4)
    assert pooled(z).columns()["pvalue"] < 1e-4
    assert pooled(z, **{bound: 0.45, gate: 1.9}).columns()["pvalue"] == 1
    assert pooled(-z, **{bound: 0.45, gate: 1.9}).columns()["pvalue"] < 1e-4


def test_skewed_scores_get_the_tail_of_their_sum():
    shape, z = 20, np.full((1, 5), 2.0)
    exact = 2 * stats.gamma.sf(5 * shape + z.sum() * np.sqrt(shape), 5 * shape)
    found = pooled(z, skew=2 / np.sqrt(shape)).columns()["pvalue"]
    assert found == pytest.approx(exact, rel=0.05)
    assert exact > 8 * pooled(z).columns()["pvalue"]


def test_noisier_carriers_widen_the_null_once_that_is_beyond_chance():
    z, plain = np.full((1, 4), 2.0), pytest.approx(2 * stats.norm.sf(4), rel=1e-3)
    assert pooled(z, overlap=1.3, overlap_noise=0.1).columns()["pvalue"] == plain
    found = pooled(z, overlap=4, overlap_noise=0.01).columns()["pvalue"]
    assert found == pytest.approx(2 * stats.norm.sf(2), rel=0.02)


@pytest.mark.parametrize("linkage", [0, 0.8, 0.999])
def test_a_genes_pvalue_is_uniform_under_any_linkage(linkage):
    rng, (n, variants) = np.random.default_rng(1), (20_000, 20)
    z = np.sqrt(linkage) * rng.standard_normal((n, 1))
    z = (z + np.sqrt(1 - linkage) * rng.standard_normal((n, variants))).reshape(-1, 1)
    nearness, genes = np.tile(1 / np.arange(1, variants + 1), n), np.arange(n).repeat(variants)
    found = pooled(z)
    pvalues = gene_pvalues(found, found.columns()["pvalue"], nearness, np.ones(z.size), genes)
    assert np.mean(pvalues <= 0.05) == pytest.approx(0.053, abs=0.01)
    assert np.mean(pvalues <= 0.005) == pytest.approx(0.005, abs=0.002)
