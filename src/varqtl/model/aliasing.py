"""Which parts of the confounders can be told from donor, and what is left for the scan."""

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
    sets = np.unique(labels[links.indices])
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
