"""Which variants a set of donors can test in a window, and their dosages ready for regression."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.calls import MISSING, CallsOrDosages
from varqtl.jit import kernel

# What `screen` returns, by code.
REASONS = ("usable", "mostly_missing", "one_genotype", "below_maf")
USABLE, _MOSTLY_MISSING, _ONE_GENOTYPE, _BELOW_MAF = range(4)


def screen(dosages: CallsOrDosages, columns: IntArray, maf: float) -> IntArray:
    """Return a code into REASONS for each row of `dosages`, among the donors in `columns`."""
    codes, times = np.zeros(len(dosages), np.int8), np.bincount(columns, minlength=dosages.shape[1])
    # Sums of calls are whole numbers, which single precision holds exactly and adds faster.
    counted: FloatArray = times.astype(np.float32 if dosages.dtype == np.uint8 else float)
    _screen(np.ascontiguousarray(dosages), counted, len(columns), float(maf), codes)
    return codes


@kernel
def _screen(
    dosages: CallsOrDosages, times: FloatArray, n: int, maf: float, codes: IntArray
) -> None:
    """Count each sample as many `times` as it is a donor's, which needs no gathering."""
    zero = times.dtype.type(0)
    for variant in range(len(dosages)):
        count = first = second = zero
        for sample in range(len(times)):
            value = np.float32(dosages[variant, sample])
            known = value < np.float32(MISSING)  # NaN is not below it either.
            dosage = value if known else np.float32(0)
            count += times[sample] if known else zero
            first += times[sample] * dosage
            second += times[sample] * dosage * dosage
        called, total, squares = np.float64(count), np.float64(first), np.float64(second)
        if 2 * called < n or called == 0:
            codes[variant] = _MOSTLY_MISSING
        elif squares - total * total / called < 1e-8:
            codes[variant] = _ONE_GENOTYPE
        elif called - abs(total - called) < 2 * called * maf - 1e-9:
            codes[variant] = _BELOW_MAF


@dataclass(frozen=True)
class Panel:
    """The usable variants of a stretch of genome for some donors, identical ones held once."""

    rows: IntArray  # (usable,) ascending rows of the stretch
    patterns: IntArray  # (usable,) each one's row of `dosages`
    held: IntArray  # (distinct,) the rows of `pool` that are this panel's `dosages`
    pool: FloatArray  # shared with the panel's windows
    pool_called: BoolArray  # where `pool` is not filled in
    distances: IntArray | None = None  # (usable,) in a gene's window, to its TSS

    @cached_property
    def dosages(self) -> FloatArray:
        """The distinct dosages (distinct, donors), with missing calls at the variant's mean."""
        return self.pool[self._held]

    @cached_property
    def called(self) -> BoolArray:
        return self.pool_called[self._held]

    @property
    def _held(self) -> IntArray | slice:
        """`held`, in a form that needs no copy if its rows are neighbours."""
        if len(self.held) and self.held[-1] - self.held[0] == len(self.held) - 1:
            return slice(self.held[0], self.held[-1] + 1)
        return self.held

    @classmethod
    def of(cls, dosages: CallsOrDosages, columns: IntArray, maf: float) -> "Panel":
        """Take calls or dosages (variants, samples), and keep the samples in `columns`."""
        rows = np.flatnonzero(screen(dosages, columns, maf) == USABLE)
        shape = len(rows), len(columns)
        pool, called, keys = np.empty(shape, np.float32), np.empty(shape, bool), np.empty(len(rows))
        # Two variants have the same product with a random vector only if they are identical.
        mixer = np.random.default_rng(0).standard_normal(len(columns))
        _fill(dosages, rows, columns.astype(np.uint32), mixer, pool, called, keys)
        _, firsts, twins = np.unique(keys, return_index=True, return_inverse=True)
        held, patterns = np.unique(firsts[twins], return_inverse=True)
        return cls(rows, patterns, held, pool, called)

    def window(self, start: int, stop: int, distances: IntArray | None = None) -> "Panel":
        """Return the part in rows `start` up to `stop` of the stretch, given their `distances`."""
        inside = slice(*self.rows.searchsorted((start, stop)))
        rows, own = self.rows[inside], self.patterns[inside]
        first = own.min() if len(own) else 0
        distinct = np.bincount(own - first).nonzero()[0] + first
        near = None if distances is None else distances[rows - start]
        pools = self.pool, self.pool_called
        return Panel(rows, distinct.searchsorted(own), self.held[distinct], *pools, near)

    def shuffled(self, order: IntArray) -> "Panel":
        """Return the panel with its donors' genotypes in another order."""
        pool, called = self.dosages.take(order, axis=1), self.called.take(order, axis=1)
        return dataclasses.replace(self, held=np.arange(len(pool)), pool=pool, pool_called=called)

    def dosages_of(self, rows: list[int]) -> FloatArray:
        """Return the dosages of the variants in some rows of the stretch."""
        return self.pool[self.held[self.patterns[np.searchsorted(self.rows, rows)]]]


