import numpy as np
import pytest

from varqtl.scan.count_files import read_counts, write_counts
from varqtl.sparse import GeneCounts


@pytest.mark.parametrize("genes", [slice(None), slice(1, 4), slice(2, 2), np.array([0, 2, 5])])
@pytest.mark.parametrize("packed", [False, True])
def test_any_genes_are_read_back(genes, packed, tmp_path):
    matrix = np.random.default_rng(0).poisson([1, 300, 0, 2, 0.002, 5], (2000, 6))
    write_counts(GeneCounts.from_matrix(matrix), tmp_path / "counts.arrow", packed)
    found = read_counts(tmp_path / "counts.arrow", genes)
    for own, expected in zip(found, GeneCounts.from_matrix(matrix[:, genes]), strict=True):
        np.testing.assert_array_equal(own, expected, strict=True)
