"""Relatives, family by family: their step of a whitening, and the heritability that it takes.

The donors' correlation is I + S (G − I) S, where G is twice the kinship and S² holds the share of
each donor's variance that is heritable. Each family's block is solved by its Cholesky factor, with
the best-measured donor first: that donor stays as it is, and each other loses what those before it
predict. So a noisy value never reaches a better one, and the donors' names do not matter.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.sparse

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.jit import kernel

# Up to this size, families go through the kernels together. Larger ones go to LAPACK.
_SMALL = 48


@dataclass(frozen=True)
class Families:
    """G among a group's donors, as one block per family. Donors without relatives are left out."""

    members: IntArray  # family by family, the small ones first
    bounds: IntArray
    blocks: FloatArray  # flattened, one after another
    eigenvectors: FloatArray  # likewise, in rows
    eigenvalues: FloatArray  # one for each donor of the group, 1 for those left out

    @classmethod
    def of(cls, relationship: FloatArray | scipy.sparse.csr_array) -> "Families | None":
        """Take G. A dense one is one family. Return None if nobody is related."""
        n = relationship.shape[0]
        families = [np.arange(n)]
        if not isinstance(relationship, np.ndarray):
            if relationship.nnz == n:
                return None
            labels = scipy.sparse.csgraph.connected_components(relationship, directed=False)[1]
            families = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum())
            families = sorted((each for each in families if len(each) > 1), key=len)
        members = np.concatenate(families)
        bounds = np.cumsum([0, *map(len, families)])
        blocks, eigenvectors, eigenvalues = [], [], np.ones(n)
        for family, block in zip(families, _blocks(relationship, members, bounds), strict=True):
            values, vectors = scipy.linalg.eigh(block, driver="evd", check_finite=False)
            # Estimates that were cut at a threshold need not make a covariance.
            below = vectors[:, values < 0]
            blocks.append((block - below * values[values < 0] @ below.T).ravel())
            eigenvectors.append(vectors.T.ravel())
            eigenvalues[family] = np.maximum(values, 0)
        return cls(
            members, bounds, np.concatenate(blocks), np.concatenate(eigenvectors), eigenvalues
        )

    def arrays(self) -> dict[str, np.ndarray]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def _n_small(self) -> int:
        return int((np.diff(self.bounds) <= _SMALL).sum())

    @property
    def are_small(self) -> bool:
        return self._n_small == len(self.bounds) - 1

    def _squares(self, flat: FloatArray, first: int = 0) -> list[tuple[IntArray, FloatArray]]:
        sizes = np.diff(self.bounds)
        starts = np.append(0, np.cumsum(sizes**2))
        return [
            (
                self.members[self.bounds[f] : self.bounds[f + 1]],
                flat[starts[f] : starts[f + 1]].reshape(sizes[f], -1),
            )
            for f in range(first, len(sizes))
        ]

    @cached_property
    def _large(self) -> list[tuple[IntArray, FloatArray, FloatArray]]:
        blocks, vectors = (
            self._squares(flat, self._n_small) for flat in (self.blocks, self.eigenvectors)
        )
        return [(*block, own) for block, (_, own) in zip(blocks, vectors, strict=True)]

    @cached_property
    def _rotation(self) -> tuple[IntArray, IntArray, FloatArray]:
        """The small families' eigenvectors, less the identity, as terms for `_add_terms`."""
        families = np.split(self.members, self.bounds[1:])[: self._n_small]
        targets = np.concatenate([self.members[:0], *(np.repeat(f, len(f)) for f in families)])
        sources = np.concatenate([self.members[:0], *(np.tile(f, len(f)) for f in families)])
        return targets, sources, self.eigenvectors[: len(targets)] - (targets == sources) * 1.0

    def rotated(self, rows: FloatArray) -> FloatArray:
        """Return rows (any, donors) in the coordinates of G's eigenvectors."""
        rotated = rows.copy()
        _add_terms(rows, *self._rotation, rotated)
        for members, _, vectors in self._large:
            rotated[:, members] = rows[:, members].astype(vectors.dtype) @ vectors.T
        return rotated

    def unmixing(self, used: BoolArray, heritable: FloatArray) -> "Unmixing":
        """Factor the correlation of the donors `used`, given the diagonal of S for each of them."""
        places = np.where(used, np.cumsum(used) - 1, -1)
        bounds = self.bounds[: self._n_small + 1]
        large = []
        for members, block, _ in self._large:
            rows = np.flatnonzero(used[members])
            rows = rows[np.argsort(-heritable[places[members[rows]]], kind="stable")]
            order = places[members[rows]]
            # S is taken out of the factor, which saves two passes over the block.
            inner = block.take(rows, axis=0).take(rows, axis=1).astype(np.float64)
            inner.flat[:: len(rows) + 1] += heritable[order] ** -2 - 1
            upper = scipy.linalg.cholesky(inner.T, overwrite_a=True, check_finite=False)
            large.append((order, heritable[order], upper))
        return Unmixing(*_factor(places[self.members], bounds, self.blocks, heritable), large)


