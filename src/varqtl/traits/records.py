"""How traits are held: a structured array (genes, units) with one field per quantity.

A trait has a field of its name, NaN where a unit lacks it. `<name>_noise` is its sampling
variance, and a trait without one is tested with equal weights. `<name>_slope` is how far its value
moves per unit of the quantity that effects are reported in. `<name>_bias` is roughly how far too
low it is for want of cells. `molecules` is the unit's total count.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from varqtl.arrays import BoolArray
from varqtl.traits.kinds import Trait

MIN_MEDIAN_MOLECULES = 5
MIN_EXPRESSING_DONORS = 10

Records = NDArray[np.void]


def pack(fields: dict[str, NDArray[Any]], dtype: type = np.float32) -> Records:
    """Join arrays of one shape into records."""
    shape = next(iter(fields.values())).shape
    records = np.empty(shape, [(name, dtype) for name in fields])
    for name, values in fields.items():
        records[name] = values
    return records


def field(records: Records, name: str) -> NDArray[np.float64] | None:
    """Return a field in double precision, or None if the records have no such field."""
    return records[name].astype(np.float64) if name in (records.dtype.names or ()) else None


def enough_molecules(records: Records, trait: Trait) -> BoolArray:
    """Tell which genes of some records (..., donors) can be tested."""
    if (molecules := field(records, "molecules")) is None:
        return np.ones(records.shape[:-1], bool)
    if trait.of_spread:
        return np.asarray(np.median(molecules, axis=-1) >= MIN_MEDIAN_MOLECULES)
    return np.asarray(np.count_nonzero(molecules, axis=-1) >= MIN_EXPRESSING_DONORS)
