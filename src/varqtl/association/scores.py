"""The observed statistics of a run of tests: `regression`'s formulas, a variant at a time."""

from typing import Any, NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.association.interval import move_within
from varqtl.association.lanes import WIDTH, load, matrix, store, total, zeros
from varqtl.association.least_squares import COLLINEAR
from varqtl.association.regression import LEFT_BY_VARIANT, Effects
from varqtl.association.runs import INTERVAL, PERMUTED, ROOTS, Run
from varqtl.jit import compact_kernel, larger, subroutine


class Scores(NamedTuple):
    """Of each distinct variant of a run. Its regressor x has unit length, or is 0 if collinear."""

    units: FloatArray  # (variants, donors) x in single precision
    lengths: FloatArray  # before it was scaled; infinite if it is collinear
    products: FloatArray  # (rows, variants) x'r, for the test's rows r from `PERMUTED` on
    overlaps: FloatArray  # Σ x² r², likewise
    frequencies: FloatArray
    carriers: IntArray

    @classmethod
    def of(cls, run: Run) -> "Scores":
        arrays, n = run.arrays, len(run.arrays.held)
        n_rows = (arrays.tests["first_basis"] - arrays.tests["first_row"]).max() - PERMUTED
        (products, overlaps), width = np.zeros((2, n_rows, n)), arrays.rows.shape[1]
        counts = np.empty(n), np.empty(n, np.int32)
        found = cls(matrix(n, width), np.empty(n), products, overlaps, *counts)
        given: list[Any] = [*arrays, run.windows[0].pool_called, *run.whitened()]
        given += [run.clipped, matrix(2, width + WIDTH, np.float64), *found]
        _score(*given)
        return found

    def effects(self, run: Run, row: int) -> Effects:
        """Test each variant against its test's `RESIDUALS`, or in a clipped run its `PERMUTED`."""
        tests, nulls, owners = run.arrays.tests, run.nulls, run.owners
        residuals = run.arrays.rows[tests["first_row"] + row]
        squared = np.vecdot(residuals, residuals)[owners]
        dof = run.dof[owners]
        scores, bounds = self.products[row - PERMUTED], self.products[INTERVAL - PERMUTED :]
        if len(bounds):
            is_open = np.array([bool(null.interval and null.interval.is_open) for null in nulls])
            scores = move_within(scores, bounds, dof, is_open[owners])
        overlaps = self.overlaps[row - PERMUTED] * (tests["n"] * tests["guarded"])[owners]
        sizes = self.lengths * np.array([null.scale for null in nulls])[owners]
        return Effects.of(scores, overlaps, squared, dof, sizes)


@subroutine
def _tally(
    pool: FloatArray, called: BoolArray, place: int, used: BoolArray, index: int, n: int
) -> tuple[float, np.int32]:
    """Do as `variants.tally` does, for one row of the pool and one of `used`."""
    summed, with_alt, with_ref = 0.0, np.int32(0), np.int32(0)
    for donor in range(pool.shape[1]):
        dosage, counts = pool[place, donor], used[index, donor] & called[place, donor]
        summed += dosage * used[index, donor]
        with_alt = np.int32(with_alt + (counts & (dosage >= np.float32(0.5))))
        with_ref = np.int32(with_ref + (counts & (dosage <= np.float32(1.5))))
    return summed / n / 2, with_alt if summed <= n else with_ref


@compact_kernel
def _score(
    tests: Any,
    rows: FloatArray,
    used: BoolArray,
    pool: FloatArray,
    held: IntArray,
    called: BoolArray,
    whitened: FloatArray,
    firsts: IntArray,
    clipped: bool,
    own: FloatArray,
    units: FloatArray,
    lengths: FloatArray,
    products: FloatArray,
    overlaps: FloatArray,
    frequencies: FloatArray,
    carriers: IntArray,
) -> None:
    """Fill the fields of `Scores`. The rows of `own` hold a variant's dosages and its regressor."""
    for index in range(len(tests)):
        test = tests[index]
        n, blocks = test.n, (test.n + WIDTH - 1) // WIDTH
        # The traits of a gene mostly have all donors, and then one count serves them.
        before = tests[larger(index - 1, 0)]
        counted = index and before.window == test.window and before.n == n == pool.shape[1]
        for variant in range(test.first_variant, test.first_variant + test.n_variants):
            place, kept = held[variant], np.uint64(0)
            if counted:
                same = variant - test.n_variants
                frequencies[variant], carriers[variant] = frequencies[same], carriers[same]
            else:
                frequencies[variant], carriers[variant] = _tally(
                    pool, called, place, used, index, n
                )
            mean = 2 * frequencies[variant]
            for donor in range(0 if test.is_whitened else pool.shape[1]):
                own[0, donor] = pool[place, donor]
            for donor in range(pool.shape[1] if n < pool.shape[1] else 0):
                own[0, kept] = own[0, donor]
                kept += np.uint64(used[index, donor])
            store(own, 0, n, 0)

            # With a modifier, the plain variant comes first, and joins the basis in the spare row.
            for source in range(test.sources):
                if test.is_whitened:
                    for donor in range(n):
                        own[1, donor] = whitened[firsts[variant] + source, donor]
                    store(own, 1, n, 0)
                else:
                    for block in range(blocks):
                        roots = load(rows, test.first_row + ROOTS + source, block * WIDTH)
                        store(own, 1, block * WIDTH, (load(own, 0, block * WIDTH) - mean) * roots)
                removed = share = 0.0
                for row in range(test.first_basis, test.first_basis + test.to_remove + source):
                    sums = zeros(own)
                    for block in range(blocks):
                        sums += load(own, 1, block * WIDTH) * load(rows, row, block * WIDTH)
                    share = total(sums)
                    removed += share * share
                    for block in range(blocks):
                        part = share * load(rows, row, block * WIDTH)
                        store(own, 1, block * WIDTH, load(own, 1, block * WIDTH) - part)
                sums = zeros(own)
                for block in range(blocks):
                    sums += load(own, 1, block * WIDTH) * load(own, 1, block * WIDTH)
                left = total(sums)
                least = COLLINEAR * (left + removed), source * LEFT_BY_VARIANT * (left + share**2)
                lengths[variant] = np.sqrt(left) if left > least[0] and left > least[1] else np.inf
                inverse, spare = 1 / lengths[variant], test.first_basis + test.rank
                for block in range(blocks):
                    unit = load(own, 1, block * WIDTH) * inverse
                    store(rows, spare, block * WIDTH, unit)
                    store(units, variant, block * WIDTH, unit)

            for row in range(1 - clipped, test.first_basis - test.first_row - PERMUTED):
                sums = squares = zeros(own)
                for block in range(blocks):
                    term = load(rows, test.first_row + PERMUTED + row, block * WIDTH)
                    term *= load(rows, test.first_basis + test.rank, block * WIDTH)
                    sums, squares = sums + term, squares + term * term
                products[row, variant], overlaps[row, variant] = total(sums), total(squares)
