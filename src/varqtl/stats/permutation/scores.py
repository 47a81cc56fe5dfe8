"""The observed statistics of a run: the formulas of `regression.py`, a variant at a time."""

from typing import NamedTuple

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.jit import larger, smaller, subroutine
from varqtl.stats.permutation.lanes import WIDTH, load, matrix, store, total, zeros
from varqtl.stats.permutation.runs import INTERVAL, PERMUTED, RESIDUALS, ROOTS, Run
from varqtl.stats.regression.interval import CHANCE, HARMLESS
from varqtl.stats.regression.least_squares import COLLINEAR
from varqtl.stats.regression.null_model import LARGEST_R2, LEFT_BY_VARIANT


class Scores(NamedTuple):
    """Of each distinct variant of a run."""

    frequencies: FloatArray
    carriers: IntArray
    lengths: FloatArray  # of its regressor; infinite if it is collinear
    beta: FloatArray
    se: FloatArray  # the plain one
    low: FloatArray  # the span of the interval null, in the units of `beta`
    high: FloatArray
    r2: FloatArray
    # These hold only the test in hand, and so stay in the processor's cache.
    # The guard and the permutations take the regressors undamped.
    units: FloatArray  # (variants, donors) the regressors at unit length, or 0
    undamped: FloatArray  # their lengths
    judged: FloatArray  # the r² that counts as evidence
    weights: FloatArray  # of that evidence
    own: FloatArray  # room for one variant's dosages, and for its regressor

    @classmethod
    def room(cls, run: Run) -> "Scores":
        n, most, width = len(run.held), run.tests["n_variants"].max(), run.rows.shape[1]
        (frequencies, lengths, beta, se, low, high, r2), (undamped, judged, weights) = (
            np.empty((7, n)),
            np.empty((3, most)),
        )
        rooms = matrix(most, width), undamped, judged, weights, matrix(2, width + WIDTH, np.float64)
        return cls(frequencies, np.empty(n, np.int32), lengths, beta, se, low, high, r2, *rooms)


