"""Products with a window's dosages, found from the few donors in which neighbours differ.

A variant differs from its nearest neighbour, or from that one's other allele, in about one donor
in fifteen. So its product with any vector is the neighbour's, plus a short sum.
"""

from typing import NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.jit import larger, lowest_bit, smaller, subroutine
from varqtl.stats.permutation.lanes import WIDTH, load, matrix, store, total, zeros

_LOOK_BACK = 32
_DONORS_COMPARED = 3 * WIDTH
# Beyond this share of changes, as among imputed dosages, a plain matrix product is faster.
_MOST_CHANGES = 0.4
# A turn takes the changes in so many donors, whose vectors then stay in the nearest cache.
_PER_TURN = 4 * WIDTH


class Steps(NamedTuple):
    """Each variant as a sign times an earlier one, plus a constant, plus some changes."""

    parents: IntArray
    signs: FloatArray  # 0 where no earlier variant helps
    constants: FloatArray
    ends: IntArray  # (turns, variants) of the changes, which a zero fills up to whole pairs
    donors: IntArray  # where each change's donor begins in `weighted`
    changes: FloatArray
    weighted: FloatArray  # (donors, lanes) room for a turn's vectors
    heads: FloatArray  # (variants, compared) some donors' dosages less 1
    squares: FloatArray  # the heads' squared lengths
    row: FloatArray  # room for a variant's changes in one turn

    @classmethod
    def room(cls, n_variants: int, n_donors: int) -> "Steps":
        parents = np.empty(n_variants, int)
        signs, constants, squares = np.empty((3, n_variants), np.float32)
        ends = np.empty((-(-n_donors // _PER_TURN), n_variants), int)
        most = int(_MOST_CHANGES * n_variants * n_donors) + _PER_TURN + 1
        changes = np.empty(most, np.uint16), np.empty(most, np.float32), matrix(_PER_TURN, WIDTH)
        heads, row = matrix(n_variants, _DONORS_COMPARED), matrix(1, _PER_TURN + WIDTH)
        heads[:, n_donors:] = 0
        return cls(parents, signs, constants, ends, *changes, heads, squares, row)


@subroutine
def find_steps(pool: FloatArray, held: IntArray, steps: Steps) -> bool:
    """Fill the steps of the rows `held` of the pool. Return False if they differ too much."""
    parents, signs, constants, ends, donors, changes, _, heads, squares, row = steps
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
        constants[variant] = 2 * (summed > 0) if parent < 0 else 1 - sign
        parents[variant], signs[variant] = parent, sign

    for turn in range(len(ends)):
        first = turn * _PER_TURN
        size = smaller(n_donors - first, _PER_TURN)
        for variant in range(n_variants):
            own, theirs = held[variant], held[larger(parents[variant], 0)]
            constant, sign = constants[variant], signs[variant]
            for i in range(size):
                place = np.uint64(first + i)
                row[0, i] = pool[own, place] - (constant + sign * pool[theirs, place])
            store(row, 0, size, 0)
            for block in range((size + WIDTH - 1) // WIDTH):
                differences = load(row, 0, block * WIDTH)
                changed = differences * differences > 0
                while changed:
                    place = np.uint64(block * WIDTH + lowest_bit(changed))
                    donors[np.uint64(used)], changes[np.uint64(used)] = WIDTH * place, row[0, place]
                    used, changed = used + 1, changed & changed - 1
            donors[used], changes[used] = 0, 0
            ends[turn, variant] = used = used + used % 2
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
    parents, signs, _, ends, donors, changes, weighted, _, _, _ = steps
    place, start = np.uint64(0), 0
    for turn in range(len(ends)):
        for i in range(smaller(len(used) - turn * _PER_TURN, _PER_TURN)):
            counts = used[np.uint64(turn * _PER_TURN + i)]
            store(weighted, i, 0, load(z, place, 0) * roots[place] if counts else zeros(z))
            place += np.uint64(counts)
        for variant in range(n_variants):
            a, b = load(out, variant, 0) if turn else zeros(z), zeros(z)
            for pair in range(start, ends[turn, variant] // 2):
                j, k = np.uint64(2 * pair), np.uint64(2 * pair + 1)
                a += changes[j] * load(weighted, 0, donors[j])
                b += changes[k] * load(weighted, 0, donors[k])
            if turn == len(ends) - 1 and parents[variant] >= 0:
                a += signs[variant] * load(out, parents[variant], 0)
            store(out, variant, 0, a + b)
            start = ends[turn, variant] // 2
