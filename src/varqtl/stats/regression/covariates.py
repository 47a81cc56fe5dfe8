"""Choose how many of the confounders a group's donors can bear."""

from collections.abc import Mapping

import numpy as np

from varqtl.arrays import FloatArray
from varqtl.stats.regression.least_squares import covariate_basis

MIN_DONORS = 20
MIN_DOF = 5


def room(basis: FloatArray) -> int:
    """Return how many more covariates the donors can bear."""
    return basis.shape[0] - basis.shape[1] - 1 - MIN_DOF


def with_confounders(
    basis: FloatArray, confounders: Mapping[str, FloatArray], reserved: int
) -> tuple[FloatArray, list[str], list[str]]:
    """Add those that leave room for `reserved` more; also return the names taken and left out."""
    taken: list[str] = []
    left: list[str] = []
    for name in sorted(confounders, key=lambda name: (confounders[name].shape[1], name)):
        wider = covariate_basis(np.hstack([basis, confounders[name]]))
        single = wider.shape[1] <= basis.shape[1] + 1
        fits = (single or 3 * (wider.shape[1] - 1) <= len(basis)) and room(wider) >= reserved
        (taken if fits else left).append(name)
        basis = wider if fits else basis
    return basis, taken, left
