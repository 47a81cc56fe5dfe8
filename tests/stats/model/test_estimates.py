import numpy as np
import pytest
from scipy import stats

from tests.reference.cohorts import Cohort, draw_counts
from tests.stats.model.comparison import fit
from tests.stats.model.recovery import coverage, recover
from varqtl.stats.model import STATUSES


@pytest.fixture(scope="module")
def paper(data):
    return recover(data, np.random.default_rng(1), 200)


def test_batch_effects_are_recovered_at_the_papers_design(paper):
    fits, truth = paper
    assert np.polyfit(truth["beta"].ravel(), fits.beta.ravel(), 1)[0] == pytest.approx(1, abs=0.03)
    assert np.corrcoef(truth["beta"].ravel(), fits.beta.ravel())[0, 1] > 0.9


@pytest.mark.parametrize(("name", "bias"), [("mean", 0.02), ("variance", 0.1), ("dispersion", 0.1)])
def test_latent_moments_are_recovered_at_the_papers_design(paper, name, bias):
    fits, truth = paper
    assert np.median(getattr(fits, name) / truth[name]) == pytest.approx(1, abs=bias)
    assert stats.spearmanr(truth[name].ravel(), getattr(fits, name).ravel()).statistic > 0.9


def test_intervals_for_the_mean_cover_the_truth_at_the_papers_design(paper):
    fits, truth = paper
    assert 0.92 <= coverage(fits, "mean", truth["mean"]) <= 0.97


@pytest.mark.parametrize(
    ("depth", "phi", "pi"),
    [(5, 0.0, 0.0), (5, 0.3, 0.0), (5, 0.0, 0.2), (0.5, 0.5, 0.0), (0.5, 0.3, 0.2)],
)
def test_errors_on_a_boundary_describe_the_scatter(depth, phi, pi):
    rng = np.random.default_rng(2)
    sizes = rng.lognormal(0, 0.4, 400)
    counts = draw_counts(rng, np.tile(depth * sizes, (2000, 1)), phi, pi)
    fits = fit(Cohort(counts, sizes, np.zeros(400, int)))
    on_bound = fits.status == STATUSES.index("boundary")
    assert on_bound.mean() > 0.4
    assert 0.92 <= coverage(fits, "mean", (1 - pi) * depth) <= 0.97
    for name in ("variance", "dispersion"):
        errors = getattr(fits, f"{name}_se")[on_bound]
        assert (errors > 0).all()
        # At the Poisson corner the bound cuts the scatter to 0.58 of the error.
        assert 0.75 < np.median(errors) / getattr(fits, name).std() < (2 if phi + pi == 0 else 1.25)
