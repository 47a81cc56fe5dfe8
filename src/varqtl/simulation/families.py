"""Breed relatives from haplotypes, real or drawn. People are arrays (people, 2, variants)."""

import numpy as np

from varqtl.arrays import FloatArray, IntArray

_MORGANS_PER_BASE = 1e-8


def crossover_chances(chromosomes: np.ndarray, positions: IntArray) -> FloatArray:
    """Return, for sorted variants, the chance that a gamete changes strand just before each."""
    morgans = np.abs(np.diff(positions, prepend=0)) * _MORGANS_PER_BASE
    first = np.append(True, chromosomes[1:] != chromosomes[:-1])
    return np.where(first, 0.5, -np.expm1(-2 * morgans) / 2)


def founders(frequencies: FloatArray, n_people: int, rng: np.random.Generator) -> IntArray:
    """Return unrelated people, with no linkage disequilibrium."""
    return (rng.random((n_people, 2, len(frequencies)), np.float32) < frequencies).astype(np.int8)


def drifted(frequencies: FloatArray, fst: float, rng: np.random.Generator) -> FloatArray:
    """Return the frequencies of a population that has parted from these (Balding-Nichols)."""
    size = 1 / fst - 1
    return rng.beta(frequencies * size, (1 - frequencies) * size)


def children(
    people: IntArray, parents: IntArray, crossovers: FloatArray, rng: np.random.Generator
) -> IntArray:
    """Return a child of each pair of `parents` (children, 2), which are rows of `people`."""
    changes = rng.random((*parents.shape, len(crossovers)), np.float32) < crossovers
    second = np.logical_xor.accumulate(changes, axis=2)
    return np.where(second, people[parents, 1], people[parents, 0])


def sibships(
    people: IntArray, size: int, crossovers: FloatArray, rng: np.random.Generator
) -> IntArray:
    """Pair the people in their order, and return `size` children of each pair, side by side."""
    couples = np.arange(len(people) // 2 * 2).reshape(-1, 2)
    return children(people, np.repeat(couples, size, axis=0), crossovers, rng)


def descendants(
    people: IntArray, size: int, generations: int, crossovers: FloatArray, rng: np.random.Generator
) -> IntArray:
    """Return the last of some generations of random mating, each of `size` people."""
    for _ in range(generations):
        mothers = rng.integers(len(people), size=size)
        fathers = (mothers + rng.integers(1, len(people), size=size)) % len(people)
        people = children(people, np.column_stack([mothers, fathers]), crossovers, rng)
    return people


def dosages_of(people: IntArray) -> IntArray:
    """Return calls (variants, people)."""
    return np.ascontiguousarray((people[:, 0] + people[:, 1]).T)
