"""The naive methods: sample moments of counts or log counts, blind to sequencing noise."""

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.traits.expression import Expression
from varqtl.traits.records import Records, pack


def from_counts(expression: Expression) -> Records:
    return _sample_moments(expression, expression.counts.counts.astype(float))


def from_log_counts(expression: Expression) -> Records:
    return _sample_moments(expression, np.log1p(expression.counts.counts))


def _sample_moments(expression: Expression, values: FloatArray) -> Records:
    """Return each unit's mean, variance and variance / mean², given the values that are not 0."""
    counts, offsets, usable = expression.counts, expression.offsets, expression.usable
    shape = (counts.n_genes, len(usable))
    genes = np.repeat(np.arange(counts.n_genes), np.diff(counts.indptr))
    slots = genes * len(usable) + np.searchsorted(offsets, counts.cells, side="right") - 1

    def total(entries: FloatArray | IntArray) -> FloatArray:
        return np.bincount(slots, entries, minlength=shape[0] * shape[1]).reshape(shape) * 1.0

    n_cells = np.where(usable, np.diff(offsets), np.nan)
    mean = total(values) / n_cells
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = (total(values**2) - n_cells * mean**2) / (n_cells - 1)
        variance[~np.isfinite(variance)] = np.nan
        dispersion = variance / mean**2
    molecules = total(counts.counts)
    return pack(
        {"molecules": molecules, "mean": mean, "variance": variance, "dispersion": dispersion}
    )
