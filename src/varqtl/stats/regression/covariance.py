"""How donors' values vary together, and the whitening that makes them exchangeable."""

from dataclasses import dataclass, replace

import numpy as np

from varqtl import interrupts
from varqtl.arrays import BoolArray, FloatArray
from varqtl.stats.kinship.families import GRID, Families, Unmixing, likelihoods, posterior_mean
from varqtl.stats.regression.least_squares import (
    between_donor_variance,
    orthonormal_basis,
    project_out,
)

# Errors that donors share count only where they reach this share of a typical donor's own.
_NEGLIGIBLE_SHARED_ERROR = 0.05
# Nor do relatives, where no donor's heritable share of the variance is above this.
_NEGLIGIBLE_HERITABLE = 0.005


@dataclass(frozen=True)
class Whitening:
    """Multiplication by a root of the inverse of the donors' covariance.

    That is their correlation as relatives, over √w on both sides, plus F F'. Last come the
    factors of expression, whose directions are free of the covariates, and leave those alone.
    """

    roots: FloatArray  # √w. Permutations exchange only donors of like weight.
    directions: FloatArray
    shrinkage: FloatArray
    relatives: Unmixing | None = None
    # (k, donors) orthogonal rows, each of which takes its squared length off its own direction.
    dampers: FloatArray | None = None

    @classmethod
    def of(
        cls,
        roots: FloatArray,
        shared: FloatArray | None = None,
        relatives: Unmixing | None = None,
    ) -> "Whitening":
        """Take √w, and the loadings F (donors, r) of errors that donors share."""
        unshared = cls(roots, np.empty((len(roots), 0)), np.empty(0), relatives)
        if shared is None or shared.shape[1] == 0:
            return unshared
        directions, sizes, _ = np.linalg.svd(unshared(shared.T).T, full_matrices=False)
        return cls(roots, directions, 1 - 1 / np.sqrt(1 + sizes**2), relatives)

    @property
    def mixes(self) -> bool:
        """Whether it does more than weight each donor, before it damps the factors."""
        return bool(self.shrinkage.size or self.relatives)

    @property
    def only_damps(self) -> bool:
        return not self.mixes and bool((self.roots == 1).all())

    @property
    def undamped(self) -> "Whitening":
        return replace(self, dampers=None)

    def damp(self, rows: FloatArray) -> FloatArray:
        return rows if self.dampers is None else rows - rows @ self.dampers.T @ self.dampers

    def __call__(self, rows: FloatArray) -> FloatArray:
        return self.mixed(rows * self.roots)

    def mixed(self, weighted: FloatArray) -> FloatArray:
        """Finish the whitening of rows that are times √w already. They are used up."""
        if self.relatives:
            weighted = self.relatives.apply(weighted)
        if self.shrinkage.size:
            weighted -= (weighted @ self.directions * self.shrinkage) @ self.directions.T
        return self.damp(weighted)

    def transposed(self, rows: FloatArray) -> FloatArray:
        """The adjoint: `self(x) @ e` equals `x @ self.transposed(e)`."""
        rows = self.damp(rows)
        if self.shrinkage.size:
            rows = rows - (rows @ self.directions * self.shrinkage) @ self.directions.T
        return (self.relatives.transposed(rows.copy()) if self.relatives else rows) * self.roots

    def undo(self, residuals: FloatArray) -> FloatArray:
        """Return whitened residuals in the trait's units, less what the factors predict."""
        return self._unmixed(self.damp(residuals))

    def predicted(self, residuals: FloatArray) -> FloatArray:
        """Return what `undo` leaves out, as a column for each donor; none without factors."""
        if self.dampers is None:
            return np.empty((len(residuals), 0))
        gains = 1 + 1 / (1 - np.vecdot(self.dampers, self.dampers))
        return self._unmixed(self.dampers @ residuals * gains @ self.dampers)[:, None]

    def _unmixed(self, rows: FloatArray) -> FloatArray:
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
    # (donors, k) the factors of expression in genes far from those in hand, at their strengths.
    factors: FloatArray | None = None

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

    def whitenings(
        self, values: FloatArray, noise: FloatArray | None, covariates: FloatArray, used: BoolArray
    ) -> tuple[FloatArray, list[Whitening]]:
        """Return √w (genes, donors), and each gene's whitening of the donors that it has `used`.

        w is 1 / (sampling variance + τ²), or 1 with no `noise`. Other donors have `values` of 0.
        τ² and the heritability are of what the factors leave. Those are still to be damped.
        """
        covariates = self._with_factors(covariates)
        roots, tau2 = _roots(values, noise, covariates, used)
        if self.families is None and self.shared_errors is None:
            return roots, [
                Whitening.of(own[donors]) for own, donors in zip(roots, used, strict=True)
            ]
        found, related = [], None
        if self.families is not None:
            related = self._likelihoods(values, roots, tau2, covariates)
        for gene, donors in enumerate(used):
            interrupts.check()
            own, shared, relatives = roots[gene][donors], None, None
            if noise is not None and self.shared_errors is not None and self.n_cells is not None:
                per_cell = np.median((noise[gene] * self.n_cells)[donors])
                shared = self.shared_errors[donors] * np.sqrt(per_cell)
            if self.families is not None and related is not None:
                # With no noise to hide it, a gene says enough of its own h.
                h = GRID[related[gene].argmax()]
                if noise is not None:
                    h = posterior_mean(related[gene], self.prior)
                if (heritable := h * tau2[gene] * own**2).max() > _NEGLIGIBLE_HERITABLE:
                    relatives = self.families.unmixing(donors, np.sqrt(heritable))
            found.append(Whitening.of(own, shared, relatives))
        return roots, found

    def likelihoods(
        self, values: FloatArray, noise: FloatArray | None, covariates: FloatArray
    ) -> FloatArray:
        """Return what each gene (genes, donors) says of its heritability, in its finite values."""
        used, covariates = np.isfinite(values), self._with_factors(covariates)
        values = np.where(used, values - values.mean(axis=1, where=used, keepdims=True), 0)
        return self._likelihoods(values, *_roots(values, noise, covariates, used), covariates)

    def _with_factors(self, covariates: FloatArray) -> FloatArray:
        if self.factors is None:
            return covariates
        factors = np.broadcast_to(self.factors.T, (*covariates.shape[:-2], *self.factors.T.shape))
        return np.concatenate([covariates.mT, factors], axis=-2).mT

    def _likelihoods(
        self, values: FloatArray, roots: FloatArray, tau2: FloatArray, covariates: FloatArray
    ) -> FloatArray:
        assert self.families is not None
        basis, counts = _weighted_basis(covariates, roots), np.count_nonzero(roots, axis=1)
        residuals, shares = (
            project_out(values * roots, basis),
            tau2 * (roots.sum(axis=1) / counts) ** 2,
        )
        return likelihoods(self.families, counts, residuals, basis, shares)


def _weighted_basis(covariates: FloatArray, roots: FloatArray) -> FloatArray:
    return orthonormal_basis(np.multiply(covariates.mT, roots[:, None], order="C").mT)


def _roots(
    values: FloatArray, noise: FloatArray | None, covariates: FloatArray, used: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return √w and τ². With no sampling variance, all the variance lies between donors."""
    if noise is None:
        return used.astype(float), np.ones(len(values))
    noise = np.where(used, noise, np.inf)
    roots = 1 / np.sqrt(noise)
    tau2 = np.fmax(between_donor_variance(values, roots, _weighted_basis(covariates, roots)), 0)
    return 1 / np.sqrt(noise + tau2[:, None]), tau2


INDEPENDENT = DonorCovariance()
