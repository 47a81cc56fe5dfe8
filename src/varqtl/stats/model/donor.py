"""One donor's counts of one gene, laid out for the likelihood's loops.

The cells go into the rows of a scratch matrix that is reused for every fit. Rows are padded to a
whole number of vectors with cells of size 0, which add nothing to the likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.jit import inline, larger, smaller, subroutine
from varqtl.stats.model.counts import GREATEST, LEAST

# Rows of the scratch matrix.
SIZE = 0  # size factors of the cells with molecules
COUNT = 1  # their counts
ZERO_SIZE = 2  # size factors of the other cells, or of the nodes that stand in for them
ZERO_WEIGHT = 3  # how many cells each of those stands for
EXCEEDING = 4  # at t, the number of counts above t
LARGE_COUNT = 5  # counts beyond the end of that table
LARGE_WEIGHT = 6
RATIO = 7  # from the last evaluation: L(m phi) of each zero
SAMPLED = 8  # and its chance of coming from the NB part and being 0
_MARK = 9
SPARE = 10  # four rows that hold nothing between calls
_N_ROWS = 14

LANES = 4
# From here on, the Euler-Maclaurin form of "Gamma terms" is good to 3e-11 a cell.
_SHORT_TABLE = 32


class Donor(NamedTuple):
    """How much of each scratch row is in use, and the sums that no parameter changes."""

    n_positive: int
    n_zero: int
    n_table: int
    n_large: int
    molecules: float
    phi_scale: float  # k in "Working parameters"


def allocate_scratch(offsets: IntArray) -> tuple[FloatArray, IntArray]:
    """Return a scratch matrix that is wide enough for every donor, and rows for the strata.

    The row at SIZE has the strata of the cells with molecules, and that at ZERO_SIZE the others.
    """
    width = int(np.diff(offsets).max(initial=0)) + _SHORT_TABLE + 2 * LANES
    return np.zeros((_N_ROWS, width)), np.zeros((ZERO_SIZE + 1, width), np.uint32)


@inline
def padded(n: int) -> int:
    return (n + LANES - 1) & -LANES


@inline
def _pad(scratch: FloatArray, row: int, n: int) -> None:
    """Pad a row and the next."""
    for j in range(LANES):
        scratch[row, np.uint64(n + j)] = scratch[row + 1, np.uint64(n + j)] = 0.0


@inline
def _tabulate(scratch: FloatArray, counts: IntArray, n_table: int) -> int:
    """Fill the rows for "Gamma terms", and return the number of entries in LARGE_COUNT."""
    for t in range(n_table + LANES):
        scratch[EXCEEDING, t] = 0.0
    n_large = 0
    for j in range(len(counts)):
        count = counts[j]
        scratch[EXCEEDING, np.uint64(smaller(count, n_table) - 1)] += 1.0
        scratch[LARGE_COUNT, np.uint64(n_large)] = count
        scratch[LARGE_WEIGHT, np.uint64(n_large)] = 1.0
        n_large += count > n_table
    above = 0.0
    for t in range(n_table - 1, -1, -1):
        above += scratch[EXCEEDING, np.uint64(t)]
        scratch[EXCEEDING, np.uint64(t)] = above
    if n_large == 0:
        return 0
    # Each large count adds F(y) - F(n_table); one entry carries all the second terms.
    scratch[LARGE_COUNT, n_large] = n_table
    scratch[LARGE_WEIGHT, n_large] = -n_large
    _pad(scratch, LARGE_COUNT, n_large + 1)
    return n_large + 1


@subroutine
def load_molecules(
    scratch: FloatArray, sizes: FloatArray, cells: IntArray, counts: IntArray
) -> Donor:
    """Lay out the `cells`, at least one, that have the given `counts`. The zeros come later."""
    n = len(cells)
    molecules = largest = 0
    for j in range(n):
        count = counts[j]
        scratch[SIZE, j], scratch[COUNT, j] = sizes[cells[j]], count
        molecules += count
        largest = larger(largest, count)
    _pad(scratch, SIZE, n)
    # A table entry costs about as much as a large count, so the shorter layout wins.
    n_table = largest if largest <= _SHORT_TABLE + n // 2 else _SHORT_TABLE
    n_large = _tabulate(scratch, counts, n_table)
    return Donor(n, 0, n_table, n_large, float(molecules), larger(1.0, molecules / n - 1.0))


@subroutine
def load_zeros(
    scratch: FloatArray,
    strata: IntArray,
    sizes: FloatArray,
    labels: IntArray,
    cells: IntArray,
    first: int,
    last: int,
) -> int:
    """Lay out those of the cells first:last that are not among `cells`; return their number."""
    for j in range(len(cells)):
        scratch[_MARK, np.uint64(cells[j] - first)] = 1.0
    n = 0
    # Every cell is copied, as a branch would be mispredicted.
    for j in range(last - first):
        cell, place = np.uint64(first + j), np.uint64(n)
        scratch[ZERO_SIZE, place], strata[ZERO_SIZE, place] = sizes[cell], labels[cell]
        n += scratch[_MARK, j] == 0.0
    for j in range(last - first):
        scratch[_MARK, j], scratch[ZERO_WEIGHT, j] = 0.0, 1.0
    _pad(scratch, ZERO_SIZE, n)
    return n


@subroutine
def load_nodes(
    scratch: FloatArray,
    strata: IntArray,
    sizes: FloatArray,
    labels: IntArray,
    cells: IntArray,
    moments: FloatArray,
    first: int,
    last: int,
) -> int:
    """Lay out "Nodes" for the zeros of the strata first:last; return their number."""
    n = last - first
    for power in range(4):
        for j in range(n):
            scratch[SPARE + power, j] = moments[power, np.uint64(first + j)]
    for j in range(len(cells)):
        size, own = sizes[cells[j]], np.uint64(labels[cells[j]] - first)
        scratch[SPARE, own] -= 1.0
        scratch[SPARE + 1, own] -= size
        scratch[SPARE + 2, own] -= size * size
        scratch[SPARE + 3, own] -= size * size * size
    for j in range(n):
        least, greatest = moments[LEAST, first + j], moments[GREATEST, first + j]
        count = scratch[SPARE, j]
        share = 1.0 / larger(count, 1.0)
        mean = share * scratch[SPARE + 1, j]
        # The floor and the bounds matter only where the subtractions leave mere rounding.
        variance = larger(share * scratch[SPARE + 2, j] - mean * mean, 1e-8 * greatest * greatest)
        skew = 0.5 * (share * scratch[SPARE + 3, j] - mean * mean * mean) / variance - 1.5 * mean
        radius = math.sqrt(skew * skew + variance)
        lower = 0.5 * count * (1.0 + skew / radius)
        scratch[ZERO_WEIGHT, 2 * j], scratch[ZERO_WEIGHT, 2 * j + 1] = lower, count - lower
        scratch[ZERO_SIZE, 2 * j] = smaller(larger(mean + skew - radius, least), greatest)
        scratch[ZERO_SIZE, 2 * j + 1] = smaller(larger(mean + skew + radius, least), greatest)
        strata[ZERO_SIZE, 2 * j] = strata[ZERO_SIZE, 2 * j + 1] = first + j
    _pad(scratch, ZERO_SIZE, 2 * n)
    return 2 * n
