"""The mean of donors with few molecules, against sums over the counts and against simulation."""

import numpy as np
import pytest
from scipy import stats

from varqtl.sparse import GeneCounts
from varqtl.stats.traits.flattening import expectation
from varqtl.stats.traits.kinds import MEAN
from varqtl.stats.traits.records import levelled
from varqtl.stats.traits.weighted import weighted_traits


@pytest.mark.parametrize("molecules", [0.02, 1, 300])
@pytest.mark.parametrize("offset", [0.003, 0.2, 30])
def test_the_expectation_is_the_sum_over_negative_binomial_counts(molecules, offset):
    def exact(mean):
        counts = np.arange(20_000)
        chances = stats.nbinom.pmf(counts, 4, 4 / (4 + mean * molecules))
        return chances @ np.log(counts / molecules + offset)

    given = np.array([[1.0], [offset], [1 / molecules], [0.25]])
    (value,), (slope,) = expectation(*given)
    assert slope == pytest.approx((exact(1.001) - exact(0.999)) / 0.002, rel=0.01)
    assert value == pytest.approx(exact(1), abs=0.01 * slope)


@pytest.mark.parametrize("molecules", [0.1, 3])
def test_donors_of_one_cell_and_of_thirty_are_tested_on_one_scale(molecules):
    rng, n_cells = np.random.default_rng(0), np.repeat([1, 30], [10_000, 12_000])
    offsets = np.append(0, n_cells.cumsum())
    counts = GeneCounts.from_matrix(rng.poisson(molecules * rng.gamma(2, 0.5, (offsets[-1], 1))))
    sizes = [np.ones(offsets[-1])]
    records = weighted_traits(counts, offsets, n_cells >= 10, sizes, every_donor=True)[0]
    values, noise, _ = levelled(records, MEAN)
    few = n_cells == 1
    assert np.isnan(records["variance"][few]).all()
    assert np.isnan(records["dispersion"][few]).all()

    def apart(values):
        return abs(stats.ttest_ind(values[few], values[~few], equal_var=False).statistic)

    assert apart(values) < 3 < 10 < apart(records["mean"])
    spreads = [values[own].var() / noise[own].mean() for own in (few, ~few)]
    assert spreads == pytest.approx([1, 1], abs=0.15)