@subroutine
def score_variant(run: Run, index: int, place: int, scores: Scores) -> None:
    """Score the distinct variant at one `place` in the window of the test `index`."""
    test, rows, own = run.tests[index], run.rows, scores.own
    variant, n, blocks = test.first_variant + place, test.n, (test.n + WIDTH - 1) // WIDTH
    mean, spare = _gather(run, index, variant, scores), test.first_basis + test.rank
    # With a modifier, the plain variant comes first, and joins the basis in the spare row.
    for turn in range(1 + test.modified):
        if test.mixes or test.shared:
            source = run.sources[variant] + turn
            for donor in range(n):
                own[1, donor] = run.whitened[source, donor]
            store(own, 1, n, 0)
        else:
            for block in range(blocks):
                roots = load(rows, test.first_row + ROOTS + turn, block * WIDTH)
                store(own, 1, block * WIDTH, (load(own, 0, block * WIDTH) - mean) * roots)
        # Each pass takes out one direction, and meanwhile finds the share of the next.
        first, removed, share = spare if test.shared else test.first_basis, 0.0, 0.0
        following = _product(own, 1, rows, first, blocks)
        for row in range(first, spare + turn):
            share, sums = following, zeros(own)
            for block in range(blocks):
                rest = load(own, 1, block * WIDTH) - share * load(rows, row, block * WIDTH)
                store(own, 1, block * WIDTH, rest)
                sums += rest * load(rows, smaller(row + 1, spare), block * WIDTH)
            removed, following = removed + share * share, total(sums)
        left = _product(own, 1, own, 1, blocks)
        least = larger(
            COLLINEAR * (left + removed), turn * LEFT_BY_VARIANT * (left + share * share)
        )
        scores.undamped[place] = length = np.sqrt(left) if left > least else np.inf
        for block in range(blocks):
            unit = load(own, 1, block * WIDTH) * (1 / length)
            store(rows, spare, block * WIDTH, unit)
            store(scores.units, place, block * WIDTH, unit)
    kept = np.sqrt(larger(1 - run.damped[variant] / (length * length), COLLINEAR))
    scores.lengths[variant] = length = length * kept

    # The rows come last to first: leaks, foreign curves, their gate, and then the residuals.
    low = high = lowest = highest = 0.0
    first_leak = INTERVAL + test.n_interval - test.n_leaks
    for kind in range(INTERVAL + test.n_interval - 1, RESIDUALS - test.clipped - 1, -1):
        score = _product(rows, spare, rows, test.first_scored + kind - PERMUTED, blocks) / kept
        squared = run.squares[test.first_row + kind]
        if kind >= first_leak:
            harmless = HARMLESS * run.squares[test.first_row + RESIDUALS]
            ignored = larger(CHANCE * (squared - score * score), harmless) / test.dof
            score *= 1 - ignored / larger(score * score, ignored)
            low, high = smaller(low, score), larger(high, score)
        elif kind > INTERVAL:
            lowest, highest = smaller(lowest, score), larger(highest, score)
        elif kind == INTERVAL:
            t2 = test.dof * score * score / larger(1 - score * score, 1e-12)
            opening = 1.0 if test.is_open else 1 - CHANCE / larger(t2, CHANCE)
            low, high = low + opening * lowest, high + opening * highest
        else:
            moved = score - smaller(larger(score, low), high)
            overlaps = zeros(rows)
            for block in range(blocks * test.guarded):
                term = load(rows, spare, block * WIDTH)
                term *= load(rows, test.first_row + kind, block * WIDTH)
                overlaps += term * term
            guard = larger(n * total(overlaps) / squared, 1.0)
            r2 = smaller(moved * moved / (guard * squared), LARGEST_R2)
            scores.judged[place] = larger(r2, smaller(r2 * guard, test.guard_from))
            if kind != PERMUTED:
                size = 1 / (length * test.scale)
                scores.beta[variant], scores.r2[variant] = score * size, r2
                scores.low[variant], scores.high[variant] = low * size, high * size
                plain = smaller(score * score / (guard * squared), LARGEST_R2)
                scores.se[variant] = size * np.sqrt(guard * (1 - plain) * squared / test.dof)


@subroutine
def _gather(run: Run, index: int, variant: int, scores: Scores) -> float:
    """Do as `variants.tally` does, and put the used donors' dosages in `own`. Return their mean."""
    test, before, pool, used = run.tests[index], run.tests[larger(index - 1, 0)], run.pool, run.used
    row, n, own, called = run.held[variant], test.n, scores.own, run.called
    # The traits of a gene mostly have all donors, and then one count serves them.
    if index and before.window == test.window and before.n == n == pool.shape[1]:
        mean = 2 * scores.frequencies[variant - test.n_variants]
        carriers = scores.carriers[variant - test.n_variants]
    else:
        summed, with_alt, with_ref = 0.0, np.int32(0), np.int32(0)
        for donor in range(pool.shape[1]):
            dosage, counts = pool[row, donor], used[index, donor] & called[row, donor]
            summed += dosage * used[index, donor]
            with_alt = np.int32(with_alt + (counts & (dosage >= np.float32(0.5))))
            with_ref = np.int32(with_ref + (counts & (dosage <= np.float32(1.5))))
        mean, carriers = summed / n, with_alt if summed <= n else with_ref
    scores.frequencies[variant], scores.carriers[variant] = mean / 2, carriers
    for donor in range(pool.shape[1]):
        own[0, donor] = pool[row, donor]
    kept = np.uint64(0)
    for donor in range(pool.shape[1] if n < pool.shape[1] else 0):
        own[0, kept] = own[0, donor]
        kept += np.uint64(used[index, donor])
    store(own, 0, n, 0)
    return mean


@subroutine
def _product(a: FloatArray, i: int, b: FloatArray, j: int, blocks: int) -> float:
    """Return a[i] · b[j]."""
    sums = zeros(a)
    for block in range(blocks):
        sums += load(a, i, block * WIDTH) * load(b, j, block * WIDTH)
    return total(sums)
