import numpy as np
import pytest
from scipy import stats

from varqtl.sparse import GeneCounts
from varqtl.stats.regression.large_effects import Curve, rescaling
from varqtl.stats.regression.least_squares import covariate_basis
from varqtl.stats.traits.weighted import weighted_traits


def records_of(means, rng):
    """Return the traits of genes with the true `means` (genes, donors) per cell."""
    n_cells = rng.integers(10, 60, means.shape[1])
    sizes = rng.lognormal(0, 0.4, n_cells.sum())
    rates = np.repeat(means, n_cells, axis=1) * sizes
    counts = GeneCounts.from_matrix(rng.poisson(rates * rng.gamma(2, 0.5, rates.shape)).T)
    offsets = np.append(0, np.cumsum(n_cells))
    return weighted_traits(counts, offsets, np.ones(len(n_cells), bool), [sizes] * len(means))


@pytest.mark.parametrize("mean", [0.003, 0.2, 1, 40])
def test_the_curve_is_the_expectation_over_negative_binomial_counts(mean):
    curve = Curve(0.3, np.array([0.02, 0.9]), np.array([0.01, 0.1]))

    def summed(mean):
        counts, shape = np.arange(30_000)[:, None], 1 / (curve.excess + 0.2)
        chances = stats.nbinom.pmf(counts, shape, shape / (shape + mean / curve.steps))
        return (chances * np.log(counts * curve.steps + 0.3)).sum(axis=0)

    expected, slopes = curve.at(np.full(2, mean), 0.2)
    np.testing.assert_allclose(expected, summed(mean), atol=2e-3)
    np.testing.assert_allclose(slopes, (summed(mean * np.exp(1e-4)) - summed(mean)) / 1e-4, 5e-3)


@pytest.mark.parametrize("molecules", [0.05, 50])
def test_the_offset_is_found_from_the_records(molecules):
    records = records_of(np.full((1, 40), molecules), np.random.default_rng(0))[0]
    assert Curve.of(records).offset == pytest.approx(2 * np.median(records["mean_noise"]), 1e-3)


def test_a_deep_gene_with_a_moderate_effect_keeps_its_beta_and_its_t():
    rng = np.random.default_rng(0)
    dosage = rng.binomial(2, 0.4, 200).astype(float)
    records = records_of(20 * np.exp(0.4 * dosage + rng.normal(0, 0.2, (1, 200))), rng)[0]
    line = stats.linregress(dosage, records["mean"])
    factors = rescaling(records, covariate_basis(np.empty((200, 0))), dosage, line.stderr)
    assert factors[0] == pytest.approx(1, abs=0.005)
    assert factors[1] == pytest.approx(factors[0])
