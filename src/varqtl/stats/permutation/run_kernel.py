"""Take a run of tests from dosages to permuted statistics, in one call that releases the GIL."""

from functools import cache

import numpy as np
from scipy import special

from varqtl import interrupts
from varqtl.arrays import FloatArray, IntArray
from varqtl.jit import borrowed, kernel, larger, smaller
from varqtl.stats.permutation.evidence import observed_statistic, statistic, weigh
from varqtl.stats.permutation.lanes import WIDTH
from varqtl.stats.permutation.linkage import Steps, find_steps
from varqtl.stats.permutation.permutations import Tile, judge_tile
from varqtl.stats.permutation.runs import PERMUTED, ROOTS, Run
from varqtl.stats.permutation.scores import Scores, score_variant
from varqtl.stats.permutation.shuffles import Strata, deal, stratify
from varqtl.stats.regression.pvalues import AS_LARGE

# After each batch, permuting stops if the gene-level p-value is shown to lie above `CLEARLY_NULL`.
BATCH = 3 * WIDTH
CLEARLY_NULL = 0.1
# A variant that the covariates leave far shorter than others would be lost in rounding by steps.
_SHORTEST = 0.01
# The kernel pauses after about so many products of a number and lanes, so that Ctrl-C is heard.
_WORK_PER_CALL = 200_000_000


def scan_run(run: Run, most: int) -> tuple[Scores, FloatArray]:
    """Return the variants' scores, and the statistics of up to `most` permutations of each test.

    The tests' records gain their `observed` statistic, and the permutations that were `done`:
    none where every variant is collinear.
    """
    scores, permuted = Scores.room(run), np.empty((len(run.tests), most))
    steps = Steps.room(len(scores.units), run.pool.shape[1])
    rooms = scores, Strata.room(run.rows.shape[1]), steps, np.full(2, -1), Tile.room(run)
    run.tests["left"] = most
    while run.tests["left"][-1]:
        interrupts.check()
        _advance(run, *rooms, _enough(most), _WORK_PER_CALL, permuted)
    return scores, permuted


@cache
def _enough(most: int) -> IntArray:
    """Return, after each batch, how many permutations as large show a gene null at 99.9%."""
    done = BATCH * np.arange(1, most // BATCH + 2)
    return np.ceil(special.bdtrik(1 - 1e-3, done, CLEARLY_NULL)).astype(int) + 1


@kernel
def _advance(
    run: Run,
    scores: Scores,
    strata: Strata,
    steps: Steps,
    known: IntArray,
    tile: Tile,
    enough: IntArray,
    work: int,
    permuted: FloatArray,
) -> None:
    """Go on from the last pause. `known` is the window that `steps` are of, and if it has any."""
    run, scores, strata, steps, tile = borrowed((run, scores, strata, steps, tile))
    for index in range(len(run.tests)):
        test = run.tests[index]
        n, first, n_variants, row = test.n, test.first_variant, test.n_variants, test.first_row
        while test.scored < n_variants:
            score_variant(run, index, test.scored, scores)
            test.scored, work = test.scored + 1, work - n * (1 + test.rank // 8)
            if work < 0:
                return

        if test.left and not test.done:
            own, shortest, longest = slice(first, first + n_variants), np.inf, 0.0
            for length in scores.lengths[own]:
                shortest = smaller(shortest, length)
                longest = larger(longest, length if length < np.inf else 0.0)
            if not longest:
                test.left = 0
                continue
            weigh(run.twins[own], run.nearness[own], scores.lengths[own], scores.weights)
            test.observed = observed_statistic(
                scores.judged, scores.weights, n_variants, test.power
            )
            residuals, roots = run.rows[row + PERMUTED], run.rows[row + ROOTS]
            stratify(residuals, roots, run.ranked[index], n, test.seed, strata)
            if not (test.mixes or test.modified) and shortest >= _SHORTEST * longest:
                if known[0] != test.window:
                    known[0], known[1] = test.window, find_steps(run.pool, run.held[own], steps)
                test.linked = known[1]

        while test.left:
            deal(strata, test.seed, test.done, tile.z)
            judge_tile(test, run.rounded, run.used[index], scores, steps, tile)
            for lane in range(smaller(test.left, WIDTH)):
                best, share = np.float64(tile.sums[0, lane]), np.float64(tile.sums[1, lane])
                permuted[index, test.done] = found = statistic(best, share, test.power)
                test.as_large += found >= AS_LARGE * test.observed
                test.done, test.left = test.done + 1, test.left - 1
            if test.done % BATCH == 0 and test.as_large >= enough[test.done // BATCH - 1]:
                test.left = 0
            work -= (n + WIDTH) * (n_variants + 2 * test.rank + WIDTH)
            if work < 0:
                return