def _blocks(
    relationship: FloatArray | scipy.sparse.csr_array, members: IntArray, bounds: IntArray
) -> Iterator[FloatArray]:
    if isinstance(relationship, np.ndarray):
        yield relationship.astype(np.float32, copy=False)
        return
    entries = relationship[members][:, members].tocoo()
    cuts = np.searchsorted(entries.row, bounds)
    for start, stop, own in zip(bounds, bounds[1:], map(slice, cuts, cuts[1:]), strict=False):
        block = np.zeros((stop - start, stop - start), np.float32)
        block[entries.row[own] - start, entries.col[own] - start] = entries.data[own]
        yield block


@dataclass(frozen=True)
class Unmixing:
    """L⁻¹, where L L' is the donors' correlation. Each method uses up its rows (..., donors)."""

    # The terms of the small families, in an order that lets them be added in place.
    targets: IntArray
    sources: IntArray
    factor: FloatArray  # entries of L − I
    inverse: FloatArray  # and of L⁻¹ − I
    large: list[tuple[IntArray, FloatArray, FloatArray]]  # the donors, S and U, where L = S U'

    def apply(self, rows: FloatArray) -> FloatArray:
        flat = _added(rows, self.targets, self.sources, self.inverse)
        for order, scales, upper in self.large:
            flat[:, order] = _solve(upper, flat.take(order, axis=1) / scales, "T")
        return flat.reshape(rows.shape)

    def transposed(self, rows: FloatArray) -> FloatArray:
        back = np.arange(len(self.inverse))[::-1]
        flat = _added(rows, self.sources[back], self.targets[back], self.inverse[back])
        for order, scales, upper in self.large:
            flat[:, order] = _solve(upper, flat.take(order, axis=1), "N") / scales
        return flat.reshape(rows.shape)

    def undo(self, rows: FloatArray) -> FloatArray:
        flat = _added(rows, self.targets, self.sources, self.factor)
        for order, scales, upper in self.large:
            flat[:, order] = flat.take(order, axis=1) @ upper * scales
        return flat.reshape(rows.shape)


def _solve(upper: FloatArray, rows: FloatArray, trans: str) -> FloatArray:
    return scipy.linalg.solve_triangular(upper, rows.T, trans, check_finite=False).T


def _added(
    rows: FloatArray, targets: IntArray, sources: IntArray, weights: FloatArray
) -> FloatArray:
    flat = np.ascontiguousarray(rows, np.float64).reshape(-1, rows.shape[-1])
    _add_terms(flat, targets, sources, weights, flat)
    return flat


@kernel
def _add_terms(
    rows: FloatArray, targets: IntArray, sources: IntArray, weights: FloatArray, result: FloatArray
) -> None:
    """Add weight × the source's column of `rows` to the target's of `result`, term by term."""
    # Eight rows at a time share the reading of the terms. Unsigned indices need no check of sign.
    whole = len(rows) - len(rows) % 8
    for first in range(0, whole, 8):
        for term in range(len(weights)):
            target, source = np.uint64(targets[term]), np.uint64(sources[term])
            weight = weights[term]
            for row in range(8):
                result[first + row, target] += weight * rows[first + row, source]
    for row in range(whole, len(rows)):
        for term in range(len(weights)):
            result[row, targets[term]] += weights[term] * rows[row, sources[term]]


