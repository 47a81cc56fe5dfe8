"""What the fit works out from a design once, for all genes, and its starting batch effects."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.model.border import Rows, Slots
from varqtl.stats.model.cholesky import Pattern
from varqtl.stats.model.columns import Columns
from varqtl.stats.model.counts import Counts, Strata, label_cells, make_strata

_SWEEPS = 12


class Table(NamedTuple):
    """The categorical confounder with the most columns."""

    columns: IntArray  # per cell; the number of columns if it has none or its donor is not fitted
    by_donor: sparse.csr_array  # (donors, columns): sums of size factors
    by_column: sparse.csr_array  # its transpose

    @classmethod
    def of(
        cls, columns: Columns, offsets: IntArray, sizes: FloatArray, fitted: BoolArray
    ) -> "Table | None":
        if not columns.categorical.any():
            return None
        k = np.argmax(columns.categorical * (1 + np.ptp(columns.position, axis=1)))
        n_donors, n = columns.means.shape
        donors = np.repeat(np.arange(n_donors), np.diff(offsets))
        own = np.where(fitted[donors] & (columns.value[k] > 0.0), columns.position[k], n)
        table = sparse.csr_array((sizes, (donors, own)), (n_donors, n + 1))[:, :n]
        return cls(own.astype(np.int64), table, sparse.csr_array(table.T))

    def rake(self, counts: Counts, ridge: float) -> FloatArray:
        """Return β (genes, columns), with 0 for the other confounders."""
        n = self.by_donor.shape[1]
        observed = np.empty((n, len(counts.bounds)))
        for gene, (start, stop) in enumerate(counts.bounds[:, [0, -1]].tolist()):
            own = self.columns.take(counts.cells[start:stop])
            observed[:, gene] = np.bincount(own, counts.counts[start:stop], n + 1)[:n]
        molecules = np.ascontiguousarray((counts.molecules * counts.active).T, np.float64)
        beta, factor = np.zeros_like(observed), np.ones_like(observed)
        for _ in range(_SWEEPS):
            rates = molecules / (self.by_donor @ factor + 1e-200)
            # At the fixed point, expected e^β + ridge β = observed. The ridge on both sides keeps
            # the step finite for a batch without molecules.
            target = np.maximum(observed + ridge * (1.0 - beta), ridge)
            factor *= target / (self.by_column @ rates * factor + ridge)
            beta = np.log(factor)
        return np.ascontiguousarray(beta.T)


# Curvature given to the directions that the data say nothing about. The ridge alone has its
# optimum at 0 there too, but would lend its own variance to the standard errors.
PINNED = 1e8


class Level(NamedTuple):
    """Strata, and their rows of the design."""

    strata: Strata
    rows: Rows

    @classmethod
    def coarse(cls, offsets: IntArray, sizes: FloatArray, columns: Columns) -> "Level":
        kept = np.flatnonzero(columns.categorical)
        codes = [np.where(columns.value[k] > 0.0, columns.position[k] + 1, 0) for k in kept]
        strata = make_strata(offsets, sizes, label_cells(offsets, sizes, codes))
        examples = np.empty(strata.first[-1], np.int64)
        examples[strata.labels] = np.arange(len(sizes))
        entries = np.ix_(kept, examples)
        return cls(strata, Rows(columns.position[entries], columns.value[entries]))

    @classmethod
    def by_cell(cls, offsets: IntArray, sizes: FloatArray, columns: Columns) -> "Level":
        strata = make_strata(offsets, sizes, np.arange(len(sizes)))
        return cls(strata, Rows(columns.position, columns.value))


@dataclass(frozen=True, eq=False)
class Layout:
    """The joint fit's matrix: the columns, and then a constraint for each aliased direction."""

    slots: Slots
    pattern: Pattern
    diagonal: IntArray  # the places of the columns' diagonal entries
    constraints: FloatArray  # the matrix before any gene adds to it
    aliased: sparse.csr_array  # (constraints, columns)
    varies: sparse.csr_array  # (columns, donors)
    table: Table | None

    @classmethod
    def of(
        cls, columns: Columns, offsets: IntArray, sizes: FloatArray, fitted: BoolArray
    ) -> "Layout":
        present = sparse.csr_array((abs(columns.means) + columns.varies) * fitted[:, None] != 0)
        aliased = columns.aliased.tocoo()
        n, n_aliased = aliased.shape
        linked = np.zeros((n + n_aliased, n + n_aliased), np.bool_)
        linked[:n, :n] = (present.T @ present).toarray()
        linked[aliased.row, n + aliased.col] = linked[n + aliased.col, aliased.row] = True
        pattern = Pattern.of(linked, n_aliased)
        # Eliminating these rows would add PINNED N N', which is dense where they are not.
        constraints, diagonal = np.zeros(pattern.size), pattern.place.diagonal().astype(np.int64)
        constraints[pattern.place[aliased.row, n + aliased.col]] = aliased.data
        constraints[diagonal[n:]] = -1.0 / PINNED
        slots = Slots(present.indptr.astype(np.uint64), present.indices.astype(np.uint32))
        return cls(
            slots,
            pattern,
            diagonal[:n],
            constraints,
            columns.aliased.T.tocsr(),
            columns.varies.T.tocsr().astype(np.bool_),
            Table.of(columns, offsets, sizes, fitted),
        )
