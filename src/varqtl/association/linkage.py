"""Products with a window's dosages, found from the few donors in which neighbours differ.

A variant differs from its nearest neighbour, or from that one's other allele, in about one donor
in fifteen. So its product with any vector is the neighbour's, plus a short sum.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.jit import compact_kernel, larger, smaller

_LOOK_BACK = 32
_DONORS_COMPARED = 96
# Beyond this share of changes, as among imputed dosages, a plain matrix product is faster.
_MOST_CHANGES = 0.4
_AT_ONCE = 8


class Steps(NamedTuple):
    """Each variant as a sign times an earlier one, plus a constant, plus some changes."""

    parents: IntArray
    signs: FloatArray  # 0 where no earlier variant helps
    bounds: IntArray  # of each variant's changes, which zeros fill up to a multiple of `_AT_ONCE`
    donors: IntArray
    changes: FloatArray

    @classmethod
    def of(cls, dosages: FloatArray) -> "Steps | None":
        """Take float32 dosages (variants, donors). Return None if they differ too much."""
        n_variants, n_donors = dosages.shape
        room = int(_MOST_CHANGES * dosages.size) + n_donors + _AT_ONCE
        steps = cls(
            np.zeros(n_variants, np.uint32),
            np.zeros(n_variants, np.float32),
            np.zeros(n_variants + 1, np.uint64),
            np.empty(room, np.uint32),
            np.empty(room, np.float32),
        )
        heads = dosages[:, :_DONORS_COMPARED] - np.float32(1)
        row = np.empty(n_donors, np.float32)
        fits = _find(dosages, heads, np.vecdot(heads, heads), row, row.view(np.int32), *steps)
        return steps if fits else None

    def multiplier(
        self, used: BoolArray, roots: FloatArray
    ) -> Callable[[FloatArray, FloatArray], None]:
        """Return a function of Z (donors used, any) and `out`, which it sets to dosages · roots Z.

        Each column of Z must be orthogonal to `roots`, which makes the constants drop out.
        """
        places, scales = np.zeros(len(used), np.uint32), np.zeros(len(used), np.float32)
        places[used], scales[used] = np.arange(len(roots)), roots
        return partial(_multiply, *self, places, scales)


@compact_kernel
def _find(
    dosages: FloatArray,
    heads: FloatArray,
    squares: FloatArray,
    row: FloatArray,
    bits: IntArray,
    parents: IntArray,
    signs: FloatArray,
    bounds: IntArray,
    donors: IntArray,
    changes: FloatArray,
) -> bool:
    """Fill the steps, if there is room. `heads` are some donors' dosages less 1.

    `bits` is a view of the workspace `row`.
    """
    n_donors, used = dosages.shape[1], 0
    for variant in range(len(dosages)):
        if used + n_donors + _AT_ONCE > len(donors):
            return False
        total = np.float32(0)
        for donor in range(heads.shape[1]):
            total += heads[variant, donor]
        # Distances, less the variant's own square. The first is to a row of major alleles.
        nearest, parent, sign = heads.shape[1] - 2 * abs(total), variant, np.float32(0)
        constant = np.float32(2 if total > 0 else 0)
        for other in range(larger(variant - _LOOK_BACK, 0), variant):
            product = np.float32(0)
            for donor in range(heads.shape[1]):
                product += heads[variant, donor] * heads[np.uint64(other), donor]
            if squares[other] - 2 * abs(product) < nearest:
                nearest, parent = squares[other] - 2 * abs(product), other
                sign = np.float32(1 if product > 0 else -1)
                constant = np.float32(1) - sign
        parents[variant], signs[variant] = smaller(parent, larger(variant - 1, 0)), sign
        for donor in range(n_donors):
            row[donor] = dosages[variant, donor] - (
                constant + sign * dosages[np.uint64(parent), donor]
            )
        for donor in range(n_donors):
            donors[np.uint64(used)] = donor
            used += bits[donor] != 0
        for change in range(bounds[variant], np.uint64(used)):
            changes[change] = row[donors[change]]
        while used % _AT_ONCE:
            donors[used], changes[used] = 0, 0
            used += 1
        bounds[variant + 1] = used
    return True


@compact_kernel
def _multiply(
    parents: IntArray,
    signs: FloatArray,
    bounds: IntArray,
    donors: IntArray,
    changes: FloatArray,
    places: IntArray,
    scales: FloatArray,
    z: FloatArray,
    out: FloatArray,
) -> None:
    for variant in range(len(parents)):
        parent, sign = parents[variant], signs[variant]
        for p in range(z.shape[1]):
            out[variant, p] = sign * out[parent, p] if sign != 0 else sign
        for first in range(bounds[variant], bounds[variant + 1], _AT_ONCE):
            # Eight changes a pass keep the sum in a register.
            who, by = donors[first:], changes[first:]
            a, wa = places[who[0]], by[0] * scales[who[0]]
            b, wb = places[who[1]], by[1] * scales[who[1]]
            c, wc = places[who[2]], by[2] * scales[who[2]]
            d, wd = places[who[3]], by[3] * scales[who[3]]
            e, we = places[who[4]], by[4] * scales[who[4]]
            f, wf = places[who[5]], by[5] * scales[who[5]]
            g, wg = places[who[6]], by[6] * scales[who[6]]
            h, wh = places[who[7]], by[7] * scales[who[7]]
            for p in range(z.shape[1]):
                half = wa * z[a, p] + wb * z[b, p] + wc * z[c, p] + wd * z[d, p]
                out[variant, p] += half + we * z[e, p] + wf * z[f, p] + wg * z[g, p] + wh * z[h, p]
