"""The gene-level null: a window's statistic under permuted residuals, a lane for each."""

from typing import Any, NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray
from varqtl.jit import larger, lowest_bit, smaller, subroutine
from varqtl.stats.permutation.evidence import sum_lanes
from varqtl.stats.permutation.lanes import (
    TRANSPOSED,
    WIDTH,
    load,
    matrix,
    store,
    total,
    transpose,
    zeros,
)
from varqtl.stats.permutation.linkage import Steps, multiply_by_steps
from varqtl.stats.permutation.runs import ROOTS, Run
from varqtl.stats.permutation.scores import Scores

_BELOW_ONE = np.float32(1 - 1e-7)


class Tile(NamedTuple):
    """Room for `WIDTH` permutations of one test."""

    z: FloatArray  # (donors, lanes) the permuted residuals
    transposed: FloatArray
    explained: FloatArray  # (rank, lanes) their products with the basis
    r2: FloatArray  # (variants, lanes)
    sums: FloatArray  # (2, lanes)

    @classmethod
    def room(cls, run: Run) -> "Tile":
        width, rank, most = (
            run.rows.shape[1],
            run.tests["rank"].max(),
            run.tests["n_variants"].max(),
        )
        z, explained, r2, sums = np.split(
            matrix(width + rank + most + 2, WIDTH), [width, width + rank, -2]
        )
        # Rows whose length is a power of two would compete for one place in the cache.
        return cls(z, matrix(WIDTH, width + WIDTH // 2), explained, r2, sums)


@subroutine
def judge_tile(
    test: Any, rows: FloatArray, used: BoolArray, scores: Scores, steps: Steps, tile: Tile
) -> None:
    """Free `z` of the covariates, and put the window's evidence in `sums`, as `sum_lanes` does."""
    z, _, explained, r2, sums = tile
    n, n_variants, squares = test.n, test.n_variants, zeros(z)
    _multiply(rows, test.first_basis, test.rank, n, z, explained)
    for donor in range(n):
        left = load(z, donor, 0)
        for column in range(test.rank):
            left -= rows[np.uint64(test.first_basis + column), donor] * load(explained, column, 0)
        store(z, donor, 0, left)
        squares += left * left
    if test.linked:
        multiply_by_steps(steps, n_variants, used, rows[test.first_row + ROOTS], z, r2)
    else:
        _multiply(scores.units, 0, n_variants, n, z, r2)
    scales = 1 / (squares + 1e-6)
    for variant in range(n_variants):
        factor = 1 / scores.undamped[variant] if test.linked else 1.0
        score = load(r2, variant, 0) * factor
        store(r2, variant, 0, min(score * score * scales, _BELOW_ONE))
    if test.guarded:
        store(sums, 0, 0, n * scales)
        _guard(test, scores.units, tile)
    sum_lanes(r2, scores.weights, n_variants, test.power, sums)


@subroutine
def _multiply(
    rows: FloatArray, first: int, n_rows: int, n: int, z: FloatArray, out: FloatArray
) -> None:
    """Set `out` to the product of some `rows` with Z (n, lanes).

    It takes three rows at a time, as the sums of four would not fit in the registers of AVX2.
    """
    last = first + n_rows - 1
    for group in range((n_rows + 2) // 3):
        i = first + 3 * group
        j, k = smaller(i + 1, last), smaller(i + 2, last)
        a = b = c = zeros(z)
        for donor in range(n):
            own = load(z, donor, 0)
            a, b, c = a + rows[i, donor] * own, b + rows[j, donor] * own, c + rows[k, donor] * own
        store(out, i - first, 0, a)
        store(out, j - first, 0, b)
        store(out, k - first, 0, c)


@subroutine
def _guard(test: Any, units: FloatArray, tile: Tile) -> None:
    """Divide by the guard each r² that it matters for. The first of the `sums` is n / Σ z²."""
    z, transposed, _, r2, sums = tile
    blocks, floor = (test.n + WIDTH - 1) // WIDTH, np.float32(test.guard_from)
    for donor in range(test.n, blocks * WIDTH):
        store(z, donor, 0, 0)
    for group in range(blocks * WIDTH // TRANSPOSED):
        transpose(z, group * TRANSPOSED, transposed)
    floors = zeros(z) + floor
    for variant in range(test.n_variants):
        above = load(r2, variant, 0) > floors
        while above:
            lane, above, overlap = lowest_bit(above), above & above - 1, zeros(z)
            for block in range(blocks):
                term = load(units, variant, block * WIDTH) * load(transposed, lane, block * WIDTH)
                overlap += term * term
            plain = r2[variant, lane]
            lowered = larger(plain / (total(overlap) * sums[0, lane]), floor)
            r2[variant, lane] = smaller(lowered, plain)
        # The guard only lowers a statistic, so of the best only a new leader needs it.
        if not test.power:
            floors = max(floors, load(r2, variant, 0))
