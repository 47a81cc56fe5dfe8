"""How traits are held: a structured array (genes, units) with one field per quantity.

A trait has a field of its name, NaN where a unit lacks it. `<name>_noise` is its sampling
variance, and a trait without one is tested with equal weights. `<name>_slope` is how far its value
moves per unit of the quantity that effects are reported in. `<name>_bias` is roughly how far too
low it is for want of cells. `molecules` is the unit's total count. Where a value flattens
as molecules get few, a scan tests `<name>_level`, which does not, and has a slope of its own.

Fields that begin with `<name>_soup` or `<name>_doublets` are courses that foreign RNA could give
the trait. They count at variants that change `<name>_gate`, or without that field `mean`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from varqtl.arrays import BoolArray, FloatArray
from varqtl.stats.traits.kinds import VARIANCE, Trait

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


def levelled(
    records: Records, trait: Trait
) -> tuple[FloatArray, FloatArray | None, FloatArray | None]:
    """Return the values to test, their sampling variances and their slopes.

    Levels are returned to the scale of a typical unit's value, which any other field has.
    """
    values, name = records[trait.name].astype(np.float64), trait.name
    noise, slopes = field(records, f"{name}_noise"), field(records, f"{name}_slope")
    if noise is None or slopes is None or (levels := field(records, f"{name}_level")) is None:
        return values, noise, slopes
    levels[np.isnan(values)] = np.nan
    weights = np.nan_to_num(1 / noise)
    weights /= np.maximum(weights.sum(axis=-1, keepdims=True), np.finfo(float).tiny)
    typical = np.vecdot(np.nan_to_num(slopes), weights)[..., None]
    levels[np.isnan(values)] = np.nan
    return levels * typical, noise * typical**2, records[f"{name}_level_slope"] * typical


def foreign_rows(records: Records, trait: Trait) -> FloatArray | None:
    """Return the gate and then the curves of foreign RNA, or None if the trait has none."""
    names, gate = records.dtype.names or (), f"{trait.name}_gate"
    kinds = f"{trait.name}_soup", f"{trait.name}_doublets"
    if not (curves := [records[name] for name in names if name.startswith(kinds)]):
        return None
    rows = np.array([records[gate if gate in names else "mean"], *curves], np.float64)
    return rows if rows[1:].any() else None


def enough_molecules(records: Records, trait: Trait) -> BoolArray:
    """Tell which genes of some records (..., donors) can be tested. NaN marks a donor left out."""
    if (molecules := field(records, "molecules")) is None:
        return np.ones(records.shape[:-1], bool)
    if not trait.of_spread:
        return np.asarray((molecules > 0).sum(axis=-1) >= MIN_EXPRESSING_DONORS)
    if VARIANCE.name in (records.dtype.names or ()):  # Donors with few cells have only a mean.
        molecules[np.isnan(records[VARIANCE.name])] = np.nan
    # A count nearly always tells where the median is, in a tenth of its time.
    above, below = molecules >= MIN_MEDIAN_MOLECULES, molecules < MIN_MEDIAN_MOLECULES
    excess = above.sum(axis=-1) - below.sum(axis=-1)
    enough = np.asarray(excess > 0)
    if (even := (excess == 0) & above.any(axis=-1)).any():
        enough[even] = np.nanmedian(molecules[even], axis=-1) >= MIN_MEDIAN_MOLECULES
    return enough
