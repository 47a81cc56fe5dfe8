"""Logarithms and exponentials that the compiler can vectorise.

A call to the C library's `log` or `exp` keeps a loop scalar. These use only arithmetic and bit
operations, which every vector instruction set has.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from varqtl.jit import inline

_LN2 = math.log(2.0)
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ONE_BITS = 1023 << 52
_TWO_TO_52 = 2.0**52
_TWO_TO_52_BITS = (1023 + 52) << 52
_SERIES_BELOW = 0.01


def _reinterpret(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda typing_context, value: (target(source), generate))


to_bits = _reinterpret(types.float64, types.int64)
from_bits = _reinterpret(types.int64, types.float64)


@inline
def log(x: float) -> float:
    """Return ln x for a positive, finite, normal x."""
    # x = 2^k f with √½ <= f < √2. AVX2 cannot convert 64-bit integers, so k is placed in the low
    # bits of a float.
    bits = to_bits(x)
    biased = (bits + (_ONE_BITS - _SQRT_HALF_BITS)) >> 52 & 0x7FF
    k = from_bits(biased | _TWO_TO_52_BITS) - (_TWO_TO_52 + 1023.0)
    f = from_bits(bits + _ONE_BITS - (biased << 52))
    # ln f = 2 artanh r, by its series. Terms are paired to shorten the chain of dependent steps.
    r = (f - 1.0) / (f + 1.0)
    r2 = r * r
    r4 = r2 * r2
    r8 = r4 * r4
    low = (2 / 3 + 2 / 5 * r2) + r4 * (2 / 7 + 2 / 9 * r2)
    high = (2 / 11 + 2 / 13 * r2) + r4 * (2 / 15 + 2 / 17 * r2)
    return (k * _LN2 + 2.0 * r) + r * r2 * (low + r8 * (high + r8 * (2 / 19)))


@inline
def exp(x: float) -> float:
    """Return e^x for |x| <= 700."""
    # e^x = 2^k e^r with |r| <= ln(2) / 2. Adding 2^52 rounds k and leaves it in the low bits.
    shifted = x * (1.0 / _LN2) + (_TWO_TO_52 + 1023.0)
    r = x - (shifted - (_TWO_TO_52 + 1023.0)) * _LN2
    r2 = r * r
    r4 = r2 * r2
    low = (1.0 + 1 / 2 * r) + r2 * (1 / 6 + 1 / 24 * r)
    middle = (1 / 120 + 1 / 720 * r) + r2 * (1 / 5040 + 1 / 40320 * r)
    high = (1 / 362880 + 1 / 3628800 * r) + r2 * (1 / 39916800 + 1 / 479001600 * r)
    return (1.0 + r * (low + r4 * (middle + r4 * high))) * from_bits(to_bits(shifted) << 52)


@inline
def log1p_ratio(z: float) -> float:
    """Return L(z) = ln(1 + z) / z for z >= 0."""
    # The rounding of 1 + z cancels, because the divisor suffers it too.
    rounded = 1.0 + z
    ratio = log(rounded) / (rounded - 1.0)
    return ratio if rounded > 1.0 else 1.0


@inline
def ratio_derivatives(z: float, ratio: float) -> tuple[float, float, float]:
    """Return L'(z), L''(z) and q = 1 / (1 + z), given L(z)."""
    q = 1.0 / (1.0 + z)
    # Each closed form loses digits as z nears 0. There the same recurrence runs backwards from
    # the series of L''. Both routes are computed, since a branch would keep the loop scalar.
    near2 = 2 / 3 + z * (-3 / 2 + z * (12 / 5 + z * (-10 / 3 + z * (30 / 7 - z * (21 / 4)))))
    near1 = -0.5 * (q * q + z * near2)
    inverse = 1.0 / z
    far1 = (q - ratio) * inverse
    far2 = -(q * q + 2.0 * far1) * inverse
    near = z < _SERIES_BELOW
    return near1 if near else far1, near2 if near else far2, q
