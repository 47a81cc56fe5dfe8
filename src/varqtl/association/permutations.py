"""The gene-level null: a window's statistic under permuted residuals, a lane for each."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from varqtl import interrupts
from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.association.evidence import Evidence
from varqtl.association.lanes import (
    TRANSPOSED,
    WIDTH,
    load,
    matrix,
    store,
    total,
    transpose,
    zeros,
)
from varqtl.association.linkage import Steps, find_steps, multiply_by_steps, weight_steps
from varqtl.association.pvalues import AS_LARGE
from varqtl.association.runs import PERMUTED, ROOTS, Run
from varqtl.association.scores import Scores
from varqtl.association.shuffles import Strata, deal, stratify
from varqtl.jit import compact_kernel, larger, lowest_bit, smaller, subroutine

# After each batch, permuting stops if the gene-level p-value is shown to lie above `CLEARLY_NULL`.
BATCH = 3 * WIDTH
CLEARLY_NULL = 0.1
# A variant that the covariates leave far shorter than others would be lost in rounding by steps.
_SHORTEST = 0.01
_BELOW_ONE = np.float32(1 - 1e-7)
# The kernel returns after so many products of a dosage and lanes, so that Ctrl-C is heard.
_WORK_PER_CALL = 200_000_000

_PROGRESS = np.dtype(
    [(name, np.int64) for name in ("seed", "power", "linked", "left", "done", "as_large")]
    + [("observed", float), ("guard_from", float)]
)


def permuted_statistics(
    run: Run,
    scores: Scores,
    evidence: Evidence,
    observed: FloatArray,
    seeds: Sequence[int],
    most: int,
) -> list[FloatArray]:
    """Return each test's statistic for the permutations that it needed: none if it is NaN."""
    tests, rows, used, pool, held = run.arrays
    lengths, firsts = scores.lengths, tests["first_variant"]
    longest = np.maximum.reduceat(np.where(lengths < np.inf, lengths, 0), firsts)
    alike = np.minimum.reduceat(lengths, firsts) >= _SHORTEST * longest
    progress = np.zeros(len(tests), _PROGRESS)
    progress["seed"], progress["linked"] = seeds, tests["only_weighted"] * alike
    progress["power"], progress["guard_from"] = evidence.powers, evidence.guard_from
    progress["observed"], progress["left"] = observed * AS_LARGE, most * ~np.isnan(observed)

    n_variants, width = int(tests["n_variants"].max()), rows.shape[1]
    room = [matrix(each, WIDTH) for each in (width, tests["rank"].max(), n_variants, 2)]
    # Rows whose length is a power of two would compete for one place in the cache.
    room.append(matrix(WIDTH, width + WIDTH // 2))
    ranked = np.sort(rows[tests["first_row"] + ROOTS])
    given: list[Any] = [tests, rows, rows.astype(np.float32), ranked, used, pool, held]
    given += [scores.units, 1 / lengths, evidence.weights, _enough(most), _WORK_PER_CALL]
    given += [Strata.room(width), Steps.room(n_variants, pool.shape[1]), np.full(2, -1), *room]
    given += [progress, found := np.empty((len(tests), most))]
    while progress["left"].any():
        interrupts.check()
        _permute(*given)
    return [own[:done] for own, done in zip(found, progress["done"].tolist(), strict=True)]


@cache
def _enough(most: int) -> IntArray:
    """Return, after each batch, how many permutations as large show a gene null at 99.9%."""
    done = BATCH * np.arange(1, most // BATCH + 2)
    return np.ceil(special.bdtrik(1 - 1e-3, done, CLEARLY_NULL)).astype(int) + 1


@compact_kernel
def _permute(
    tests: Any,
    exact: FloatArray,
    rows: FloatArray,
    ranked: FloatArray,
    used: BoolArray,
    pool: FloatArray,
    held: IntArray,
    units: FloatArray,
    inverses: FloatArray,
    weights: FloatArray,
    enough: IntArray,
    work: int,
    strata: Strata,
    steps: Steps,
    known: IntArray,
    z: FloatArray,
    explained: FloatArray,
    r2: FloatArray,
    sums: FloatArray,
    transposed: FloatArray,
    progress: Any,
    found: FloatArray,
) -> None:
    """Go on with the tests' permutations, for some `work`.

    `rows` are the `exact` ones in single precision, and `ranked` each test's roots in order.
    `known` holds the window that `steps` are of, and whether it has any. From `z` on all is room.
    """
    for index in range(len(tests)):
        test, own = tests[index], progress[index]
        n, first, n_variants, row = test.n, test.first_variant, test.n_variants, test.first_row
        if not own.left:
            continue
        stratify(exact[row + PERMUTED], exact[row + ROOTS], ranked[index], n, own.seed, strata)
        if own.linked and known[0] != test.window:
            known[0], known[1] = test.window, find_steps(pool, held, first, n_variants, steps)
        linked = own.linked & known[1]
        if linked:
            weight_steps(steps, n_variants, used[index], rows[row + ROOTS])
        for donor in range(n, len(z)):
            store(z, donor, 0, 0)

        while own.left:
            deal(strata, own.seed, own.done, z)
            _multiply(rows, test.first_basis, test.rank, n, z, explained)
            squares = zeros(z)
            for donor in range(n):
                left = load(z, donor, 0)
                for column in range(test.rank):
                    share = rows[np.uint64(test.first_basis + column), donor]
                    left -= share * load(explained, column, 0)
                store(z, donor, 0, left)
                squares += left * left
            if linked:
                multiply_by_steps(steps, n_variants, z, r2)
            else:
                _multiply(units, first, n_variants, n, z, r2)
            scales = 1 / (squares + 1e-6)
            for variant in range(n_variants):
                score = load(r2, variant, 0) * (inverses[first + variant] if linked else 1.0)
                store(r2, variant, 0, min(score * score * scales, _BELOW_ONE))
            if test.guarded:
                store(sums, 0, 0, n * scales)
                _guard(
                    units, first, n_variants, n, z, own.power, own.guard_from, sums, transposed, r2
                )
            _sum_evidence(r2, weights, first, n_variants, own.power, sums)

            for lane in range(smaller(own.left, WIDTH)):
                statistic = np.float64(sums[0, lane])
                if own.power:
                    shrunk = np.exp(-np.log(np.float64(sums[1, lane])) / own.power)
                    statistic = 1 - (1 - statistic) * shrunk
                found[index, own.done] = statistic
                own.as_large += statistic >= own.observed
                own.done, own.left = own.done + 1, own.left - 1
            if own.done % BATCH == 0 and own.as_large >= enough[own.done // BATCH - 1]:
                own.left = 0
            work -= (n + WIDTH) * (n_variants + 2 * test.rank + WIDTH)
            if work < 0:
                return


@subroutine
def _multiply(
    rows: FloatArray, first: int, n_rows: int, n: int, z: FloatArray, out: FloatArray
) -> None:
    """Set `out` to the product of some `rows` with Z (n, lanes), four rows at a time."""
    last = first + n_rows - 1
    for group in range((n_rows + 3) // 4):
        i = first + 4 * group
        j, k, m = smaller(i + 1, last), smaller(i + 2, last), smaller(i + 3, last)
        a = b = c = d = zeros(z)
        for donor in range(n):
            own = load(z, donor, 0)
            a, b = a + rows[i, donor] * own, b + rows[j, donor] * own
            c, d = c + rows[k, donor] * own, d + rows[m, donor] * own
        store(out, i - first, 0, a)
        store(out, j - first, 0, b)
        store(out, k - first, 0, c)
        store(out, m - first, 0, d)


@subroutine
def _guard(
    units: FloatArray,
    first: int,
    n_variants: int,
    n: int,
    z: FloatArray,
    power: int,
    guard_from: float,
    sums: FloatArray,
    transposed: FloatArray,
    r2: FloatArray,
) -> None:
    """Divide by the guard each r² that it matters for. The first of the `sums` is n / Σ z²."""
    blocks = (n + WIDTH - 1) // WIDTH
    for group in range(blocks * WIDTH // TRANSPOSED):
        transpose(z, group * TRANSPOSED, transposed)
    floor = np.float32(guard_from)
    floors = zeros(z) + floor
    for variant in range(n_variants):
        above = load(r2, variant, 0) > floors
        while above:
            lane, above = lowest_bit(above), above & above - 1
            overlap = zeros(z)
            for block in range(blocks):
                term = load(units, first + variant, block * WIDTH)
                term *= load(transposed, lane, block * WIDTH)
                overlap += term * term
            plain = r2[variant, lane]
            r2[variant, lane] = smaller(
                larger(plain / (total(overlap) * sums[0, lane]), floor), plain
            )
        # The guard only lowers a statistic, so of the best only a new leader needs it.
        if not power:
            floors = max(floors, load(r2, variant, 0))


@subroutine
def _sum_evidence(
    r2: FloatArray, weights: FloatArray, first: int, n_variants: int, power: int, sums: FloatArray
) -> None:
    """Set `sums` to the best r², and to the mean Bayes factor as a share of that one's."""
    tops = summed = zeros(r2)
    for variant in range(n_variants):
        tops = max(tops, load(r2, variant, 0))
    # Factors that would underflow count for nothing.
    least = np.exp(-60 / power)
    for variant in range(n_variants if power else 0):
        base = max((1 - tops) / (1 - load(r2, variant, 0)), least)
        factors, bits = zeros(r2) + weights[first + variant], power
        while bits > 1:
            if bits & 1:
                factors *= base
            base, bits = base * base, bits >> 1
        summed += factors * base
    store(sums, 0, 0, tops)
    store(sums, 1, 0, summed)
