import numpy as np
import pytest
from scipy import optimize, stats

from varqtl.stats.regression.interval import Interval, move_scores


def test_a_moved_score_is_the_least_that_any_mixture_of_the_curves_leaves():
    rng = np.random.default_rng(0)
    for score, bounds in zip(rng.normal(0, 2, 30), rng.normal(size=(30, 3)), strict=True):
        # The least t with |score − bounds · mixture| ≤ t, over mixtures that sum to 1 or less.
        rows = [[*bounds, -1], [*-bounds, -1], [1, 1, 1, 0]]
        least = optimize.linprog([0, 0, 0, 1], rows, [score, -score, 1]).fun
        moved = move_scores(np.array([score]), bounds[:, None], np.array([np.inf]))
        assert moved == pytest.approx(np.sign(score) * least, abs=1e-9)


@pytest.mark.parametrize("effect", [0, 0.1, 0.3, 3])
def test_the_interval_opens_with_the_evidence_of_a_mean_effect(effect):
    rng = np.random.default_rng(1)
    x = rng.normal(size=200)
    means = effect * x + rng.normal(size=200)
    fit = stats.linregress(x, means)
    x = (x - x.mean()) / np.linalg.norm(x - x.mean())
    interval = Interval.of(np.array([means - means.mean(), x]))
    opening = max(0, 1 - 4 * (fit.stderr / fit.slope) ** 2)
    assert interval.span(x[None], 1.0, 198).ravel() == pytest.approx([0, opening])


@pytest.mark.parametrize(
    ("link", "size", "kept"), [(1.5, 100, 0), (20, 0.02, 0), (20, 0.05, 0.75), (4, 1, 0.75)]
)
def test_a_leak_counts_once_it_is_neither_chance_nor_harmless(link, size, kept):
    x, rest, means = np.eye(3)
    # With e'e at its 100 degrees of freedom, a score is in standard errors.
    leak = -size * (link * x + 10 * rest)
    span = Interval.of(np.array([means, leak]), n_leaks=1).span(x[None], 100.0, 100)
    assert span.ravel() == pytest.approx([-kept * size * link, 0])
