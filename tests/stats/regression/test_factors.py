import tracemalloc

import numpy as np
import pytest

from varqtl.stats.regression import factors as module
from varqtl.stats.regression.factors import Folds, find_factors
from varqtl.stats.regression.least_squares import covariate_basis
from varqtl.stats.traits.kinds import BULK, MEAN
from varqtl.stats.traits.records import pack


def study(genes, factors, donors=120):
    """Return hidden factors, and values in which donors differ in noise, and some are missing."""
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(factors, donors))
    noise = rng.normal(size=(genes, donors)) * np.exp(rng.uniform(0, 1.2, donors))
    values = rng.normal(0, 0.7, (genes, factors)) @ hidden + noise
    values[rng.random(values.shape) < 0.02] = np.nan
    values[-1], values[-2] = np.nan, 0.1
    return hidden, values


def found_in(values, covariates=None, noise=None):
    genes, donors = values.shape
    basis = covariate_basis(np.empty((donors, 0)) if covariates is None else covariates)
    near = Folds.of(np.arange(genes) * 10 // genes, np.arange(genes)).near
    trait, fields = (BULK, {}) if noise is None else (MEAN, {"mean_noise": noise})
    return find_factors(np.array_split(pack({trait.name: values} | fields), 3), trait, basis, near)


def explained(hidden, vectors):
    centred = hidden - hidden.mean(axis=1, keepdims=True)
    return 1 - np.linalg.lstsq(covariate_basis(vectors), centred.T)[1] / (centred**2).sum(axis=1)


@pytest.mark.parametrize(("genes", "donors"), [(1000, 120), (300, 500)])
def test_hidden_factors_are_counted_and_found_for_each_fold(genes, donors):
    hidden, values = study(genes, 3, donors)
    found = found_in(values)
    assert found.by_fold.shape == (10, donors, 6)
    assert found.components.shape == (donors, 3)
    for vectors in (found.components, *found.by_fold[:, :, :3]):
        assert explained(hidden, vectors).min() > 0.9


@pytest.mark.parametrize(("genes", "factors"), [(1000, 0), (100, 0), (40, 3)])
def test_noisy_donors_or_few_genes_give_no_factor(genes, factors):
    assert found_in(study(genes, factors)[1]).by_fold.size == 0


def test_factors_are_of_what_the_covariates_leave():
    hidden, values = study(1000, 3)
    values = np.nan_to_num(values)
    assert found_in(values, hidden[:2].T).components.shape[1] == 1
    assert found_in(values, hidden.T).by_fold.size == 0


def test_what_neighbours_share_is_a_factor_only_of_other_folds():
    _, values = study(250, 2)
    dosage = np.random.default_rng(1).binomial(2, 0.4, (1, values.shape[1]))
    values[:12] += 5 * dosage
    found = found_in(values)
    assert explained(dosage, found.by_fold[0]) < 0.15
    assert explained(dosage, found.components) < 0.15
    assert explained(dosage, found.by_fold[1]) > 0.8


def test_genes_that_are_counting_noise_do_not_drown_the_others():
    rng = np.random.default_rng(0)
    hidden, values = rng.normal(size=(1, 100)), rng.normal(size=(3000, 100))
    values[::30] += 0.3 * rng.choice([-1, 1], (100, 1)) * hidden
    noise = np.ones_like(values)
    noise[::30] = 0.01
    assert found_in(values).by_fold.size == 0
    assert explained(hidden, found_in(values, noise=noise).by_fold[0]) > 0.7


def test_a_space_of_leading_components_gives_the_factors_of_the_whole(monkeypatch):
    values = study(1000, 3, 200)[1]
    whole = found_in(values).by_fold[:, :, :3]
    monkeypatch.setattr(module, "_SPACE", 80)
    for own, exact in zip(found_in(values).by_fold, whole, strict=True):
        assert explained(exact.T, own[:, :3]).min() > 0.995


def test_many_donors_need_no_matrix_of_donors_by_donors():
    values = study(60, 1, 20_000)[1]
    tracemalloc.start()
    found = found_in(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.by_fold.size
    assert peak < 100e6


@pytest.mark.parametrize("seed", range(20))
def test_no_gene_takes_factors_from_a_gene_near_it(seed):
    rng = np.random.default_rng(seed)
    n, kinds = rng.integers(1, 400), rng.choice([1, 2, 5, 30])
    chromosomes = rng.choice(kinds + 1, n, p=rng.dirichlet(np.full(kinds + 1, 0.5))) - 1
    positions = rng.integers(0, 10**8, n) // 10**5 * 10**5
    folds = Folds.of(chromosomes, positions)
    near, same = folds.near[folds.of_genes], chromosomes[:, None] == chromosomes
    close = np.abs(positions[:, None] - positions) <= module.DISTANCE
    small = (2 * same.sum(axis=1) <= n)[:, None]
    assert near[same & (close | small) & (chromosomes >= 0)].all()
    assert not folds.near[:, chromosomes < 0].any()
    assert len(folds.near) <= 18


def test_genes_that_follow_the_factors_closely_count_most():
    rng = np.random.default_rng(0)
    hidden, values = rng.normal(size=(1, 100)), rng.normal(size=(300, 100))
    values[::15] += 3 * hidden
    values[1::2] += 0.5 * hidden
    standard = values / values.std(axis=1, keepdims=True)
    plain = np.linalg.svd(standard - standard.mean(axis=1, keepdims=True))[2][:1].T
    left = [1 - explained(hidden, each) for each in (found_in(values).by_fold[0, :, :1], plain)]
    assert left[0] < 0.8 * left[1]
