"""Binomial thinning, which changes the latent mean and leaves the dispersion as it is.

The negative control also mixes cells with each other.
"""

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.sparse import GeneCounts

# The effect per allele, on the ln mean, that the negative control plants.
CONTROL_EFFECT = -0.6


def thin(
    counts: GeneCounts, offsets: IntArray, keep: FloatArray, rng: np.random.Generator
) -> GeneCounts:
    """Keep each molecule with its unit's probability. Unit i starts at cell `offsets[i]`."""
    by_cell = keep.repeat(np.diff(offsets))
    return counts.with_counts(rng.binomial(counts.counts, by_cell[counts.cells]))


def contaminate(
    gene: GeneCounts,
    sizes: FloatArray,
    pool: tuple[GeneCounts, FloatArray],
    soup: float,
    doublets: float,
    rng: np.random.Generator,
) -> GeneCounts:
    """Mix one gene's counts with those of a pool of cells, and keep each cell's size factor.

    Soup replaces a share of each cell. A doublet is the sum of two cells, thinned to the first.
    """
    (_, cells, molecules), all_sizes = pool
    own, others = np.zeros(len(sizes), np.int64), np.zeros(len(all_sizes), np.int64)
    own[gene.cells], others[cells] = rng.binomial(gene.counts, 1 - soup), molecules
    own += rng.poisson(soup * molecules.sum() / all_sizes.sum() * sizes)
    hosts = np.flatnonzero(rng.random(len(sizes)) < doublets)
    guests = rng.integers(len(others), size=len(hosts))
    kept = sizes[hosts] / (sizes[hosts] + all_sizes[guests])
    own[hosts] = rng.binomial(own[hosts] + others[guests], kept)
    return GeneCounts(
        np.array([0, len(own)]), np.arange(len(own), dtype=np.int32), own
    ).with_counts(own)


def mean_matching(molecules: FloatArray, exposures: FloatArray, dosage: FloatArray) -> FloatArray:
    """Return the probability, per donor, that brings each genotype down to the lowest's mean.

    `exposures` are the sums of each donor's size factors.
    """
    genotypes = np.rint(dosage).astype(int)
    means = (
        np.bincount(genotypes, molecules)[genotypes] / np.bincount(genotypes, exposures)[genotypes]
    )
    # A genotype without molecules has no dispersion to compare, and sets no target.
    target = means[means > 0].min()
    return target / np.maximum(means, target)
