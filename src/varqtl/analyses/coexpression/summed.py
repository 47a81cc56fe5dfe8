"""One variant against all of a gene's partners.

The sum of the partners' z² is x'Kx, where K holds the products of the donors' residuals. What each
donor, or family, has in K by itself says nothing of the variant, and is taken out. The rest has a
mean of 0 however the donors' variances differ. Its spread and tail come from a sketch of K, so
no partner has to be kept.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse
from scipy import special
from scipy.sparse.linalg import LinearOperator, cg

from varqtl.arrays import FloatArray, IntArray
from varqtl.stats.regression.least_squares import COLLINEAR, orthonormal_basis, project_out
from varqtl.stats.regression.null_model import clipping_limit
from varqtl.stats.regression.pvalues import SMALLEST

_PROBES = 128
# Beyond these, too little of K is left, or too much of it would have to be kept.
_FEWEST_FAMILIES, _MOST_RELATIVES = 20, 50


@dataclass(frozen=True)
class Blocks:
    """Which donors are independent. A donor without relatives is a family of one."""

    families: IntArray  # each donor's, from 0

    @property
    def are_enough(self) -> bool:
        sizes = np.bincount(self.families)
        return len(sizes) >= _FEWEST_FAMILIES and sizes @ sizes <= _MOST_RELATIVES * sizes.sum()

    @cached_property
    def relatives(self) -> tuple[IntArray, IntArray]:
        """Each pair of two donors in one family, once."""
        n = len(self.families)
        members = scipy.sparse.csr_array((np.ones(n), (np.arange(n), self.families)))
        pairs = scipy.sparse.triu(members @ members.T, 1, "coo")
        return pairs.row, pairs.col

    def of(self, rows: FloatArray, others: FloatArray) -> FloatArray:
        """Return the entries of rows' × others that lie on the diagonal, and then of relatives."""
        first, second = self.relatives
        pairs = rows.take(first, axis=1), others.take(second, axis=1)
        return np.append(np.einsum("ki,ki->i", rows, others), np.einsum("ki,ki->i", *pairs))

    def matrix(self, entries: FloatArray) -> scipy.sparse.csr_array:
        """Return the symmetric matrix whose diagonal counts twice, as it is in both halves."""
        n = len(self.families)
        places = tuple(np.append(np.arange(n), each) for each in self.relatives)
        half = scipy.sparse.csr_array((entries, places), (n, n))
        return half + half.T


class Evidence:
    """Takes a gene's partners a few at a time, and tests one variant against their sum."""

    def __init__(
        self,
        weights: FloatArray,
        covariates: FloatArray,
        dosage: FloatArray,
        blocks: Blocks,
        seed: int,
    ) -> None:
        roots, self._blocks = np.sqrt(weights), blocks
        basis, whitened = orthonormal_basis(covariates * roots[:, None]), dosage * roots
        x = project_out(whitened, basis)
        self._n = np.count_nonzero(weights)
        self.testable = bool(x @ x > COLLINEAR * (whitened @ whitened))
        self.roots, self._basis = roots.astype(np.float32), basis.astype(np.float32)
        self.x = (x / np.sqrt(np.maximum(x @ x, SMALLEST))).astype(np.float32)
        self._probes = None
        if blocks.are_enough:
            signs = np.random.default_rng(seed).choice(
                np.array([-1, 1], np.float32), (_PROBES, len(x))
            )
            self._probes = project_out(signs[:, blocks.families] * self.x, self._basis)
            self._own = np.zeros(len(x) + len(blocks.relatives[0]))
        self._sketch, self._squares, self._foreign = np.zeros((_PROBES, _PROBES)), 0.0, 0.0

    def add(self, centred: FloatArray, bounds: FloatArray | float = 0) -> FloatArray:
        """Take values (partners, donors), and the most x'e that foreign RNA could give each.

        Return each partner's z with its extreme donors clipped, as the scan's own test has them.
        """
        residuals = project_out(centred * self.roots, self._basis)
        dof = max(self._n - self._basis.shape[1], 1)
        squares = np.vecdot(residuals, residuals)
        scales = np.sqrt(dof / np.where(squares > 0, squares, np.inf))
        residuals *= scales[:, None]
        if self._probes is not None:
            z, probed = residuals @ self.x, residuals @ self._probes.T
            self._squares += float(z @ z)
            self._foreign += float(np.sum((bounds * scales) ** 2))
            self._sketch += probed.T @ probed
            self._own += self._blocks.of(residuals, residuals)
        limit = float(clipping_limit(self._n))
        np.clip(residuals, -limit, limit, out=residuals)
        squares = np.maximum(np.vecdot(residuals, residuals), np.float32(1e-30))
        return residuals @ self.x * np.sqrt(dof / squares)

    def pvalue(self) -> float:
        """Return that of the sum, or NaN if the donors are too few or too related for it."""
        if self._probes is None:
            return np.nan
        own, x, probes = self._own_part(), self.x.astype(float), self._probes.astype(float)
        excess, sketch = self._squares - x @ own @ x, self._sketch - probes @ (own @ probes.T)
        np.fill_diagonal(sketch, 0)
        # Cycles through distinct probes estimate the sums of K's eigenvalues to the 2nd and 4th.
        m, twice = len(sketch), sketch @ sketch
        second = np.trace(twice) / (m * (m - 1))
        cycles = np.sum(twice**2) - 2 * np.sum(np.diag(twice) ** 2) + np.sum(sketch**4)
        if not second > 0:
            return np.nan
        fourth = np.clip(cycles / (m * (m - 1) * (m - 2) * (m - 3)), second**2 / m**2, second**2)
        # That is a χ² of these degrees of freedom and scale, to which foreign RNA could add.
        dof, scale = second**2 / fourth, np.sqrt(fourth / second)
        shift = self._foreign / scale
        ratio = max(excess / scale + dof, 0) / (dof + shift)
        wider = (dof + shift) ** 2 / (dof + 2 * shift)
        return max(float(special.fdtrc(wider, m * wider, ratio)), SMALLEST)

    def _own_part(self) -> scipy.sparse.csr_array:
        """Return the S within families that, freed of the covariates, has K's entries there."""
        blocks, basis = self._blocks, self._basis.astype(float)
        # Each pair of relatives stands for two entries, and so weighs twice as much.
        counts = np.where(np.arange(len(self._own)) < len(basis), 1.0, 2.0)

        def freed(entries: FloatArray) -> FloatArray:
            along = blocks.matrix(entries * counts / 2) @ basis
            along = (along - basis @ (basis.T @ along) / 2).T
            return counts * (entries - blocks.of(basis.T, along) - blocks.of(along, basis.T))

        operator = LinearOperator((len(counts), len(counts)), freed, dtype=float)
        entries, _ = cg(operator, counts * self._own, maxiter=50)
        return blocks.matrix(entries * counts / 2)
