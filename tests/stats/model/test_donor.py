import numba
import numpy as np
import pytest

from varqtl.stats.model.counts import label_cells, make_strata
from varqtl.stats.model.donor import ZERO_SIZE, ZERO_WEIGHT, allocate_scratch, load_nodes

nodes_of = numba.njit(lambda *arguments: load_nodes(*arguments))


@pytest.mark.parametrize("seed", range(5))
def test_nodes_have_the_first_four_moments_of_each_stratum_s_zeros(seed):
    rng = np.random.default_rng(seed)
    offsets, sizes = np.array([0, 60]), rng.lognormal(8, 0.5, 60).round(-3 * (seed % 2)) + 1
    # Some strata are left with one zero or none, and odd seeds have equal sizes.
    batch, cells = rng.geometric(0.3, 60), np.flatnonzero(rng.random(60) < 0.4)
    strata = make_strata(offsets, sizes, label_cells(offsets, sizes, [batch]))
    scratch, labels = allocate_scratch(offsets)
    n = nodes_of(scratch, labels, sizes, strata.labels, cells, strata.moments, *strata.first)
    nodes, weights = scratch[ZERO_SIZE, :n], scratch[ZERO_WEIGHT, :n]
    assert weights.min() >= 0
    assert sizes.min() <= nodes.min() <= nodes.max() <= sizes.max()
    zero = ~np.isin(np.arange(60), cells)
    for power in range(4):
        np.testing.assert_allclose(
            np.bincount(labels[ZERO_SIZE, :n], weights * nodes**power),
            np.bincount(strata.labels, zero * sizes**power),
            rtol=1e-3,
        )
