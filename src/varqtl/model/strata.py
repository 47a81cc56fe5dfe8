"""Strata: sets of a donor's cells that share their confounders, and so one factor exp(x'β)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from varqtl.arrays import FloatArray, IntArray

# Rows of `Strata.moments`, after the sums of the size factors' powers 0 to 3.
LEAST, GREATEST = 4, 5
# A donor's cells are also split by size into about this many strata, for the nodes' accuracy.
_FEWEST = 4


class Strata(NamedTuple):
    """Donor i has the cells offsets[i]:offsets[i + 1], in the strata first[i]:first[i + 1]."""

    offsets: IntArray
    sizes: FloatArray
    first: IntArray
    labels: IntArray  # per cell: its stratum
    moments: FloatArray  # (6, strata)


def read_only(values: Any, dtype: DTypeLike) -> np.ndarray:
    """Return a contiguous read-only view, so that every caller meets one compiled signature."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def label_cells(offsets: IntArray, sizes: FloatArray, codes: list[IntArray]) -> IntArray:
    """Number the sets of cells that have one donor, the same `codes` and like sizes."""
    starts, donors = offsets[:-1], np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    labels: IntArray = donors
    for code in codes:
        labels = _split(labels, code)
    n_sets = np.maximum.reduceat(labels, starts) - np.minimum.reduceat(labels, starts) + 1
    logs = np.log(sizes)
    logs -= np.minimum.reduceat(logs, starts)[donors]
    widths = (np.maximum.reduceat(logs, starts) + 1e-6) / np.ceil(_FEWEST / n_sets)
    return _split(labels, (logs / widths[donors]).astype(np.int64))


def _split(labels: IntArray, codes: IntArray) -> IntArray:
    return np.unique(labels * (int(codes.max(initial=0)) + 1) + codes, return_inverse=True)[1]


def make_strata(offsets: IntArray, sizes: FloatArray, labels: IntArray) -> Strata:
    """Take labels that are numbered donor by donor, without gaps."""
    first = np.append(np.minimum.reduceat(labels, offsets[:-1]), labels.max(initial=-1) + 1)
    moments = np.zeros((6, first[-1]))
    for power in range(4):
        moments[power] = np.bincount(labels, sizes**power)
    moments[LEAST] = np.inf
    np.minimum.at(moments[LEAST], labels, sizes)
    np.maximum.at(moments[GREATEST], labels, sizes)
    return Strata(offsets, sizes, first, labels.astype(np.uint32), moments)
