import numpy as np
import pytest
from scipy import stats

from varqtl.sparse import GeneCounts
from varqtl.stats.model import build_design
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.methods import METHODS
from varqtl.stats.traits.others import rank_normalise


@pytest.mark.parametrize("log", [False, True])
def test_naive_traits_are_sample_moments(log):
    counts = np.random.default_rng(0).poisson(2, (30, 4))
    usable = np.array([True, True, False])
    design = build_design(np.array([0, 12, 25, 30]), np.ones(30), [], min_cells=10)
    cells = Expression(GeneCounts.from_matrix(counts), design, usable, np.empty((4, 0)), "nb", None)
    traits = METHODS["log-counts" if log else "counts"](cells)
    values = np.log(counts[12:25] + 1) if log else counts[12:25]
    np.testing.assert_allclose(traits["mean"][:, 1], values.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(traits["variance"][:, 1], values.var(axis=0, ddof=1), rtol=1e-6)
    np.testing.assert_allclose(
        traits["dispersion"][:, 1], stats.variation(values, ddof=1) ** 2, rtol=1e-6
    )
    assert np.isnan(traits["mean"][:, 2]).all()


def test_zeros_tie_at_the_lowest_rank_and_gaps_stay():
    scores = rank_normalise(np.array([[0, 5, np.nan, 0, 1.0]]))[0]
    np.testing.assert_allclose(scores, stats.norm.ppf([0.25, 0.875, np.nan, 0.25, 0.625]))
