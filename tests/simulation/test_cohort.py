import numpy as np
import pytest
from scipy import stats

from varqtl.simulation.cohort import simulate_cohort
from varqtl.simulation.expression import relative_expression
from varqtl.simulation.linkage import linked_dosages
from varqtl.simulation.recipe import Recipe
from varqtl.sparse import GeneCounts
from varqtl.stats.traits.thinning import mean_matching, thin


@pytest.mark.parametrize(
    ("family", "variance"),
    [
        ("gamma", 0.4),
        ("point-gamma", 0.4),
        ("lognormal", 0.4),
        ("constant", 0),
        ("rare-bursts", 0.667),
    ],
)
def test_each_family_has_its_moments(family, variance):
    draws = relative_expression(family, np.full(2_000_000, 0.4), np.random.default_rng(0))
    assert draws.mean() == pytest.approx(1, abs=0.003)
    assert draws.var() == pytest.approx(variance, rel=0.05)


def test_variants_have_their_frequencies_and_are_linked():
    dosages = linked_dosages(np.array([0.1, 0.3, 0.3]), 50_000, np.random.default_rng(0))
    np.testing.assert_allclose(dosages.mean(axis=1) / 2, [0.1, 0.3, 0.3], atol=0.005)
    assert np.mean(dosages[1] == 1) == pytest.approx(0.42, abs=0.01)
    assert 0.6 < np.corrcoef(dosages)[1, 2] < 0.8


def test_the_truth_describes_the_donors():
    cohort = simulate_cohort(
        Recipe(donors=2000, cells=(1, 1), genes=8, mean_qtls=2, dispersion_qtls=2)
    )
    assert len(cohort.truth) == 4
    for planted in cohort.truth.itertuples():
        trait = cohort.means if planted.trait == "mean" else cohort.dispersions
        values = np.log(trait[cohort.genes["gene_id"] == planted.gene_id][0])
        dosage = cohort.dosages[cohort.variants["variant"] == planted.variant][0]
        assert stats.linregress(dosage, values).slope == pytest.approx(planted.effect, abs=0.02)


def test_thinning_changes_the_mean_and_not_the_dispersion():
    rng, n = np.random.default_rng(0), 200_000
    counts = GeneCounts.from_matrix(rng.poisson(rng.gamma(2, 2, (2 * n, 1))))
    thinned = thin(counts, np.array([0, n, 2 * n]), np.array([1, 0.25]), rng)
    cells = np.bincount(thinned.cells, thinned.counts, 2 * n).reshape(2, n)
    means = cells.mean(axis=1)
    np.testing.assert_allclose(means, [4, 1], rtol=0.01)
    np.testing.assert_allclose((cells.var(axis=1) - means) / means**2, 0.5, atol=0.02)


def test_mean_matching_brings_each_genotype_to_the_lowest():
    molecules, exposures = np.array([10.0, 30, 5, 0]), np.array([1.0, 3, 2, 1])
    keep = mean_matching(molecules, exposures, np.array([0, 0.2, 1, 2]))
    np.testing.assert_allclose(keep, [0.25, 0.25, 1, 1])
