import re
from decimal import Decimal, localcontext

import numba
import numpy as np
import pytest

from varqtl.jit import subroutine
from varqtl.stats.model.elementary import exp, log, log1p_ratio, ratio_derivatives


def mapped(function):
    @numba.njit(error_model="numpy")
    def apply(x):
        out = np.empty_like(x)
        for j in range(len(x)):
            out[j] = function(x[j])
        return out

    return apply


def test_log_matches_numpy():
    x = np.r_[np.geomspace(1e-300, 1e300, 100_001), 1 + np.linspace(-0.3, 0.5, 100_001)]
    x = np.r_[x, 1.0, 1 + 2.0**-52, 1 - 2.0**-53]
    np.testing.assert_allclose(mapped(log)(x), np.log(x), rtol=1e-15, atol=0)


def test_exp_matches_numpy():
    apply = mapped(exp)
    for limit, rtol in [(1, 1e-15), (700, 1e-13)]:
        x = np.linspace(-limit, limit, 100_001)
        np.testing.assert_allclose(apply(x), np.exp(x), rtol=rtol)
    # The bounds phi = 0 and pi = 0 rest on this.
    assert apply(np.array([0.0, -0.0])).tolist() == [1.0, 1.0]


@numba.njit(error_model="numpy")
def ratio_with_derivatives(z):
    ratio = log1p_ratio(z)
    return ratio, *ratio_derivatives(z, ratio)[:2]


@pytest.mark.parametrize("z", [0.0, 1e-17, 1e-9, 1e-4, 0.00999, 0.01001, 0.3, 50.0, 1e9])
def test_ratio_and_its_derivatives_on_both_sides_of_the_series(z):
    with localcontext(prec=150):
        step = Decimal("1e-30")
        points = [Decimal(z) + k * step for k in (1, 2, 3)]
        low, middle, high = ((1 + x).ln() / x for x in points)
        exact = [middle, (high - low) / (2 * step), (high - 2 * middle + low) / step**2]
    np.testing.assert_allclose(ratio_with_derivatives(z), np.array(exact, float), rtol=1e-10)


def test_a_loop_over_them_compiles_to_vector_instructions():
    @subroutine
    def total(x):
        value = 0.0
        for j in range(len(x)):
            value += exp(-log1p_ratio(x[j]))
        return value

    caller = numba.njit(lambda x: total(x))
    assert caller(np.zeros(9)) == pytest.approx(9 / np.e)
    assert re.search(r"fdiv[ a-z]* <\d+ x double>", caller.inspect_llvm(caller.signatures[0]))
