import tracemalloc

import numpy as np
import pytest

from tests.stats.regression.test_factors import explained, study
from varqtl.stats.regression import components as module


def components(genes, factors, donors=120):
    hidden, values = study(genes, factors, donors)
    return hidden, module.principal_components(np.array_split(values, 3), donors, 15)


def test_hidden_factors_are_the_leading_components():
    hidden, found = components(genes=1000, factors=3)
    assert explained(hidden, found[:, :3]).min() > 0.9


@pytest.mark.parametrize("shape", [(500, 300), (300, 500)])
@pytest.mark.parametrize("largest_exact", [1000, 100])
def test_every_route_finds_the_singular_vectors(shape, largest_exact, monkeypatch):
    monkeypatch.setattr(module, "_LARGEST_EXACT", largest_exact)
    monkeypatch.setattr(module, "_VALUES_PER_PRODUCT", 50_000)
    rng = np.random.default_rng(0)
    hidden = rng.normal(0, [0.5, 0.2, 0.1], (shape[0], 3)) @ rng.normal(size=(3, shape[1]))
    scales = rng.uniform(1, 2, shape[1])
    matrix = ((hidden + rng.normal(size=shape)) * scales).astype(np.float32)
    values, vectors = module._leading(matrix, scales, 20)
    _, sizes, expected = np.linalg.svd(matrix / scales)
    np.testing.assert_allclose(values[:3], sizes[:3] ** 2, rtol=1e-6)
    np.testing.assert_allclose(np.abs(np.diag(expected[:3] @ vectors)), 1, atol=1e-5)


def test_products_that_serve_every_round_give_the_same_components(monkeypatch):
    once = components(genes=1000, factors=3)[1]
    monkeypatch.setattr(module, "_LARGEST_EXACT", 100)
    monkeypatch.setattr(module, "MAX_COMPONENTS", 15)
    anew = components(genes=1000, factors=3)[1]
    np.testing.assert_allclose(once, anew, atol=1e-6)


def test_many_donors_need_no_matrix_of_donors_by_donors():
    tracemalloc.start()
    found = components(genes=20, factors=1, donors=20_000)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.shape == (20_000, 15)
    assert peak < 50e6
