"""Principal components of a trait over all genes, which stand in for unknown donor covariates."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from varqtl import interrupts
from varqtl.arrays import FloatArray

MAX_COMPONENTS = 100
DONORS_PER_COMPONENT = 10
_ROUNDS = 4
# With more genes and more donors than this, the components are sought in a Krylov space.
_LARGEST_EXACT = 1200
_KRYLOV_DEPTH = 8
_VALUES_PER_PRODUCT = 2_000_000


@dataclass(frozen=True)
class Spectrum:
    """The leading eigenvectors of genes' products between donors, each scaled by its noise."""

    scales: FloatArray  # (donors,) the roots of that noise
    vectors: FloatArray  # (donors, k) orthonormal
    strengths: FloatArray  # each eigenvalue over the largest that noise would give

    @property
    def above_noise(self) -> int:
        return int(np.cumprod(self.strengths > 1).sum())

    def components(self, k: int) -> FloatArray:
        vectors = self.vectors[:, :k] * self.scales[:, None]
        vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])
        return vectors / np.linalg.norm(vectors, axis=0)


def principal_components(blocks: Iterable[FloatArray], n_donors: int, k: int) -> FloatArray:
    """Return up to k (donors, k), of values in blocks (genes, donors) with NaN for none."""
    matrix = np.vstack([np.empty((0, n_donors), np.float32), *map(_standardise, blocks)])
    if not (most := min(MAX_COMPONENTS, n_donors - 1, len(matrix))):
        return np.empty((n_donors, 0))
    return spectrum(matrix, most, len(matrix), n_donors - 1).components(k)


def spectrum(matrix: FloatArray, k: int, n_genes: float, rank: int) -> Spectrum:
    """Decompose a matrix (genes, donors) that is worth `n_genes` genes, in `rank` dimensions.

    Donors with few cells are noisy in every gene. Scaling each by its noise keeps them from
    posing as components, and puts the noise where the Marchenko-Pastur law expects it. The noise
    is what the components leave, so the two are found in turn.
    """
    n_donors, totals = matrix.shape[1], np.einsum("gi,gi->i", matrix, matrix, dtype=float)
    noise = totals = np.maximum(totals, 1e-6 * totals.mean())
    # Scaling the donors only scales their products, so these serve every round.
    few_donors = n_donors <= min(len(matrix), _LARGEST_EXACT)
    products = _products(matrix, np.ones(n_donors)) if few_donors else None
    edge = 1.1 * (1 + np.sqrt(n_donors / n_genes)) ** 2
    for _ in range(_ROUNDS):
        scales = np.sqrt(noise)
        if products is None:
            values, vectors = _leading(matrix, scales, k)
        else:
            values, vectors = largest(products / np.outer(scales, scales), k)
        rest = (totals / noise).sum() - np.cumsum(values) + values
        levels = np.maximum(rest, 1e-12) / (rank - np.arange(k))
        found = Spectrum(scales, vectors, (values / (edge * levels))[:MAX_COMPONENTS])
        if not (count := found.above_noise):
            break
        explained = vectors[:, :count] ** 2 @ (values[:count] - levels[min(count, k - 1)])
        noise = np.maximum(totals - explained * noise, 0.01 * totals)
    return found


def _standardise(values: FloatArray) -> FloatArray:
    """Give NaN the gene's mean, and pass over flat genes."""
    interrupts.check()
    present = ~np.isnan(values)
    filled = np.where(present, values, 0.0)
    means = filled.sum(axis=1) / np.maximum(present.sum(axis=1), 1)
    centred = np.where(present, filled - means[:, None], 0.0)
    spread = centred.std(axis=1)
    varying = spread > 1e-9 * np.abs(means)
    # One wild value in one gene must not become a component.
    return np.clip(centred[varying] / spread[varying, None], -4, 4).astype(np.float32)


def _slabs(matrix: FloatArray, scales: FloatArray) -> Iterator[FloatArray]:
    """Yield matrix / scales, with its shorter side as the columns, in slabs that take a moment."""
    step, tall = max(_VALUES_PER_PRODUCT // min(matrix.shape), 1), len(matrix) >= len(scales)
    for start in range(0, max(matrix.shape), step):
        interrupts.check()
        part = slice(start, start + step)
        yield matrix[part] / scales if tall else (matrix[:, part] / scales[part]).T


def _products(matrix: FloatArray, scales: FloatArray) -> FloatArray:
    return np.asarray(sum(slab.T @ slab for slab in _slabs(matrix, scales)))


def _leading(matrix: FloatArray, scales: FloatArray, k: int) -> tuple[FloatArray, FloatArray]:
    """Return the k largest eigenvalues of A'A and their vectors, for A = matrix / scales."""
    side = min(matrix.shape)
    if side <= _LARGEST_EXACT:
        values, vectors = largest(_products(matrix, scales), k)
    else:
        width = min(k, MAX_COMPONENTS)
        space, images = np.empty((2, _KRYLOV_DEPTH * width, side))
        block = np.random.default_rng(0).standard_normal((width, side))
        for done in range(0, len(space), width):
            for _ in range(2):
                block = np.linalg.qr((block - block @ space[:done].T @ space[:done]).T)[0].T
            space[done : done + width] = block
            block = np.asarray(sum(block @ slab.T @ slab for slab in _slabs(matrix, scales)))
            images[done : done + width] = block
        values, vectors = largest(space @ images.T, k)
        vectors = space.T @ vectors
    if side < len(scales):
        vectors = np.linalg.qr(np.vstack([slab @ vectors for slab in _slabs(matrix, scales)]))[0]
    return values, vectors


def largest(products: FloatArray, k: int) -> tuple[FloatArray, FloatArray]:
    """Return the k largest eigenvalues, and their vectors."""
    values, vectors = np.linalg.eigh(products)  # SciPy's could find only k, but holds the GIL.
    return values[::-1][:k], vectors[:, ::-1][:, :k].copy()
