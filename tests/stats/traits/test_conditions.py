import numpy as np
import pytest

from varqtl.stats.traits.conditions import matched_numbers, spaced_cells


@pytest.mark.parametrize("seed", range(10))
def test_conditions_of_one_size_end_with_the_same_numbers_and_lose_no_more(seed):
    n_cells = np.random.default_rng(seed).integers(10, 300, 24)
    treated = np.arange(24) % 2 == 0
    kept = matched_numbers(n_cells, treated)
    most = np.minimum(np.sort(n_cells[treated]), np.sort(n_cells[~treated]))
    assert (kept <= n_cells).all()
    assert sorted(kept[treated]) == sorted(kept[~treated]) == list(most)


def test_conditions_of_two_sizes_are_matched_by_rank():
    n_cells, treated = np.array([500, 100, 10, 20, 30, 40]), np.arange(6) < 2
    assert matched_numbers(n_cells, treated).tolist() == [35, 15, 10, 20, 30, 40]


def test_the_cells_are_spread_over_their_own_unit():
    marked = spaced_cells(np.array([0, 9, 12, 16]), np.array([0, 2]), np.array([3, 4]))
    assert np.flatnonzero(marked).tolist() == [1, 4, 7, 12, 13, 14, 15]
