"""What foreign RNA can do to a gene, where it differs between the conditions in amount or in kind.

A larger share moves all genes at once, each by an amount that is known but for one factor. So the
genes together show that factor, and conditions with equal shares lose nothing by the allowance.

More ambient RNA lowers every gene's variance and dispersion, and raises the mean of other cell
types' markers. More doublets raise the dispersion. The factor is estimated by least absolute
deviations and raised by a quarter, to at most twice the share of foreign RNA. With under 20 tested
genes, the whole share is allowed for in both directions.

A gene that responds in other groups also brings that response along, by any share up to the whole.
"""

import numpy as np
from scipy import stats

from varqtl.arrays import FloatArray
from varqtl.stats.regression.interval import HARMLESS, opened
from varqtl.stats.traits.foreign import Foreign
from varqtl.stats.traits.kinds import DISPERSION, MEAN, Trait
from varqtl.stats.traits.leakage import MISLABELLED, leak_fields

FEWEST_GENES = 20
# The share is an average over the conditions, so one of them may hold twice as much.
_LARGEST_FACTOR = 2.0
# Ambient RNA is richer in some genes than the cells are.
_MARGIN = 1.25


def foreign_parts(foreign: Foreign, molecules: FloatArray, sizes: FloatArray) -> FloatArray:
    """Return (genes, 3): the share, and what it adds to a gene as ambient RNA and as doublets.

    Those are in units of the gene's mean and its square, in cells of these `sizes` that hold the
    genes' `molecules`. A droplet takes as much ambient RNA whatever the depth of its own cell.
    """
    rate = np.maximum(molecules, 1) / sizes.sum()
    share = min(foreign.share * max(foreign.depth / sizes.mean(), 1), 0.9)
    f = foreign.moments[0] / rate
    second = np.maximum(foreign.moments[1] / rate**2, f * f) - 2 * f + 1
    return np.column_stack([np.full(len(f), share), np.minimum(share * f, 1), share * second])


def leaks_by_condition(
    molecules: FloatArray, exposures: FloatArray, share: float, group: int
) -> FloatArray:
    """Return (genes, sources, 2): what other groups could add to a group's mean in each condition.

    The `molecules` are (genes, groups, 2), and the `exposures` their sums of size factors.
    """
    groups, sides = np.indices(exposures.shape).reshape(2, -1)
    by_unit = molecules.reshape(len(molecules), -1)
    ambient, *cells = leak_fields(by_unit, exposures.ravel(), sides, groups, share).values()
    return np.stack([ambient, *(MISLABELLED * each for each in cells)], axis=1)[
        ..., groups == group
    ]


def leaked_differences(leaks: FloatArray, se: FloatArray) -> FloatArray:
    """Return (sources, genes): the differences in ln mean that the whole `leaks` would make."""
    # A leak cannot have brought more than there is.
    leaks = leaks / np.maximum(leaks.mean(axis=2, keepdims=True), 1)
    logs = np.log(np.maximum(1 + leaks - leaks.mean(axis=2, keepdims=True), 1e-6))
    made = (logs[..., 1] - logs[..., 0]).T
    return made * (1 - HARMLESS / np.fmax((made / se) ** 2, HARMLESS))


def unequal_shares(
    trait: Trait, parts: FloatArray, level: FloatArray, beta: FloatArray, se: FloatArray
) -> FloatArray:
    """Return differences (curves, genes) between which and 0 unequal shares may put `beta`.

    `parts` are from `foreign_parts`, and `level` is the trait's average over both conditions.
    """
    share, ambient, doublets = parts.T
    if trait == MEAN:
        curves = np.array([ambient - share])
    else:
        # Ambient RNA is alike in all cells, so it dilutes their own differences.
        diluted = np.minimum(ambient if trait == DISPERSION else share, 0.5)
        curves = np.array([-2 * level * diluted / (1 - diluted), np.minimum(doublets, level)])
    known = np.isfinite(se)
    if known.sum() < FEWEST_GENES:
        return np.vstack([curves, -curves])
    return np.array([each * _factor((each / se)[known], (beta / se)[known]) for each in curves])


def _factor(x: FloatArray, z: FloatArray) -> float:
    """Return the slope of least absolute deviations, less what chance could make of it."""
    x, z = x[x != 0], z[x != 0]
    if not len(x):
        return 0.0
    middle = [np.quantile(s * z / x, 0.5, weights=abs(x), method="inverted_cdf") for s in (1, -1)]
    slope = (middle[0] - middle[1]) / 2
    # Genes that truly differ scatter the slope by more than their errors say.
    spread = max(stats.median_abs_deviation(z - slope * x, scale="normal"), 1)
    slope = _MARGIN * opened(slope, (slope / spread) ** 2 * (x @ x) * 2 / np.pi)
    return float(np.clip(slope, -_LARGEST_FACTOR, _LARGEST_FACTOR))
