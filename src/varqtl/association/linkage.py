"""Products with a window's dosages, found from the few donors in which neighbours differ.

A variant differs from its nearest neighbour, or from that one's other allele, in about one donor
in fifteen. So its product with any vector is the neighbour's, plus a short sum.
"""

from typing import NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.association.lanes import WIDTH, load, matrix, padded, store, total, zeros
from varqtl.jit import larger, lowest_bit, smaller, subroutine

_LOOK_BACK = 32
_DONORS_COMPARED = 3 * WIDTH
# Beyond this share of changes, as among imputed dosages, a plain matrix product is faster.
_MOST_CHANGES = 0.4
_AT_ONCE = 4


class Steps(NamedTuple):
    """Each variant as a sign times an earlier one, plus a constant, plus some changes."""

    parents: IntArray
    signs: FloatArray  # 0 where no earlier variant helps
    bounds: IntArray  # of each variant's changes, which zeros fill up to a multiple of `_AT_ONCE`
    # Two rows each. The second is for one test: where the donor begins in Z, and weighted.
    donors: IntArray
    changes: FloatArray
    places: IntArray  # where each donor begins in Z
    heads: FloatArray  # (variants, compared) some donors' dosages less 1
    squares: FloatArray  # the heads' squared lengths
    row: FloatArray  # room for one variant's changes

    @classmethod
    def room(cls, n_variants: int, n_donors: int) -> "Steps":
        parents, bounds = np.empty(n_variants, int), np.zeros(n_variants + 1, int)
        signs, squares = np.empty((2, n_variants), np.float32)
        shape = 2, int(_MOST_CHANGES * n_variants * n_donors) + n_donors + _AT_ONCE
        changes = np.empty(shape, np.uint32), np.empty(shape, np.float32)
        heads, row = matrix(n_variants, _DONORS_COMPARED), matrix(1, padded(n_donors))
        heads[:, n_donors:] = row[:, n_donors:] = 0
        return cls(parents, signs, bounds, *changes, np.empty(n_donors, int), heads, squares, row)


@subroutine
def find_steps(pool: FloatArray, held: IntArray, steps: Steps) -> bool:
    """Fill the steps of the rows `held` of the pool. Return False if they differ too much."""
    parents, signs, bounds, donors, changes, _, heads, squares, row = steps
    n_variants, n_donors, used = len(held), pool.shape[1], 0
    compared = smaller(n_donors, _DONORS_COMPARED)
    for variant in range(n_variants):
        own = held[variant]
        for donor in range(compared):
            heads[variant, donor] = pool[own, donor] - np.float32(1)
        a, b, c = (
            load(heads, variant, 0),
            load(heads, variant, WIDTH),
            load(heads, variant, 2 * WIDTH),
        )
        summed, squares[variant] = total(a + b + c), total(a * a + b * b + c * c)
        # Distances, less the variant's own square. The first is to a row of major alleles.
        nearest, parent, product = np.float32(compared - 2 * abs(summed)), -1, summed
        for other in range(larger(variant - _LOOK_BACK, 0), variant):
            terms = a * load(heads, other, 0) + b * load(heads, other, WIDTH)
            shared = total(terms + c * load(heads, other, 2 * WIDTH))
            distance = squares[np.uint64(other)] - np.float32(2) * abs(shared)
            if distance < nearest:
                nearest, parent, product = distance, other, shared
        sign = np.float32(0 if parent < 0 else 1 if product > 0 else -1)
        constant = np.float32(2 * (summed > 0) if parent < 0 else 1 - sign)
        parents[variant], signs[variant] = parent, sign
        theirs = held[larger(parent, 0)]
        for donor in range(n_donors):
            row[0, donor] = pool[own, donor] - (constant + sign * pool[theirs, donor])
        for block in range(row.shape[1] // WIDTH):
            differences = load(row, 0, block * WIDTH)
            changed = differences * differences > 0
            while changed:
                place = np.uint64(block * WIDTH + lowest_bit(changed))
                donors[0, np.uint64(used)], changes[0, np.uint64(used)] = place, row[0, place]
                used, changed = used + 1, changed & changed - 1
        while used % _AT_ONCE:
            donors[0, used], changes[0, used] = 0, 0
            used += 1
        bounds[variant + 1] = used
        if used > _MOST_CHANGES * n_variants * n_donors:
            return False
    return True


@subroutine
def weight_steps(steps: Steps, n_variants: int, used: BoolArray, roots: FloatArray) -> None:
    """Fit the steps to one test, which has a root of a weight for each donor that is `used`."""
    _, _, bounds, donors, changes, places, _, _, row = steps
    place = 0
    for donor in range(len(used)):
        places[donor], row[0, donor] = (
            (place, roots[place // WIDTH]) if used[donor] else (0, np.float32(0))
        )
        place += WIDTH * used[donor]
    for change in range(np.uint64(bounds[n_variants])):
        own = donors[0, change]
        donors[1, change], changes[1, change] = places[own], changes[0, change] * row[0, own]


@subroutine
def multiply_by_steps(steps: Steps, n_variants: int, z: FloatArray, out: FloatArray) -> None:
    """Set `out` to dosages · roots Z, for Z (donors used, lanes).

    Each column of Z must be orthogonal to the roots, which makes the constants drop out.
    """
    parents, signs, bounds, donors, changes, _, _, _, _ = steps
    for variant in range(n_variants):
        a = b = c = d = zeros(z)
        for group in range(bounds[variant] // _AT_ONCE, bounds[variant + 1] // _AT_ONCE):
            i = np.uint64(group * _AT_ONCE)
            j, k, m = i + np.uint64(1), i + np.uint64(2), i + np.uint64(3)
            a += changes[1, i] * load(z, 0, donors[1, i])
            b += changes[1, j] * load(z, 0, donors[1, j])
            c += changes[1, k] * load(z, 0, donors[1, k])
            d += changes[1, m] * load(z, 0, donors[1, m])
        if parents[variant] >= 0:
            a += signs[variant] * load(out, parents[variant], 0)
        store(out, variant, 0, a + b + (c + d))
