"""What a group's kinship and ancestry add to its adjustment of a trait."""

from dataclasses import replace

import numpy as np

from varqtl.arrays import FloatArray
from varqtl.stats.kinship.families import Families, fit_prior
from varqtl.stats.regression.components import DONORS_PER_COMPONENT
from varqtl.stats.regression.covariates import MIN_DONORS, room
from varqtl.stats.regression.least_squares import covariate_basis, project_out
from varqtl.stats.regression.prepared import Adjustment
from varqtl.stats.traits.kinds import Trait
from varqtl.stats.traits.records import Records, levelled

# A component counts as spanned if the covariates leave less than this share of it.
_SPANNED = 0.1
_GENES_FOR_THE_PRIOR = 150


def with_ancestry(
    basis: FloatArray, components: FloatArray, reserved: int
) -> tuple[FloatArray, int]:
    """Add the genotype components that the basis does not span; also return how many."""
    most = min(len(basis) // DONORS_PER_COMPONENT, (room(basis) - reserved) // 2)
    added = 0
    for scores in components.T:
        left = project_out(scores, basis)
        if added < most and left @ left > _SPANNED * len(scores) * scores.var() + 1e-12:
            basis, added = covariate_basis(np.column_stack([basis, scores])), added + 1
    return basis, added


def above_families(
    families: Families, values: FloatArray, vectors: FloatArray, strengths: FloatArray
) -> int:
    """Count the leading components of a trait that stand above the variance that kinship gives.

    `values` (genes, donors) are some of the trait's, and `strengths` are over the edge of noise.
    """
    present = np.isfinite(values)
    means = np.sum(values, axis=1, where=present) / np.maximum(present.sum(axis=1), 1)
    centred = np.where(present, values - means[:, None], 0)
    standard = centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-12)
    excess = families.eigenvalues - 1
    observed = (families.rotated(standard) ** 2).sum(axis=0) / max(len(values), 1) - 1
    share = np.clip(observed @ excess / (excess @ excess), 0, 1)
    along = families.rotated(np.ascontiguousarray(vectors.T)) ** 2
    return int(np.cumprod(strengths > 1 + share * (along @ excess) / along.sum(axis=1)).sum())


def with_families(
    adjustment: Adjustment, families: Families, records: Records, trait: Trait
) -> Adjustment:
    """Add the kinship, with a prior for heritability from some testable genes (genes, donors)."""
    covariance = replace(adjustment.covariance, families=families)
    records = records[:: len(records) // _GENES_FOR_THE_PRIOR or 1]
    values, noise, _ = levelled(records, trait)
    if noise is None:
        return replace(adjustment, covariance=covariance)
    factors = 0 if covariance.factors is None else covariance.factors.shape[1]
    fewest = adjustment.basis.shape[1] + factors + 2
    genes = [
        covariance.likelihoods(own[None], its_noise[None], adjustment.basis)[0]
        for own, its_noise, used in zip(values, noise, np.isfinite(values), strict=True)
        if used.sum() >= max(MIN_DONORS // 2, fewest) and np.ptp(own[used])
    ]
    prior = fit_prior(np.array(genes)) if genes else None
    return replace(adjustment, covariance=replace(covariance, prior=prior))
