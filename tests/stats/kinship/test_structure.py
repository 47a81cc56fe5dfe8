import numpy as np
import pytest

from varqtl.calls import MISSING
from varqtl.simulation import families
from varqtl.simulation.linkage import linked_dosages
from varqtl.stats.kinship import kinship, markers
from varqtl.stats.kinship.kinship import Kinship
from varqtl.stats.kinship.markers import Markers, are_common
from varqtl.stats.kinship.structure import find_structure

M = 6000
CHROMOSOMES = np.arange(M) * 22 // M
CROSSOVERS = families.crossover_chances(CHROMOSOMES, np.arange(M) * 500_000)
FREQUENCIES = np.random.default_rng(0).uniform(0.1, 0.9, M)


def structure(calls, chromosomes=CHROMOSOMES, hasty=False):
    common = are_common(calls := calls.astype(np.uint8))
    return find_structure(Markers.of(calls[common], chromosomes[common]), hasty)


def population(frequencies, singles, sibships, rng):
    parents = families.founders(frequencies, 2 * sibships, rng)
    people = [
        families.founders(frequencies, singles, rng),
        families.sibships(parents, 3, CROSSOVERS, rng),
    ]
    return families.dosages_of(np.vstack(people))


@pytest.mark.parametrize("n", [20, 60, 300])
def test_unrelated_people_show_nothing_despite_linkage_inversions_and_missing_calls(n):
    rng = np.random.default_rng(n)
    calls = linked_dosages(FREQUENCIES, n, rng)
    calls[100:250] = calls[100]
    calls[:, :3][rng.random((M, 3)) < 0.4] = MISSING
    found = structure(calls)
    assert found.checked == "genome"
    assert not found.kinship.families().any()
    assert found.kinship.dense is None
    assert found.components.shape == (n, 0)


@pytest.mark.parametrize("fst", [0.01, 0.15])
def test_families_and_ancestry_are_told_apart(fst, monkeypatch):
    monkeypatch.setattr(markers, "_TILE", 64)
    rng = np.random.default_rng(1)
    sides = [population(families.drifted(FREQUENCIES, fst, rng), 40, 20, rng) for _ in range(2)]
    found = structure(np.hstack(sides))

    one = np.append(np.zeros(40, int), np.repeat(np.arange(1, 21), 3))
    assert list(found.kinship.families()) == [*one, *np.where(one, one + 20, 0)]
    assert found.kinship.pairs()[2].mean() == pytest.approx(0.5, abs=0.025)
    (scores,) = found.components.T
    assert abs(np.corrcoef(scores, np.arange(200) < 100)[0, 1]) > 0.97
    # Relatives lie where the others of their population do.
    assert scores[:100][one > 0].mean() == pytest.approx(scores[:40].mean(), rel=0.1)


@pytest.mark.parametrize("sibships", [0, 1, 10])
def test_a_hasty_look_settles_what_a_whole_one_does(sibships, monkeypatch):
    monkeypatch.setattr(markers, "_TILE", 32)
    calls = population(FREQUENCIES, 150, sibships, np.random.default_rng(0))
    hasty, whole = structure(calls, hasty=True), structure(calls)
    assert hasty.is_settled == whole.is_settled == (sibships == 0)
    assert hasty.checked == ("nothing" if sibships else "genome")


def test_a_population_bred_from_a_few_founders_keeps_every_pair():
    rng = np.random.default_rng(2)
    people = families.descendants(families.founders(FREQUENCIES, 8, rng), 150, 5, CROSSOVERS, rng)
    calls = families.dosages_of(people)
    found = structure(calls)
    assert found.components.shape == (150, 0)
    varying = calls[are_common(calls.astype(np.uint8))].astype(float)
    p = varying.mean(axis=1, keepdims=True) / 2
    standard = (varying - 2 * p) / np.sqrt(p * (1 - p))
    expected = standard.T @ standard
    assert found.kinship.dense == pytest.approx(expected / expected.diagonal().mean(), abs=1e-4)


def test_inbred_lines_that_are_sampled_twice_are_pairs():
    lines = 2 * families.founders(FREQUENCIES, 60, np.random.default_rng(3))[:, 0].T
    found = structure(np.repeat(lines, 2, axis=1))
    assert list(found.kinship.families()) == list(np.repeat(np.arange(1, 61), 2))
    assert found.components.shape == (120, 0)


def test_one_chromosome_shows_only_duplicates():
    rng = np.random.default_rng(4)
    calls = np.hstack(
        [population(families.drifted(FREQUENCIES, 0.1, rng), 20, 5, rng) for _ in range(2)]
    )
    calls[:, 50] = calls[:, 7]
    calls[rng.random(M) < 0.01, 50] = 1
    found = structure(calls, np.zeros(M, int))
    assert found.checked == "duplicates"
    assert list(np.flatnonzero(found.kinship.families())) == [7, 50]
    assert found.components.shape == (70, 0)


def test_a_stretch_with_few_haplotypes_shows_nothing():
    rng = np.random.default_rng(5)
    haplotypes = families.founders(FREQUENCIES, 6, rng)[:, 0]
    calls = haplotypes[rng.integers(6, size=(2, 80))].sum(axis=0).T
    calls[rng.random(calls.shape) < 0.02] = 1
    assert structure(calls, np.zeros(M, int)).checked == "nothing"


def test_a_family_too_large_to_solve_is_parted_at_its_weakest_links(monkeypatch):
    monkeypatch.setattr(kinship, "LARGEST_FAMILY", 4)
    chain = Kinship.of_pairs(6, np.arange(5), np.arange(1, 6), np.array([0.5, 0.5, 0.1, 0.5, 0.5]))
    assert list(chain.settled(False, None).families()) == [1, 1, 1, 2, 2, 2]
