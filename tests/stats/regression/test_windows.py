import numpy as np
import pytest

from varqtl.stats.regression.variants import cis_windows, merged_windows, split_runs


@pytest.mark.parametrize("seed", range(20))
def test_windows_hold_exactly_the_near_positions(seed):
    rng = np.random.default_rng(seed)
    positions, tss = np.sort(rng.integers(1, 200, 80)), np.sort(rng.integers(1, 200, 9))
    window = int(rng.integers(0, 15))
    near = np.abs(positions - tss[:, None]) <= window
    starts, stops = cis_windows(positions, tss, window)
    for row, start, stop in zip(near, starts, stops, strict=True):
        assert np.flatnonzero(row).tolist() == list(range(start, stop))
    covering = sum((positions >= a) & (positions <= b) for a, b in merged_windows(tss, window))
    np.testing.assert_array_equal(covering, near.any(axis=0))


def test_runs_are_bounded_in_genes_and_in_variants():
    starts = np.array([0, 1, 2, 3, 50, 60, 200])
    assert split_runs(starts, starts + 10, max_genes=3, max_variants=30).tolist() == [
        0,
        0,
        0,
        1,
        2,
        2,
        3,
    ]
