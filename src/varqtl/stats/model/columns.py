"""The confounders as columns of a design, and which parts of them can be told from donor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from varqtl.arrays import BoolArray, FloatArray, IntArray

_NULL_PIVOT = 1e-9
_NULL_SINGULAR_VALUE = 1e-6


def null_space(gram: FloatArray) -> FloatArray:
    """Return sparse unit columns that span the null space; the diagonal must be positive.

    Each is a column that adds nothing to the others, less its regression on them.
    """
    if not len(gram):
        return gram
    # On the scale of correlations, one threshold suits large and small batches alike.
    scale = 1.0 / np.sqrt(np.diag(gram))
    upper, order, rank, _ = linalg.lapack.dpstrf(gram * scale * scale[:, None], _NULL_PIVOT)
    null = np.empty((len(gram), len(gram) - rank))
    null[order[:rank] - 1] = -linalg.solve_triangular(upper[:rank, :rank], upper[:rank, rank:])
    null[order[rank:] - 1] = np.eye(null.shape[1])
    null[np.abs(null) < _NULL_PIVOT] = 0.0
    null *= scale[:, None]
    return null / np.linalg.norm(null, axis=0)


def unlinked_batches(shares: sparse.csr_array, fitted: BoolArray) -> FloatArray:
    """Return indicators (donors, sets - 1) of the sets of levels that share no fitted donor.

    `shares` (donors, levels) holds the share of each donor's cells in each level.
    """
    links = shares[fitted]
    labels = connected_components(links.T @ links, directed=False)[1]
    sets = np.unique(labels[shares.indices])
    return shares @ (labels[:, None] == sets[1:]).astype(np.float64)


def _new_directions(candidates: FloatArray, known: FloatArray, fitted: BoolArray) -> FloatArray:
    """Return what `candidates` add to the span of `known` among the fitted donors."""
    residuals = candidates - known @ np.linalg.lstsq(known[fitted], candidates[fitted])[0]
    _, lengths, directions = np.linalg.svd(residuals[fitted], full_matrices=False)
    kept = lengths > _NULL_SINGULAR_VALUE
    return residuals @ directions[kept].T * (np.sqrt(fitted.sum()) / lengths[kept])


def add_combinations(
    alone: list[FloatArray],
    gram: sparse.csr_array,
    means: sparse.csr_array,
    owner: IntArray,
    fitted: BoolArray,
) -> list[FloatArray]:
    """Extend each confounder's donor covariates by the aliased combinations that it completes.

    `gram` and `means` cover the identified columns, and `owner` gives each one's confounder.
    """
    covariates = list(alone)
    for k in np.unique(owner)[1:]:
        so_far = owner <= k
        candidates = means[:, so_far] @ null_space(gram[so_far][:, so_far].toarray())
        if candidates.size:
            known = np.column_stack([np.ones(len(fitted)), *covariates])
            covariates[k] = np.hstack([alone[k], _new_directions(candidates, known, fitted)])
    return covariates


# A numeric confounder whose SD within donors is under this share of its SD is constant there.
_CONSTANT = 1e-6


class Block(NamedTuple):
    """One confounder, reduced to its identified columns."""

    identified: BoolArray  # per term
    position: IntArray  # per cell: its column in this block
    value: FloatArray  # per cell: 0 where its term is not identified
    unit: float
    categorical: bool
    means: sparse.csr_array  # (donors, columns)
    varies: sparse.csr_array  # (donors, columns), true where the column varies within the donor
    covariates: FloatArray


def categorical_block(codes: IntArray, n_levels: int, donors: IntArray, fitted: BoolArray) -> Block:
    tally = sparse.csr_array((np.ones(len(codes)), (donors, codes)), (len(fitted), n_levels))
    n_present = np.diff(tally.indptr)
    shares = tally.copy()
    shares.data /= np.repeat(tally.sum(axis=1), n_present)
    varies = tally.astype(np.bool_)
    varies.data = np.repeat(fitted & (n_present > 1), n_present)
    identified = varies.sum(axis=0) > 0
    position = np.maximum(np.cumsum(identified) - 1, 0)[codes]
    value = identified[codes].astype(np.float64)
    covariates = unlinked_batches(shares, fitted)
    return Block(
        identified,
        position,
        value,
        1.0,
        True,
        shares[:, identified],
        varies[:, identified],
        covariates,
    )


def numeric_block(values: FloatArray, donors: IntArray, fitted: BoolArray) -> Block:
    used = values[fitted[donors]]
    if used.size == 0 or used.min() == used.max():  # The scan has the other donors too.
        used = values
    constant = used.min() == used.max()
    unit = 1.0 if constant else float(used.std())
    value = np.zeros(len(values)) if constant else (values - used.mean()) / unit
    n_cells = np.bincount(donors)
    means = np.bincount(donors, value) / n_cells
    within = np.bincount(donors, (value - means[donors]) ** 2)
    varies = fitted & (within > _CONSTANT**2 * n_cells)
    identified = np.array([varies.any()])
    return Block(
        identified,
        np.zeros(len(values), np.int32),
        value,
        unit,
        False,
        sparse.csr_array(means[:, None][:, identified]),
        sparse.csr_array(varies[:, None][:, identified]),
        means[:, None][:, ~identified & (not constant)],
    )


@dataclass(frozen=True, eq=False)
class Columns:
    """The identified terms, not centred. Each cell has one entry for each confounder."""

    position: IntArray  # (confounders, cells)
    value: FloatArray  # (confounders, cells)
    categorical: BoolArray  # per confounder
    centre: FloatArray  # per column: its mean over the fitted cells
    means: sparse.csr_array  # (donors, columns)
    varies: sparse.csr_array  # (donors, columns), true where the column varies within the donor
    gram: sparse.csr_array  # Xw'Xw, of the columns centred within donors
    aliased: sparse.csr_array  # (columns, k): unit vectors that span what donors absorb

    @classmethod
    def of(cls, blocks: Sequence[Block], donors: IntArray, fitted: BoolArray) -> "Columns":
        empty = sparse.csr_array((len(fitted), 0))
        means = sparse.hstack([empty, *(block.means for block in blocks)], format="csr")
        position = np.empty((len(blocks), len(donors)), np.uint32)
        value = np.empty(position.shape)
        n = 0
        for k, block in enumerate(blocks):
            position[k], value[k] = n + block.position, block.value
            n += block.means.shape[1]
        n_cells = np.bincount(donors) * fitted
        row_starts = len(blocks) * np.arange(len(donors) + 1)
        entries = (value * fitted[donors]).T.ravel(), position.T.ravel(), row_starts
        x = sparse.csr_array(entries, (len(donors), n))
        gram = sparse.csr_array(x.T @ x - means.T @ (means * n_cells[:, None]))
        return cls(
            position=position,
            value=value,
            categorical=np.array([block.categorical for block in blocks], np.bool_),
            centre=n_cells @ means / max(n_cells.sum(), 1),
            means=means,
            varies=sparse.hstack([empty, *(block.varies for block in blocks)], format="csr"),
            gram=gram,
            aliased=sparse.csr_array(null_space(gram.toarray())),
        )
