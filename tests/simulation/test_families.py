import numpy as np
import pytest

from varqtl.simulation import families


def test_crossovers_follow_haldane_and_chromosomes_are_independent():
    chances = families.crossover_chances(np.array(["1", "1", "2"]), np.array([5, 50_000_005, 9]))
    assert chances == pytest.approx([0.5, (1 - np.exp(-1)) / 2, 0.5])


def test_siblings_share_half_and_have_only_their_parents_alleles():
    rng = np.random.default_rng(0)
    parents = families.founders(np.full(400, 0.5), 400, rng)
    born = families.sibships(parents, 2, np.full(400, 0.1), rng)
    calls = families.dosages_of(born)
    assert np.corrcoef(calls[:, ::2].ravel(), calls[:, 1::2].ravel())[0, 1] == pytest.approx(
        0.5, abs=0.02
    )
    assert (born[::2, 0, None] == parents[::2]).any(axis=1).all()
