import numba
import numpy as np
import pytest

from varqtl.stats.permutation import lanes
from varqtl.stats.permutation.lanes import WIDTH, load, store, total, zeros


@numba.njit
def compute(given, out):
    a, b = load(given, 0, 3), load(given, 1, 0)
    running = zeros(given)
    running += 2 * a - b / 4
    running *= 1 / (3 + b)
    store(out, 0, 0, running)
    store(out, 1, 0, max(a, b) - min(a, 0.5))
    store(out, 2, 0, 7)
    return total(a), a > b


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lanes_compute_as_numpy_does(dtype):
    given = np.random.default_rng(0).random((2, WIDTH + 3)).astype(dtype)
    a, b, out = given[0, 3:], given[1, :WIDTH], lanes.matrix(3, WIDTH)
    summed, bits = compute(given, out)
    expected = (2 * a - b / 4) / (3 + b), np.maximum(a, b) - np.minimum(a, 0.5), np.full(WIDTH, 7)
    np.testing.assert_allclose(out, expected, atol=1e-6)
    assert summed == pytest.approx(a.sum())
    assert bits == sum(1 << lane for lane in np.flatnonzero(a > b).tolist())


def test_rows_are_transposed():
    source, target = np.arange(20.0 * WIDTH).reshape(20, WIDTH), np.zeros((WIDTH, 25))
    numba.njit(lambda a, b: lanes.transpose(a, 5, b))(source, target)
    expected = np.zeros_like(target)
    expected[:, 5:13] = source[5:13].T
    np.testing.assert_array_equal(target, expected)
