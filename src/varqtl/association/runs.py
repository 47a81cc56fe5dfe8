"""Many tests of one panel's windows, laid out as arrays for the kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.association.lanes import matrix, padded
from varqtl.association.prepared import PreparedTrait
from varqtl.association.regression import NullModel, clip
from varqtl.association.variants import Panel, centre

# A test's rows are these, then those of its interval, of its basis, and a spare one.
ROOTS, MODIFIER, PERMUTED, RESIDUALS, INTERVAL = range(5)

_TEST = np.dtype(
    [
        (name, np.int64)
        for name in (
            "n",  # the donors used
            "first_row",
            "first_basis",
            "rank",  # of the basis
            "to_remove",  # how much of the basis is still in the dosages
            "first_variant",
            "n_variants",
            "window",  # the same number for tests that share theirs
            "sources",  # 2 if the dosages are also taken times the modifier, else 1
            "is_whitened",  # whether the dosages come from `whitened`
            "only_weighted",  # whether the regressors are dosages × roots, less the covariates
            "guarded",
        )
    ]
)


@dataclass
class SharedWork:
    """Frees a panel's variants of the covariates once, for all genes with equal weights."""

    panel: Panel
    basis: FloatArray | None = None  # that of the first trait that it served
    rows: FloatArray | None = None  # for each distinct variant; 0 if it is collinear

    def serves(self, trait: PreparedTrait) -> bool:
        null = trait.null
        equal = null.unweighted and null.whitening.is_identity and trait.used.all()
        if not equal or null.modifier is not None:
            return False
        if self.basis is None:
            free = null.regressors(centre(self.panel.dosages, trait.used))
            self.basis, self.rows = null.basis, free.units
            self.rows *= np.where(free.testable, free.lengths, 0)[:, None]
        return self.basis.shape == null.basis.shape and np.allclose(
            self.basis, null.basis, 0, 1e-12
        )


class Arrays(NamedTuple):
    """What the kernels read. The tests' distinct variants follow each other."""

    tests: Any  # records of `_TEST`
    rows: FloatArray  # a column for each donor used, and then zeros
    used: BoolArray  # (tests, donors)
    pool: FloatArray
    held: IntArray  # (variants,) into `pool`


@dataclass(frozen=True)
class Run:
    """Tests whose windows have one pool."""

    traits: Sequence[PreparedTrait]
    windows: Sequence[Panel]
    shared: SharedWork | None = None
    clips: bool = False  # whether values without sampling variances are clipped to be permuted

    @cached_property
    def nulls(self) -> list[NullModel]:
        return [trait.null for trait in self.traits]

    @cached_property
    def dof(self) -> FloatArray:
        return np.array([null.dof for null in self.nulls], float)

    @property
    def clipped(self) -> bool:
        """Whether any test's `PERMUTED` differ from its `RESIDUALS`."""
        return self.clips and any(null.unweighted for null in self.nulls)

    @cached_property
    def _mixes(self) -> list[bool]:
        return [null.whitening.mixes for null in self.nulls]

    @cached_property
    def arrays(self) -> Arrays:
        records, row, variant, window = [], 0, 0, 0
        # The kernel takes one matrix of whitened dosages: the shared one, or the run's own.
        work = None if any(self._mixes) else self.shared
        for index, (trait, own) in enumerate(zip(self.traits, self.windows, strict=True)):
            null, (n, rank) = trait.null, trait.null.basis.shape
            basis = row + INTERVAL + (len(null.interval.rows) if null.interval else 0)
            window += own is not self.windows[index - 1]
            mixes, modified = self._mixes[index], null.modifier is not None
            shared = work is not None and work.serves(trait)
            route = 1 + modified, mixes or shared, not (mixes or modified)
            to_remove = 0 if shared else rank
            records.append(
                (
                    n,
                    row,
                    basis,
                    rank,
                    to_remove,
                    variant,
                    len(own.held),
                    window,
                    *route,
                    null.guarded,
                )
            )
            row, variant = basis + rank + 1, variant + len(own.held)
        pool = self.windows[0].pool
        rows = matrix(row, padded(pool.shape[1]), np.float64)
        rows.fill(0)
        for null, (n, first, basis, rank, *_) in zip(self.nulls, records, strict=True):
            own_rows = rows[first : basis + rank, :n]
            own_rows[ROOTS], own_rows[PERMUTED:INTERVAL] = null.whitening.roots, null.residuals
            own_rows[basis - first :] = null.basis.T
            if null.modifier is not None:
                own_rows[MODIFIER] = null.modifier * null.whitening.roots
            if null.interval:
                own_rows[INTERVAL : basis - first] = null.interval.rows
            if self.clips and null.unweighted:
                own_rows[PERMUTED] = clip(null.residuals, null.basis, n)
        used = np.array([trait.used for trait in self.traits])
        held = np.concatenate([window.held for window in self.windows])
        return Arrays(np.array(records, _TEST), rows, used, pool, held)

    @cached_property
    def owners(self) -> IntArray:
        """The test of each distinct variant."""
        return np.repeat(np.arange(len(self.traits)), self.arrays.tests["n_variants"])

    def whitened(self) -> tuple[FloatArray, IntArray]:
        """Return the dosages that weights alone do not whiten, and each variant's first row."""
        tests, _, _, pool, held = self.arrays
        if self.shared and self.shared.rows is not None and not any(self._mixes):
            return self.shared.rows, self.shared.panel.held.searchsorted(held)
        counts = (tests["is_whitened"] * tests["sources"])[self.owners]
        rows, firsts = np.empty((counts.sum(), pool.shape[1])), np.cumsum(counts) - counts
        for index in np.flatnonzero(tests["is_whitened"]).tolist():
            trait, window, test = self.traits[index], self.windows[index], tests[index]
            centred = centre(window.dosages, trait.used)
            first, step = firsts[test["first_variant"]], test["sources"]
            own = rows[first : first + step * len(centred), : test["n"]]
            own[::step] = trait.null.whitening(centred)
            if trait.null.modifier is not None:
                own[1::step] = trait.null.whitening(centred * trait.null.modifier)
        return rows, firsts
