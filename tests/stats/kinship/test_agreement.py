from functools import cache

import numpy as np
import pytest

from varqtl.stats.kinship.agreement import hold_against
from varqtl.stats.kinship.kinship import Kinship
from varqtl.stats.kinship.markers import Markers, are_common
from varqtl.stats.kinship.structure import find_structure
from verification.kinship_files import DESIGNS, cohort

SIBSHIPS, POPULATIONS, BRED, INBRED, _ = DESIGNS
N = 160


@cache
def study(design, chromosomes=22):
    """Return the markers, what they show, the product of other variants, and the pedigree."""
    genomes, pedigree = cohort(design, N, 600, np.random.default_rng(0))
    calls = genomes.calls[::2].astype(np.uint8)
    codes = genomes.variants["chromosome"].factorize()[0][::2]
    kept = are_common(calls) & (codes < chromosomes)
    markers = Markers.of(calls[kept], codes[kept])
    others = genomes.standardised()[1::2].astype(float)
    return markers, find_structure(markers), others.T @ others / len(others), pedigree


def held(matrix, design, chromosomes=22):
    markers, found, *_ = study(design, chromosomes)
    return hold_against(Kinship.of_matrix(matrix / matrix.diagonal().mean()), found, markers)


def moved(matrix, share=1):
    order, last = np.arange(N), int(share * N)
    order[:last] = np.random.default_rng(1).permutation(last)
    return matrix[np.ix_(order, order)]


@pytest.mark.parametrize("chromosomes", [22, 2])
@pytest.mark.parametrize("design", DESIGNS[:4])
def test_a_right_matrix_passes_and_one_in_another_order_does_not(design, chromosomes):
    for matrix in study(design)[2:]:
        assert held(matrix, design, chromosomes).fault is None
        assert held(moved(matrix), design, chromosomes).fault


def test_a_few_lacking_pairs_are_added_and_many_are_a_fault():
    pedigree = study(SIBSHIPS)[3]
    partial = np.eye(N)
    partial[8:, 8:] = pedigree[8:, 8:]
    agreement = held(partial, SIBSHIPS)
    assert (agreement.fault, agreement.added) == (None, 12)
    assert np.array_equal(agreement.structure.kinship.families(), np.arange(N) // 4 + 1)
    assert "lacks 2" in held(np.eye(N), SIBSHIPS).fault
    assert "lacks" in held(moved(pedigree, 0.4), SIBSHIPS).fault


def test_close_pairs_alone_do_not_hold_a_bred_cohort():
    matrix = study(BRED)[2]
    assert "throughout" in held(matrix * (matrix > 0.2), BRED).fault


@pytest.mark.parametrize("design", [BRED, INBRED])
def test_a_pedigree_of_a_bred_cohort_is_averaged_with_the_markers(design):
    markers, found, _, pedigree = study(design)
    assert not held(markers.values.T @ markers.values, design).averaged
    given, used = Kinship.of_matrix(pedigree / pedigree[0, 0]), held(pedigree, design)
    assert used.averaged
    errors = [np.abs(k.dense - found.kinship.dense).mean() for k in (given, used.structure.kinship)]
    assert errors[1] == pytest.approx(errors[0] / 2, rel=0.05)


def test_a_whole_matrix_gets_the_ancestry_that_it_lacks():
    _, _, matrix, pedigree = study(POPULATIONS)
    noise = np.random.default_rng(2).normal(0, 0.025, (N, N))
    for given, components in ((matrix, 0), (pedigree + noise + noise.T, 1)):
        structure = held(given, POPULATIONS).structure
        assert structure.kinship.dense is not None
        assert structure.components.shape[1] == components


def test_a_population_is_no_family():
    markers, found, _, pedigree = study(POPULATIONS)
    stated = np.maximum(pedigree, np.kron(np.diag([0.1, 0]), np.ones((N // 2, N // 2))))
    first, second = np.nonzero(np.triu(stated, 1))
    given = Kinship.of_pairs(N, first, second, stated[first, second])
    agreement = hold_against(given, found, markers)
    assert agreement.removed > 3000
    assert agreement.structure.kinship.close.toarray() == pytest.approx(pedigree, abs=0.11)
    assert agreement.structure.kinship.largest_family < 20


def test_a_short_stretch_judges_nothing():
    rng = np.random.default_rng(3)
    calls = rng.binomial(2, 0.4, (8, N)).astype(np.uint8).repeat(150, axis=0)
    markers = Markers.of(calls, np.zeros(len(calls), int))
    given = Kinship.of_matrix(study(SIBSHIPS)[3])
    agreement = hold_against(given, find_structure(markers), markers)
    assert (agreement.checked, agreement.fault) == (False, None)
