import numpy as np
import pytest

from varqtl.stats.model.cholesky import Pattern


def bordered(rng, n, n_links, n_constraints):
    """Return a sparse positive definite matrix with constraints in its last rows."""
    matrix = np.diag(np.r_[np.ones(n), np.full(n_constraints, -1e-4)])
    for _ in range(n_links):
        linked, weights = rng.choice(n, min(n, 3), replace=False), rng.normal(size=min(n, 3))
        matrix[np.ix_(linked, linked)] += np.outer(weights, weights)
    for k in range(n_constraints):
        matrix[n + k, k:n:n_constraints] = matrix[k:n:n_constraints, n + k] = 1.0
    return matrix


def packed(pattern, *matrices):
    rows = np.zeros((len(matrices), pattern.size))
    for row, matrix in zip(rows, matrices, strict=True):
        row[pattern.place[matrix != 0]] = matrix[matrix != 0]
    return rows


@pytest.mark.parametrize(
    ("n", "n_links", "n_constraints", "has_core"),
    [(1, 1, 0, False), (40, 30, 9, False), (300, 400, 2, True), (80, 2000, 1, True)],
)
def test_solutions_and_inverses_match_numpy(n, n_links, n_constraints, has_core):
    rng = np.random.default_rng(n)
    matrix = bordered(rng, n, n_links, n_constraints)
    pattern = Pattern.of(matrix != 0, n_constraints)
    assert bool(len(pattern.core)) == has_core
    factors, rows = packed(pattern, 2 * matrix, 0 * matrix, matrix), np.array([2, 0])
    assert pattern.factorise(factors, rows).all()
    vectors, inverse = rng.normal(size=(2, len(matrix))), np.linalg.inv(matrix)
    expected = vectors @ inverse / [[1], [2]]
    pattern.solve(factors, rows, vectors)
    np.testing.assert_allclose(vectors, expected, atol=1e-8)
    pattern.invert(factors, rows)
    known = matrix != 0
    np.testing.assert_allclose(factors[2, pattern.place[known]], inverse[known], atol=1e-7)
    assert not factors[1].any()


@pytest.mark.parametrize("n", [40, 300])
def test_a_factor_does_not_depend_on_the_matrices_beside_it(n):
    rng = np.random.default_rng(0)
    matrix = bordered(rng, n, 4 * n // 3, 1)
    pattern, scales = Pattern.of(matrix != 0, 1), rng.uniform(1, 2, (71, n + 1))
    together = packed(pattern, *(matrix * np.outer(each, each) for each in scales))
    together[::5, pattern.place[3, 3]] = -1.0
    alone, rows = together.copy(), rng.permutation(len(together))
    definite = pattern.factorise(together, rows)
    assert (definite == (rows % 5 > 0)).all()
    for row in rows[definite]:
        assert pattern.factorise(alone, np.array([row])).all()
        np.testing.assert_array_equal(alone[row], together[row])


def test_an_indefinite_matrix_is_found_in_the_sparse_part_and_in_the_core():
    matrix = bordered(np.random.default_rng(0), 300, 400, 0)
    pattern = Pattern.of(matrix != 0, 0)
    early, late = matrix.copy(), matrix.copy()
    early[pattern.variables[0], pattern.variables[0]] = -1.0
    late[pattern.core[-1], pattern.core[-1]] = -1.0
    definite = pattern.factorise(packed(pattern, early, matrix, late), np.arange(3))
    assert definite.tolist() == [False, True, False]


def test_a_chain_of_batches_takes_room_in_proportion_to_its_length():
    order = np.random.default_rng(0).permutation(1000)
    assert Pattern.of(abs(order[:, None] - order) <= 2, 0).size <= 3000
