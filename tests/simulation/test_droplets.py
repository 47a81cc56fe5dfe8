import numpy as np
import pytest

from varqtl.simulation.droplets import Droplets


def test_each_pool_gets_its_own_share_of_its_own_soup():
    rng = np.random.default_rng(0)
    pools = rng.permutation(np.repeat([0, 1, 2], 5000))
    own = rng.poisson(np.array([100, 300, 0])[pools])
    caught = Droplets.draw(pools, np.array([0.05, 0.4, 0.4]), 0, rng).fill(own, rng)
    soup, total = np.bincount(pools, caught - own), np.bincount(pools, caught)
    assert soup[:2] / total[:2] == pytest.approx([0.05, 0.4], rel=0.02)
    assert total[2] == 0


def test_a_doublet_holds_the_same_second_cell_of_its_pool_in_every_gene():
    rng = np.random.default_rng(1)
    pools = rng.integers(4, size=20_000)
    droplets = Droplets.draw(pools, 0, 0.04, rng)
    barcodes = np.arange(1, len(pools) + 1)
    second = droplets.fill(barcodes, rng) - barcodes
    assert np.mean(second > 0) == pytest.approx(0.04, abs=0.005)
    assert (pools[second[second > 0] - 1] == pools[second > 0]).all()
    assert (droplets.fill(2 * barcodes, rng) == 2 * (barcodes + second)).all()