@kernel
def _fill(
    dosages: CallsOrDosages,
    rows: IntArray,
    columns: IntArray,
    mixer: FloatArray,
    pool: FloatArray,
    called: BoolArray,
    keys: FloatArray,
) -> None:
    for index in range(len(rows)):
        row = np.uint64(rows[index])
        for donor in range(len(columns)):
            pool[index, donor] = dosages[row, columns[donor]]
        count, total, key = 0.0, 0.0, 0.0
        for donor in range(len(columns)):
            value = np.float64(pool[index, donor])
            called[index, donor] = value < MISSING
            count += value < MISSING
            total += value if value < MISSING else 0.0
            key += mixer[donor] * (value if value < MISSING else -1.0)
        keys[index] = key
        for donor in range(len(columns) if count < len(columns) else 0):
            if not called[index, donor]:
                pool[index, donor] = total / count


def centre(dosages: FloatArray, used: BoolArray) -> FloatArray:
    """Return the dosages (variants, donors) of the donors used, less their mean."""
    own = (dosages if used.all() else dosages.compress(used, axis=1)).astype(np.float64)
    own -= own.mean(axis=1, keepdims=True)
    return own


def tally(dosages: FloatArray, used: BoolArray, called: BoolArray) -> tuple[FloatArray, IntArray]:
    """Return the ALT frequencies among the donors used, and the carriers of the minor allele.

    A dosage that was not `called` makes no carrier.
    """
    frequencies = dosages.mean(axis=1, dtype=float, where=used) / 2
    carries = np.where(frequencies[:, None] <= 0.5, dosages >= 0.5, dosages <= 1.5)
    return frequencies, (carries & called & used).sum(axis=1)


def cis_windows(
    positions: IntArray, tss: IntArray | int, window: int, spans: IntArray | int = 0
) -> tuple[Any, Any]:
    """Return each gene's range in the sorted `positions`, within `window` of TSS … TSS + span."""
    last = tss + spans + window
    return positions.searchsorted(tss - window), positions.searchsorted(last + 1)


def distances_to(positions: IntArray, tss: IntArray | int, spans: IntArray | int) -> IntArray:
    """Return how far each position is from TSS … TSS + span, which is 0 within it."""
    offsets = positions - tss
    return np.maximum(np.maximum(-offsets, offsets - spans), 0)


def merged_windows(tss: IntArray, window: int, spans: IntArray | int = 0) -> IntArray:
    """Return the disjoint intervals (k, 2), 1-based and inclusive, that the windows cover."""
    starts, ends = np.sort(tss - window), np.sort(tss + spans + window)
    breaks = np.flatnonzero(starts[1:] > ends[:-1] + 1)
    firsts = np.maximum(starts[np.append(0, breaks + 1)], 1)
    return np.column_stack([firsts, ends[np.append(breaks, -1)]])


def split_runs(starts: IntArray, stops: IntArray, max_genes: int, max_variants: int) -> IntArray:
    """Number runs of neighbouring genes whose windows together span few enough variants.

    A run may always span twice its first window, as neighbours then share most of the work.
    """
    runs = np.empty(len(starts), np.int64)
    first, run = 0, 0
    for gene in range(len(starts)):
        limit = max(max_variants, 2 * (stops[first] - starts[first]))
        if gene - first >= max_genes or stops[gene] - starts[first] > limit:
            first, run = gene, run + 1
        runs[gene] = run
    return runs
