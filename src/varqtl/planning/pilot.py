"""What a pilot's traits say about its genes, in the terms of a planned study."""

from typing import NamedTuple

import numpy as np

from varqtl.arrays import FloatArray
from varqtl.traits.records import Records

MIN_DONORS_FOR_SD = 3
# Less spread than this is beyond what a pilot can show.
_LEAST_SD = 0.05
_LEAST_DISPERSION = 1e-3


class Pooled(NamedTuple):
    """Per gene, a trait over its donors."""

    mean: FloatArray
    error: FloatArray  # the variance of that mean
    between: FloatArray  # the variance between donors, by moments; it may be negative


def pool(values: FloatArray, noise: FloatArray) -> Pooled:
    """Pool values (genes, donors), some of them NaN, by their sampling variances."""
    known = np.isfinite(values)
    weights, values = np.where(known, 1 / noise, 0), np.where(known, values, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        total = weights.sum(axis=1)
        mean = (weights * values).sum(axis=1) / total
        excess = (weights * (values - mean[:, None]) ** 2).sum(axis=1) - (known.sum(axis=1) - 1)
        between = excess / (total - (weights**2).sum(axis=1) / total)
        return Pooled(mean, 1 / total, np.where(known.sum(axis=1) > 1, between, np.nan))


def pool_means(values: FloatArray, noise: FloatArray, slopes: FloatArray) -> Pooled:
    """Pool as `pool` does, after returning the values to the ln scale that `noise` is on."""
    return pool(values / pool(slopes, noise).mean[:, None], noise)


def pool_dispersions(values: FloatArray, noise: FloatArray) -> Pooled:
    """Pool as `pool` does, after giving the weights' variances the factor 1 + p that they lack."""
    return pool(values, noise * (1 + np.fmax(pool(values, noise).mean, 0))[:, None])


def pool_genes(records: Records, n_cells: int) -> FloatArray:
    """Return the rows: molecules per cell, the pooled ln mean's three, the pooled dispersion's."""
    means = pool_means(records["mean"], records["mean_noise"], records["mean_slope"])
    spreads = pool_dispersions(records["dispersion"], records["dispersion_noise"])
    return np.array([records["molecules"].sum(axis=1) / max(n_cells, 1), *means, *spreads], float)


def describe_genes(pooled: FloatArray, trait: str) -> tuple[FloatArray, float | None]:
    """Return the dispersions of genes from `pool_genes`, and a trait's SD between donors."""
    means, spreads = Pooled(*pooled[1:4]), Pooled(*pooled[4:])
    dispersions = steadied_dispersions(spreads)
    on_log_scale = (means, np.ones(1)) if trait == "mean" else (spreads, dispersions)
    return dispersions, donor_sd(*on_log_scale)


def steadied_dispersions(genes: Pooled) -> FloatArray:
    """Shrink each gene's dispersion toward the typical one, as far as its error calls for.

    Otherwise the shallow genes whose estimate is high by chance would seem easy.
    """
    known = np.isfinite(genes.mean)
    if not known.any():
        return np.full(len(known), _LEAST_DISPERSION)
    typical = np.median(genes.mean[known])
    spread = max(np.fmax(pool(genes.mean[None], genes.error[None]).between[0], 0), typical**2)
    shrunk = typical + (genes.mean - typical) * spread / (spread + genes.error)
    return np.maximum(np.where(known, shrunk, typical), _LEAST_DISPERSION)


def donor_sd(genes: Pooled, scales: FloatArray) -> float | None:
    """Return the typical SD between donors over `scales`, in the best measured quarter of genes."""
    known = np.flatnonzero(np.isfinite(genes.between))
    if not len(known):
        return None
    best = known[np.argsort((genes.error / scales**2)[known])[: len(known) // 4 + 1]]
    return float(np.sqrt(max(np.median((genes.between / scales**2)[best]), _LEAST_SD**2)))
