"""Binomial thinning, which changes the latent mean and leaves the dispersion as it is."""

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.sparse import GeneCounts

# The effect per allele, on the ln mean, that the negative control plants.
CONTROL_EFFECT = -0.6


def thin(
    counts: GeneCounts, offsets: IntArray, keep: FloatArray, rng: np.random.Generator
) -> GeneCounts:
    """Keep each molecule with its unit's probability. Unit i starts at cell `offsets[i]`."""
    units = np.searchsorted(offsets, counts.cells, side="right") - 1
    return counts.with_counts(rng.binomial(counts.counts, keep[units]))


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
