"""Cis windows along one chromosome."""

from typing import Any

import numpy as np

from varqtl.arrays import IntArray


def cis_windows(
    positions: IntArray, tss: IntArray | int, window: int, spans: IntArray | int = 0
) -> tuple[Any, Any]:
    """Return each gene's range in the sorted `positions`, within `window` of TSS … TSS + span."""
    last = tss + spans + window
    return positions.searchsorted(tss - window), positions.searchsorted(last + 1)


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
