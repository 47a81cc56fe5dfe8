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
    donors: IntArray  # where each change's donor begins in `weighted`
    changes: FloatArray
    weighted: FloatArray  # (all donors, lanes) room for the vectors
    heads: FloatArray  # (variants, compared) some donors' dosages less 1
    squares: FloatArray  # the heads' squared lengths
    row: FloatArray  # room for one variant's changes

    @classmethod
    def room(cls, n_variants: int, n_donors: int) -> "Steps":
        parents, bounds = np.empty(n_variants, int), np.zeros(n_variants + 1, int)
        signs, squares = np.empty((2, n_variants), np.float32)
        most = int(_MOST_CHANGES * n_variants * n_donors) + n_donors + _AT_ONCE
        changes = np.empty(most, np.uint32), np.empty(most, np.float32), matrix(n_donors, WIDTH)
        heads, row = matrix(n_variants, _DONORS_COMPARED), matrix(1, padded(n_donors))
        heads[:, n_donors:] = row[:, n_donors:] = 0
        return cls(parents, signs, bounds, *changes, heads, squares, row)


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
                donors[np.uint64(used)], changes[np.uint64(used)] = WIDTH * place, row[0, place]
                used, changed = used + 1, changed & changed - 1
        while used % _AT_ONCE:
            donors[used], changes[used] = 0, 0
            used += 1
        bounds[variant + 1] = used
        if used > _MOST_CHANGES * n_variants * n_donors:
            return False
    return True


@subroutine
def multiply_by_steps(
    steps: Steps,
    n_variants: int,
    used: BoolArray,
    roots: FloatArray,
    z: FloatArray,
    out: FloatArray,
) -> None:
    """Set `out` to dosages · roots Z. Those two have a row for each donor that is `used`.

    Each column of Z must be orthogonal to the roots, which makes the constants drop out.
    """
    parents, signs, bounds, donors, changes, weighted, _, _, _ = steps
    place = np.uint64(0)
    for donor in range(len(used)):
        store(weighted, donor, 0, load(z, place, 0) * roots[place] if used[donor] else zeros(z))
        place += np.uint64(used[donor])
    for variant in range(n_variants):
        a = b = c = d = zeros(z)
        for group in range(bounds[variant] // _AT_ONCE, bounds[variant + 1] // _AT_ONCE):
            i = np.uint64(group * _AT_ONCE)
            j, k, m = i + np.uint64(1), i + np.uint64(2), i + np.uint64(3)
            a += changes[i] * load(weighted, 0, donors[i])
            b += changes[j] * load(weighted, 0, donors[j])
            c += changes[k] * load(weighted, 0, donors[k])
            d += changes[m] * load(weighted, 0, donors[m])
        if parents[variant] >= 0:
            a += signs[variant] * load(out, parents[variant], 0)
        store(out, variant, 0, a + b + (c + d))
