"""Scale each unit so that most genes do not differ, whatever share of the library the others take.

Induced genes raise a cell's total, and so lower every other gene's part of it.

1. Each unit is brought into line with the others of its condition, by Tukey's biweight over genes.
2. The conditions are set apart so that the biweight of the genes' differences is 0.

Nothing is scaled in these cases:

- Under 500 genes, unless they hold most of the cells' totals: Most genes of a chosen panel may
  truly change.
- Under 100 genes with 20 molecules in each condition: They cannot show the ratio.
- Size factors that are not totals, and do not follow the sums of the counts: They are your own
  scaling, as by spike-ins.
"""

import numpy as np

from varqtl.analyses.compare.stats import mean_sizes
from varqtl.arrays import BoolArray, FloatArray
from varqtl.stats.regression.contrasts import Contrast
from varqtl.stats.traits.conditions import scaled_means
from varqtl.stats.traits.records import Records

FEWEST_GENES = 100
_MOST_GENES = 3000  # The deepest ones. More would cost time, and add next to nothing.
_FEWEST_MOLECULES = 20  # in each condition
# Genes count for nothing from so many robust standard deviations on.
_REACH = 3.0
_MAD_TO_SD = 1.4826


def unit_scales(contrast: Contrast, counts: Records) -> FloatArray | None:
    """Return a factor for each unit's size factors, or None if too few genes can show it.

    Units are first brought into line with those of their own condition, which no true difference
    disturbs. The conditions are then set apart by the commonest difference between them, which is
    far better measured than any unit's ratios, and so tells changed genes from the others.
    """
    sides = contrast.treated, ~contrast.treated
    depth = np.min([counts["molecules"][:, side].sum(axis=1) for side in sides], axis=0)
    deepest = np.argsort(-depth, kind="stable")[:_MOST_GENES]
    counts = counts[deepest[depth[deepest] >= _FEWEST_MOLECULES]]
    if len(counts) < FEWEST_GENES:
        return None
    logs = np.zeros(counts.shape[1])
    for _ in range(2):  # The ln means of few molecules are linear only near their expectation.
        means = scaled_means(counts, contrast.treated, np.exp(logs))
        for side in sides:
            logs[side] += _within_condition(means, side)
    sizes = mean_sizes(contrast, scaled_means(counts, contrast.treated, np.exp(logs)))
    known = np.isfinite(sizes.se)
    if known.sum() < FEWEST_GENES:
        return None
    logs += contrast.treated * _centre(sizes.beta[known, None], sizes.se[known, None])
    return np.exp(logs - logs.mean())


def _within_condition(means: Records, side: BoolArray) -> FloatArray:
    """Return how far each unit's genes lie above their averages in its condition."""
    values, noise = (means[name][:, side].astype(float) for name in ("size", "size_noise"))
    residuals = values - np.average(values, axis=1, weights=1 / (noise + 0.05), keepdims=True)
    between = np.maximum(np.average(residuals**2 - noise, axis=1, weights=1 / (noise + 0.05)), 0)
    # Few molecules make skewed values, whose commonest is not their mean. So nothing is rejected
    # here but the wild, and a gene's spread is never taken for less than the typical one.
    errors = np.sqrt(noise + np.maximum(between, np.median(between))[:, None])
    return _centre(residuals, errors, 3 * _REACH)


def _centre(values: FloatArray, errors: FloatArray, reach: float = _REACH) -> FloatArray:
    """Return Tukey's biweight location of each column of `values`, given their `errors`."""
    centre = np.median(values, axis=0)
    for _ in range(15):
        z = (values - centre) / errors
        spread = np.maximum(_MAD_TO_SD * np.median(np.abs(z), axis=0), 1)
        weights = (np.maximum(1 - (z / (reach * spread)) ** 2, 0) / errors) ** 2
        centre = np.average(values, axis=0, weights=weights)
    return centre
