import numpy as np
import pytest
import scipy.sparse

from varqtl.sparse import GeneCounts, merge


def dense(counts, n_cells):
    parts = (counts.counts, counts.cells, counts.indptr)
    matrix = scipy.sparse.csc_array(parts, shape=(n_cells, counts.n_genes))
    assert matrix.has_canonical_format
    assert counts.counts.all()
    return matrix.toarray()


@pytest.mark.parametrize("seed", range(10))
def test_sparse_steps_agree_with_dense_ones(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.poisson(0.4, (2, 30, 6)) * (np.arange(6) != seed)
    counts = GeneCounts.from_matrix(first)
    np.testing.assert_array_equal(dense(counts.between(7, 19), 12), first[7:19])
    np.testing.assert_array_equal(dense(counts.gene(2), 30), first[:, [2]])
    np.testing.assert_array_equal(dense(counts.with_counts(counts.counts // 2), 30), first // 2)
    inside = rng.random(30) < seed / 9
    np.testing.assert_array_equal(dense(counts.among(inside), inside.sum()), first[inside])
    kept = rng.permutation(30)[:25]
    rank = np.full(30, -1, np.int32)
    rank[kept] = np.arange(25)
    merged = merge([counts, GeneCounts.from_matrix(second)], rank, 25)
    np.testing.assert_array_equal(dense(merged, 25), (first + second)[kept])
