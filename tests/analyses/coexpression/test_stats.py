import numpy as np
import pytest
from scipy import stats

from varqtl.analyses.coexpression.stats import among_partners, nested_qvalues
from varqtl.analyses.coexpression.summed import Blocks, Evidence


def summed(seed, effect=0.0, family=1, n=160, partners=400):
    """Partners share three factors and their families, and carriers are twice as noisy."""
    rng, families = np.random.default_rng(seed), np.arange(n) // family
    dosage = rng.binomial(1, 0.3, n)[families] + rng.binomial(1, 0.3, n)
    covariates = np.column_stack([np.ones(n), rng.standard_normal((n, 15))])
    values = rng.standard_normal((partners, n)) * np.sqrt(1 + dosage)
    values += rng.standard_normal((partners, n))[:, families]
    values += rng.normal(0, 0.1, (partners, 3)) @ rng.standard_normal((3, n))
    values += effect * rng.choice([-1, 1], (partners, 1)) * dosage
    evidence = Evidence(np.ones(n), covariates, dosage.astype(float), Blocks(families), seed)
    z = np.concatenate([evidence.add(some) for some in np.split(values.astype(np.float32), 2)])
    return evidence.pvalue(), z


@pytest.mark.parametrize("family", [1, 4])
def test_the_sum_is_calibrated_where_genotypes_differ_in_noise(family):
    pvalues = [summed(seed, family=family)[0] for seed in range(100)]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.001


def test_many_weak_partners_add_up():
    pvalue, z = summed(0, effect=0.25)
    assert among_partners(2 * stats.norm.sf(np.abs(z)), len(z)).min() > 1e-4
    assert pvalue < 1e-7


def test_one_large_family_has_no_sum():
    assert np.isnan(summed(0, family=160)[0])


@pytest.mark.parametrize("seed", range(5))
def test_nested_qvalues_select_as_benjamini_and_bogomolov_do(seed):
    rng = np.random.default_rng(seed)
    of_genes = stats.false_discovery_control(rng.random(30) ** 4)
    owners, within = rng.integers(30, size=200), rng.random(200) ** 5
    nested = nested_qvalues(within, of_genes[owners], of_genes)
    for rate in rng.random(20) / 2:
        selected = of_genes <= rate
        assert ((nested <= rate) == selected[owners] & (within <= rate * selected.mean())).all()
