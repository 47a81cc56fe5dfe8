"""Genotypes that are whole calls, as bytes: a quarter of the size of their dosages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MISSING = 3

# Either calls, as bytes with MISSING, or dosages, as 32-bit floats with NaN.
CallsOrDosages = NDArray[Any]


def as_dosages(values: CallsOrDosages) -> NDArray[np.float32]:
    dosages = values.astype(np.float32, copy=False)
    if values.dtype == np.uint8 and values.max(initial=0) == MISSING:
        np.copyto(dosages, np.float32(np.nan), where=values == MISSING)
    return dosages


def as_calls(values: CallsOrDosages) -> NDArray[np.uint8]:
    """Return the nearest calls."""
    if values.dtype != np.uint8:
        values = np.fmin(values + np.float32(0.5), MISSING)
    return values.astype(np.uint8, copy=False)


def packed_calls(calls: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Put each four calls of a row in one byte, the first in the lowest bits."""
    padded = np.zeros((len(calls), -(-calls.shape[1] // 4) * 4), np.uint8)
    padded[:, : calls.shape[1]] = calls
    # One product shifts each byte of a word to its place in the highest.
    words = padded.view("<u4")
    words *= 0x01041040
    words >>= 24
    return words.astype(np.uint8)


def unpacked_calls(packed: NDArray[np.uint8], n_samples: int) -> NDArray[np.uint8]:
    words = packed.astype("<u4")
    for spread, kept in ((0x1001, 0x000F000F), (0x41, 0x03030303)):
        words *= spread
        words &= kept
    return words.view(np.uint8)[:, :n_samples]
