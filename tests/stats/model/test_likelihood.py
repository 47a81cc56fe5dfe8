import re

import numba
import numpy as np
import pytest
from scipy import stats

from tests.reference import likelihood as reference
from tests.reference.cohorts import draw_counts
from varqtl.stats.model.donor import Donor, allocate_scratch, load_molecules, load_zeros
from varqtl.stats.model.likelihood import Point, expand, gamma_terms, size_terms


@numba.njit
def _evaluate(scratch, strata, sizes, cells, counts, a, c, b):
    n, _, n_table, n_large, molecules, phi_scale = load_molecules(scratch, sizes, cells, counts)
    n_zero = load_zeros(scratch, strata, sizes, strata[0], cells, 0, len(sizes))
    donor = Donor(n, n_zero, n_table, n_large, molecules, phi_scale)
    value, score, information = expand(scratch, donor, Point(a, c, b))
    constant = size_terms(scratch, donor) - gamma_terms(scratch, donor, 1.0)[0]
    return value + constant, score, information, phi_scale


def evaluate(y, sizes, point):
    """Return the log likelihood, its gradient and Hessian, and the scale k of phi."""
    room = allocate_scratch(np.array([0, len(y)]))
    cells = np.flatnonzero(y)
    value, score, (aa, ac, ab, cc, cb, bb), scale = _evaluate(*room, sizes, cells, y[cells], *point)
    return value, np.array(score), -np.array([[aa, ac, ab], [ac, cc, cb], [ab, cb, bb]]), scale


def differentiate(function, point, step):
    """Use forward differences of the fourth order, which never cross a bound."""
    weights = np.array([-25, 48, -36, 16, -3]) / (12 * step)
    return np.array(
        [
            weights @ np.array([function(point + k * step * axis) for k in range(5)])
            for axis in np.eye(3)
        ]
    )


def sample(depth, zeros=True):
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(0, 0.4, 61)
    y = draw_counts(rng, depth * sizes, 0.2, 0.1)
    return (y if zeros else np.maximum(y, 1)), sizes


@pytest.mark.parametrize("phi", [1e-5, 9e-4, 2e-3, 0.5, 40.0])
def test_the_reference_matches_scipy(phi):
    y, mean = np.array([0, 1, 7, 300]), np.array([0.1, 2.0, 5.0, 280.0])
    expected = stats.nbinom.logpmf(y, 1 / phi, 1 / (1 + mean * phi))
    np.testing.assert_allclose(reference.nb_logpmf(y, mean, phi), expected, rtol=1e-8)
    np.testing.assert_allclose(reference.nb_logpmf(y, mean, 0.0), stats.poisson.logpmf(y, mean))


@pytest.mark.parametrize("depth", [0.1, 3.0, 40.0, 1e5])
@pytest.mark.parametrize("c", [0.0, 1e-9, 1e-3, 0.5, 8.0])
@pytest.mark.parametrize("b", [0.0, 1e-6, 0.2, 3.0])
def test_the_value_matches_the_reference(depth, c, b):
    y, sizes = sample(depth)
    value, _, _, scale = evaluate(y, sizes, (np.log(depth), c, b))
    expected = reference.loglik(y, sizes, depth, np.expm1(c) / scale, -np.expm1(-b))
    assert value == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("c", [0.0, 1e-9, 0.01, 0.5, 5.0])
@pytest.mark.parametrize(
    ("depth", "b", "zeros"),
    [
        (0.1, 0.0, True),
        (1.0, 0.0, True),
        (1.0, 1e-8, True),
        (3.0, 2.0, True),
        (40.0, 0.2, True),
        (40.0, 0.0, False),
        (2000.0, 0.2, True),
    ],
)
def test_derivatives_match_finite_differences(depth, c, b, zeros):
    y, sizes = sample(depth, zeros)
    point = np.array([np.log(depth) + 0.1, c, b])
    _, gradient, hessian, scale = evaluate(y, sizes, point)

    def loglik(at):
        return reference.loglik(y, sizes, np.exp(at[0]), np.expm1(at[1]) / scale, -np.expm1(-at[2]))

    np.testing.assert_allclose(gradient, differentiate(loglik, point, 5e-4), rtol=1e-5, atol=1e-5)
    numerical = differentiate(lambda at: evaluate(y, sizes, at)[1], point, 1e-4)
    np.testing.assert_allclose(hessian, numerical, rtol=1e-5, atol=1e-5)


def test_no_scalar_log_or_exp_is_called():
    evaluate(*sample(3.0), (0.0, 0.1, 0.1))
    code = _evaluate.inspect_llvm(_evaluate.signatures[0])
    assert re.search(r"fdiv[ a-z]* <\d+ x double>", code)
    assert not re.search(r"@(llvm\.)?(log|log1p|exp|expm1|lgamma)\b", code)
