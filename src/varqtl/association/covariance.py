"""How donors' values vary together, and the whitening that makes them exchangeable."""

from dataclasses import dataclass

import numpy as np

from varqtl.arrays import BoolArray, FloatArray
from varqtl.association.least_squares import between_donor_variance, orthonormal_basis

# Errors that donors share count only where they reach this share of a typical donor's own.
_NEGLIGIBLE_SHARED_ERROR = 0.05


@dataclass(frozen=True)
class Whitening:
    """Multiplication by a root of the inverse of the donors' covariance, diag(1 / w) + F F'."""

    roots: FloatArray  # √w. Permutations exchange only donors of like weight.
    directions: FloatArray
    shrinkage: FloatArray

    @classmethod
    def of(cls, weights: FloatArray, shared: FloatArray | None = None) -> "Whitening":
        """Take the weights w, and the loadings F (donors, r) of errors that donors share."""
        roots = np.sqrt(weights)
        if shared is None or shared.shape[1] == 0:
            return cls(roots, np.empty((len(roots), 0)), np.empty(0))
        directions, sizes, _ = np.linalg.svd(shared * roots[:, None], full_matrices=False)
        return cls(roots, directions, 1 - 1 / np.sqrt(1 + sizes**2))

    @property
    def is_identity(self) -> bool:
        return not self.shrinkage.size and bool((self.roots == 1).all())

    def __call__(self, rows: FloatArray) -> FloatArray:
        scaled = rows * self.roots
        if self.shrinkage.size:
            scaled -= (scaled @ self.directions * self.shrinkage) @ self.directions.T
        return scaled

    def undo(self, rows: FloatArray) -> FloatArray:
        growth = self.shrinkage / (1 - self.shrinkage)
        return (rows + (rows @ self.directions * growth) @ self.directions.T) / self.roots


@dataclass(frozen=True)
class DonorCovariance:
    """What a group knows of it before any gene is seen. A scan stores each field that is set."""

    # L and the donors' cells, where σ² L L' is the covariance that the error of the confounder
    # effects gives to the donors' ln means, and σ² the sampling variance of one cell.
    shared_errors: FloatArray | None = None
    n_cells: FloatArray | None = None

    @classmethod
    def of_batches(cls, loadings: FloatArray, n_cells: FloatArray) -> "DonorCovariance":
        """Keep the directions of L in which donors differ enough to matter."""
        loadings = loadings - np.average(loadings, axis=0, weights=n_cells)
        loadings = loadings[:, n_cells @ loadings**2 > _NEGLIGIBLE_SHARED_ERROR]
        return cls(loadings, n_cells) if loadings.size else cls()

    def among(self, used: BoolArray) -> "DonorCovariance":
        if self.shared_errors is None or self.n_cells is None:
            return self
        return DonorCovariance(self.shared_errors[used], self.n_cells[used])

    def whitening(
        self, values: FloatArray, noise: FloatArray | None, covariates: FloatArray
    ) -> Whitening:
        """Weight one gene's donors by 1 / (sampling variance + τ²), or equally with no `noise`."""
        if noise is None:
            return Whitening.of(np.ones(len(values)))
        roots = noise**-0.5
        tau2 = between_donor_variance(values, roots, orthonormal_basis(covariates * roots[:, None]))
        shared = None
        if self.shared_errors is not None and self.n_cells is not None:
            shared = self.shared_errors * np.sqrt(np.median(noise * self.n_cells))
        return Whitening.of(1 / (noise + np.fmax(tau2, 0)), shared)


INDEPENDENT = DonorCovariance()
