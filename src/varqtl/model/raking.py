"""Starting values for batch effects, by raking the table of donors and batches under Poisson."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.model.columns import Columns
from varqtl.model.counts import Counts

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
