"""How donors' values vary together, and the whitening that makes them exchangeable."""

from dataclasses import dataclass, replace

import numpy as np

from varqtl.arrays import BoolArray, FloatArray
from varqtl.association import heritability
from varqtl.association.families import Families, Unmixing
from varqtl.association.least_squares import between_donor_variance, orthonormal_basis, project_out

# Errors that donors share count only where they reach this share of a typical donor's own.
_NEGLIGIBLE_SHARED_ERROR = 0.05
# Nor do relatives, where no donor's heritable share of the variance is above this.
_NEGLIGIBLE_HERITABLE = 0.005


@dataclass(frozen=True)
class Whitening:
    """Multiplication by a root of the inverse of the donors' covariance.

    That is their correlation as relatives, over √w on both sides, plus F F'.
    """

    roots: FloatArray  # √w. Permutations exchange only donors of like weight.
    directions: FloatArray
    shrinkage: FloatArray
    relatives: Unmixing | None = None

    @classmethod
    def of(
        cls,
        weights: FloatArray,
        shared: FloatArray | None = None,
        relatives: Unmixing | None = None,
    ) -> "Whitening":
        """Take the weights w, and the loadings F (donors, r) of errors that donors share."""
        roots = np.sqrt(weights)
        unshared = cls(roots, np.empty((len(roots), 0)), np.empty(0), relatives)
        if shared is None or shared.shape[1] == 0:
            return unshared
        directions, sizes, _ = np.linalg.svd(unshared(shared.T).T, full_matrices=False)
        return cls(roots, directions, 1 - 1 / np.sqrt(1 + sizes**2), relatives)

    @property
    def is_identity(self) -> bool:
        return not (self.shrinkage.size or self.relatives) and bool((self.roots == 1).all())

    def __call__(self, rows: FloatArray) -> FloatArray:
        scaled: FloatArray = rows * self.roots
        if self.relatives:
            scaled = self.relatives.apply(scaled)
        if self.shrinkage.size:
            scaled -= (scaled @ self.directions * self.shrinkage) @ self.directions.T
        return scaled

    def transposed(self, rows: FloatArray) -> FloatArray:
        """The adjoint: `self(x) @ e` equals `x @ self.transposed(e)`."""
        rows = rows - (rows @ self.directions * self.shrinkage) @ self.directions.T
        return (self.relatives.transposed(rows) if self.relatives else rows) * self.roots

    def undo(self, rows: FloatArray) -> FloatArray:
        growth = self.shrinkage / (1 - self.shrinkage)
        rows = rows + (rows @ self.directions * growth) @ self.directions.T
        return (self.relatives.undo(rows) if self.relatives else rows) / self.roots


@dataclass(frozen=True)
class DonorCovariance:
    """What a group knows of it before any gene is seen. A scan stores each field that is set."""

    # L and the donors' cells, where σ² L L' is the covariance that the error of the confounder
    # effects gives to the donors' ln means, and σ² the sampling variance of one cell.
    shared_errors: FloatArray | None = None
    n_cells: FloatArray | None = None
    families: Families | None = None
    prior: FloatArray | None = None  # of the heritability, over genes; flat if there is none
    used: BoolArray | None = None  # the group's donors that are left, for `families`

    @classmethod
    def of_batches(cls, loadings: FloatArray, n_cells: FloatArray) -> "DonorCovariance":
        """Keep the directions of L in which donors differ enough to matter."""
        loadings = loadings - np.average(loadings, axis=0, weights=n_cells)
        loadings = loadings[:, n_cells @ loadings**2 > _NEGLIGIBLE_SHARED_ERROR]
        return cls(loadings, n_cells) if loadings.size else cls()

    @property
    def is_large(self) -> bool:
        """Whether each gene's whitening can hold as much as a matrix of donors by donors."""
        return self.families is not None and not self.families.are_small

    def among(self, used: BoolArray) -> "DonorCovariance":
        own = self if self.families is None else replace(self, used=used)
        if self.shared_errors is None or self.n_cells is None:
            return own
        return replace(own, shared_errors=self.shared_errors[used], n_cells=self.n_cells[used])

    def whitening(
        self, values: FloatArray, noise: FloatArray | None, covariates: FloatArray
    ) -> Whitening:
        """Weight one gene's donors by 1 / (sampling variance + τ²), or equally with no `noise`."""
        weights, tau2 = _weights(values, noise, covariates)
        shared = relatives = None
        if noise is not None and self.shared_errors is not None and self.n_cells is not None:
            shared = self.shared_errors * np.sqrt(np.median(noise * self.n_cells))
        if self.families is not None and tau2 > 0:
            likelihoods = self._likelihoods(values, weights, tau2, covariates)
            # With no noise to hide it, a gene says enough of its own h.
            h = heritability.GRID[likelihoods.argmax()]
            if noise is not None:
                h = heritability.posterior_mean(likelihoods, self.prior)
            if (heritable := h * tau2 * weights).max() > _NEGLIGIBLE_HERITABLE:
                relatives = self.families.unmixing(self._used(values), np.sqrt(heritable))
        return Whitening.of(weights, shared, relatives)

    def likelihoods(
        self, values: FloatArray, noise: FloatArray | None, covariates: FloatArray
    ) -> FloatArray:
        """Return what one gene says of its heritability."""
        return self._likelihoods(values, *_weights(values, noise, covariates), covariates)

    def _used(self, values: FloatArray) -> BoolArray:
        return np.ones(len(values), bool) if self.used is None else self.used

    def _likelihoods(
        self, values: FloatArray, weights: FloatArray, tau2: float, covariates: FloatArray
    ) -> FloatArray:
        assert self.families is not None
        roots = np.sqrt(weights)
        basis = orthonormal_basis(covariates * roots[:, None])
        residuals = project_out(values * roots, basis)
        share = tau2 * (roots.sum() / len(roots)) ** 2
        return heritability.likelihoods(self.families, self._used(values), residuals, basis, share)


def _weights(
    values: FloatArray, noise: FloatArray | None, covariates: FloatArray
) -> tuple[FloatArray, float]:
    """Return w and τ². With no sampling variance, all the variance lies between donors."""
    if noise is None:
        return np.ones(len(values)), 1.0
    roots = noise**-0.5
    basis = orthonormal_basis(covariates * roots[:, None])
    tau2 = float(np.fmax(between_donor_variance(values, roots, basis), 0))
    return 1 / (noise + tau2), tau2


INDEPENDENT = DonorCovariance()
