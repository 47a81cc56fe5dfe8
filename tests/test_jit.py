import gc

import numba
import numpy as np
import pytest

from varqtl.jit import compact_kernel, kernel, larger, smaller, subroutine
from varqtl.stats.model.elementary import exp, log


@subroutine
def _long_sum(unused, x):
    """Too long to be inlined, and with an argument that an optimiser would take away."""
    total = 0.0
    for j in range(len(x)):
        total += log(exp(log(exp(log(exp(x[j]))))))
    return total


def test_both_kinds_of_kernel_share_a_subroutine(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    @compact_kernel
    def compact(x, y):
        return _long_sum(y, x) + _long_sum(x, y)

    @kernel
    def ordinary(x, y):
        return _long_sum(y, x) - _long_sum(x, y)

    x, y = np.arange(9.0), np.ones(5)
    assert compact(x, y) == pytest.approx(41)
    assert ordinary(x, y) == pytest.approx(31)
    assert gc.isenabled()


def test_larger_and_smaller_choose_as_python_does():
    both = numba.njit(lambda a, b: (larger(a, b), smaller(a, b)))
    for a, b in [(1, -2), (np.uint32(2**31), -1), (3, 3.5), (np.nan, 1.0), (1.0, np.nan)]:
        np.testing.assert_equal(both(a, b), (max(a, b), min(a, b)))