@kernel
def _factor(
    places: IntArray, bounds: IntArray, blocks: FloatArray, heritable: FloatArray
) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
    """Return the first four fields of `Unmixing`. `places` is −1 for a member that is not used."""
    room = 0
    for family in range(len(bounds) - 1):
        room += (bounds[family + 1] - bounds[family]) ** 2
    targets, sources = np.empty(room, np.int64), np.empty(room, np.int64)
    factor, inverse = np.empty(room), np.empty(room)
    order = np.empty(_SMALL, np.int64)
    lower, solved = np.empty((_SMALL, _SMALL)), np.empty((_SMALL, _SMALL))
    start, terms = 0, room
    for family in range(len(bounds) - 1):
        first, size, n = bounds[family], bounds[family + 1] - bounds[family], 0
        for member in range(size):
            if places[first + member] >= 0:
                i, own = n, heritable[places[first + member]]
                while i > 0 and heritable[places[first + order[i - 1]]] < own:
                    order[i] = order[i - 1]
                    i -= 1
                order[i] = member
                n += 1
        for i in range(n):
            donor = places[first + order[i]]
            for j in range(i + 1):
                same = 1.0 if i == j else 0.0
                scale = heritable[donor] * heritable[places[first + order[j]]]
                left = same + scale * (blocks[start + order[i] * size + order[j]] - same)
                for k in range(j):
                    left -= lower[i, k] * lower[j, k]
                lower[i, j] = np.sqrt(left) if i == j else left / lower[j, j]
            for j in range(i + 1):
                left = same = 1.0 if i == j else 0.0
                for k in range(j, i):
                    left -= lower[i, k] * solved[k, j]
                solved[i, j] = left / lower[i, i]
                if lower[i, j] != same or solved[i, j] != same:
                    terms -= 1
                    targets[terms], sources[terms] = donor, places[first + order[j]]
                    factor[terms], inverse[terms] = lower[i, j] - same, solved[i, j] - same
        start += size * size
    return targets[terms:], sources[terms:], factor[terms:], inverse[terms:]


# The steps are finest at the ends, where h matters most. At 1, two samples of one person
# would have to agree exactly in a bulk phenotype.
GRID = (0.99 * np.sin(np.linspace(0, np.pi / 2, 21)) ** 2).astype(np.float32)
_FLAT = np.full(len(GRID), 1 / len(GRID))
# The prior is flat with the weight of this many genes, so that no value of h is ruled out.
_FLAT_GENES = 2
_ROUNDS = 200


def likelihoods(
    families: Families,
    counts: IntArray,
    residuals: FloatArray,
    basis: FloatArray,
    shares: FloatArray,
) -> FloatArray:
    """Return each gene's relative likelihood at each h of the grid.

    Let s be the squared weighted residual along an eigenvector of G, f one less the covariates'
    leverage there, 1 + c the eigenvalue as they leave it, and d = 1 + h c × the share. Then
    −2 ln L(h) = Σ f ln d + Σ f × ln Σ (s / d).

    `residuals` (genes, donors) and the covariates' `basis` are weighted, and 0 but for the `counts`
    donors used. `shares` is the part of a typical donor's variance that lies between donors.
    """
    n, rows = residuals.shape[1], np.concatenate([residuals[:, None], basis.mT], axis=1)
    rows = families.rotated(rows.reshape(-1, n)).reshape(rows.shape)
    squares, rotated = rows[:, 0] ** 2, rows[:, 1:]
    excess = (families.eigenvalues - 1) * (counts / n)[:, None]
    # The covariates take part of each direction's variance, and bring in that of the others.
    free = np.maximum(1 - np.einsum("gki,gki->gi", rotated, rotated), 1e-9)
    brought = np.einsum("gki,gki->gi", (rotated * excess[:, None]) @ rotated.mT @ rotated, rotated)
    slopes = np.maximum((excess * (2 * free - 1) + brought) / free, -1) * shares[:, None]
    variances = 1 + GRID[:, None] * slopes[:, None].astype(np.float32)
    scales = np.vecdot(1 / variances, squares[:, None]) + np.finfo(float).tiny
    logs = np.vecdot(np.log(variances), free[:, None]) + free.sum(axis=1)[:, None] * np.log(scales)
    return np.exp((logs.min(axis=1, keepdims=True) - logs) / 2)


def fit_prior(genes: FloatArray) -> FloatArray:
    """Return the distribution of h that best explains some genes' likelihoods (genes, grid)."""
    prior = _FLAT
    for _ in range(_ROUNDS):
        expected = prior * (1 / (genes @ prior) @ genes)
        prior = (expected + _FLAT_GENES * _FLAT) / (len(genes) + _FLAT_GENES)
    return prior


def posterior_mean(likelihood: FloatArray, prior: FloatArray | None) -> float:
    weights = likelihood if prior is None else likelihood * prior
    return float(weights @ GRID / weights.sum())
