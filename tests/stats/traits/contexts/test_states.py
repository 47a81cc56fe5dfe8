import numpy as np
import pytest

from varqtl.sparse import GeneCounts
from varqtl.stats.traits.contexts import states as module


def plain_residuals(counts, sizes, n_cells):
    donors = np.repeat(np.eye(len(n_cells)), n_cells, axis=0)
    terms = np.column_stack([donors, np.log(sizes), np.log(sizes) ** 2])
    logs = np.log1p(counts / sizes[:, None])
    return logs - terms @ np.linalg.lstsq(terms, logs)[0]


@pytest.mark.parametrize("cells_per_product", [40, 1500, 20_000])
def test_a_state_is_the_leading_component_of_the_logs(cells_per_product, monkeypatch):
    monkeypatch.setattr(module, "_CELLS_PER_PRODUCT", cells_per_product)
    rng = np.random.default_rng(0)
    n_cells = np.array([1, 3000, *rng.integers(2, 300, 60)])
    offsets, sizes = np.append(0, n_cells.cumsum()), rng.lognormal(0, 0.4, n_cells.sum())
    sizes /= sizes.mean()
    state = np.outer(rng.normal(size=len(sizes)), rng.normal(0, 0.3, 12))
    counts = rng.poisson(sizes[:, None] * np.exp(state) * np.repeat([2, 500, 1e5], 4))
    blocks = [GeneCounts.from_matrix(block) for block in np.hsplit(counts, 3)]
    found = module.States.of(lambda: blocks, offsets, sizes)

    sample, bounds = module.sample_of(offsets)
    assert len(sample) < len(sizes)
    some = plain_residuals(counts[sample], sizes[sample], np.diff(bounds))
    loadings = np.linalg.eigh(np.corrcoef(some.T))[1][:, -1] / some.std(axis=0)
    scores = plain_residuals(counts, sizes, n_cells) @ loadings
    scores *= np.sign(scores @ found.scores[:, 0]) / scores.std()
    np.testing.assert_allclose(found.scores[:, 0], scores, atol=1e-3)


def test_no_genes_give_no_states():
    assert module.States.of(list, np.array([0, 4, 9]), np.ones(9)).scores.shape == (9, 0)
