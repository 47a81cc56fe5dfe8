"""Genotypes that are whole calls, as bytes: a quarter of the size of their dosages."""

import numpy as np
from numpy.typing import NDArray

MISSING = 3

# Either calls, as bytes with MISSING, or dosages, as 32-bit floats with NaN.
CallsOrDosages = NDArray[np.uint8] | NDArray[np.float32]


def as_dosages(
    values: CallsOrDosages, out: NDArray[np.float32] | None = None
) -> NDArray[np.float32]:
    """Return the dosages, in `out` if it is given."""
    if out is None:
        out = values.astype(np.float32, copy=False)
    else:
        out[:] = values
    if values.dtype == np.uint8 and values.max(initial=0) == MISSING:
        np.copyto(out, np.float32(np.nan), where=values == MISSING)
    return out


def as_calls(values: CallsOrDosages) -> NDArray[np.uint8]:
    """Return the nearest calls."""
    if values.dtype != np.uint8:
        values = np.fmin(values + np.float32(0.5), MISSING)
    return values.astype(np.uint8, copy=False)
