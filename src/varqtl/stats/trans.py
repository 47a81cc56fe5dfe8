"""Every variant against every gene: a screen by matrix products, and the choice of loci.

With a = the whitening's transpose of e, a variant's score x'e is g'a for any gene, so one product
gives all scores. The length of x would cost a product per covariate. A second product with the
donors' weights bounds it well enough to pick the few pairs that get the scan's own test.

For each gene, 32 real variants show how far that errs, and the screen leaves five times as much.
Equal weights need no second product. Of identical variants, the first is reported. A locus is a
lead variant and all within 5 Mb of it. The threshold is 10⁻⁵, or one over the number of variants in
the cis windows if that is lower, so that chance gives a gene a few rows at most.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from varqtl.arrays import FloatArray, IntArray
from varqtl.stats.regression.least_squares import project_out
from varqtl.stats.regression.null_model import estimate_effects
from varqtl.stats.regression.prepared import PreparedTrait
from varqtl.stats.regression.pvalues import SMALLEST, nominal_pvalues
from varqtl.stats.regression.variants import Panel, centre, cis_windows, tally

# A variant is in trans beyond this distance from the TSS, and one locus reaches as far.
DISTANCE = 5_000_000
LARGEST_THRESHOLD = 1e-5
N_PROBES = 32
# A locus is also tested given the cis lead of a gene whose gene-level p-value is under this.
CIS_LEVEL = 0.01
# Genes and variants whose scores fit in a core's cache.
_TILE = (256, 1024)


def threshold_for(n_variants: int) -> float:
    """Return the p-value to keep: chance alone then gives a gene about one row at most."""
    return min(LARGEST_THRESHOLD, 1 / max(n_variants, 1))


def adjusted(centred: FloatArray, basis: FloatArray) -> FloatArray:
    """Return dosages free of the covariates, unweighted, at unit length in single precision."""
    rows = project_out(centred.astype(np.float32), basis.astype(np.float32))
    rows /= np.sqrt(np.einsum("vi,vi->v", rows, rows) + np.float32(1e-6))[:, None]
    return rows


def screen_rows(
    prepared: PreparedTrait, probes: FloatArray, threshold: float
) -> tuple[FloatArray, FloatArray]:
    """Return a gene's a and w, such that `adjusted` dosages g may pass if (g'a)² > w'g².

    `probes` are such dosages of a few real variants. They show how far w'g² is from |x|².
    """
    null, used = prepared.null, prepared.used
    weights = null.whitening.roots**2
    own = probes[:, used].astype(float)
    exact = null.regressors(own)
    ratios = (exact.lengths**2 / np.maximum(own**2 @ weights, SMALLEST))[exact.testable]
    ratio = max(ratios.mean() - 5 * ratios.std(), ratios.mean() / 2) if len(ratios) > 3 else 0.25
    r2 = 1 - special.betaincinv(null.dof / 2, 0.5, threshold)
    rows = np.zeros((2, len(used)))
    rows[0, used] = null.whitening.transposed(null.residuals / np.linalg.norm(null.residuals))
    rows[1, used] = weights * ratio * r2 * 0.999
    # Any unit of the trait then fits single precision.
    return rows[0] / np.sqrt(rows[1].max()), rows[1] / rows[1].max()


def screen(
    scores: FloatArray, weights: FloatArray, dosages: FloatArray
) -> Iterator[tuple[int, IntArray]]:
    """Yield each gene that may have a pair under the threshold, and its rows of `dosages`.

    `scores` and `weights` hold the genes' `screen_rows`.
    """
    # Equal weights need no second product, as the dosages have unit length.
    squares = None if weights.min() == 1 else dosages * dosages
    for first in range(0, len(scores), _TILE[0]):
        genes, found = slice(first, first + _TILE[0]), []
        for start in range(0, len(dosages), _TILE[1]):
            variants = slice(start, start + _TILE[1])
            products = scores[genes] @ dosages[variants].T
            products *= products
            if squares is None:
                passing = products > 1
            else:
                passing = products > weights[genes] @ squares[variants].T
            rows, columns = np.divmod(np.flatnonzero(passing), passing.shape[1])
            found.append(np.array([rows + first, columns + start]))
        rows, columns = np.hstack([np.empty((2, 0), int), *found])
        for gene in np.unique(rows):
            yield int(gene), columns[rows == gene]


def find_loci(
    prepared: PreparedTrait, panel: Panel, positions: IntArray, threshold: float
) -> Iterator[tuple[int, dict[str, float]]]:
    """Test distinct dosages of one chromosome as the scan does; yield leads under `threshold`."""
    null, dosages = prepared.null, panel.dosages
    centred = centre(dosages, prepared.used)
    frequencies, carriers = tally(dosages, prepared.used, panel.called)
    regressors = null.regressors(centred)
    effects = estimate_effects(null, regressors)
    pvalues = nominal_pvalues(effects.r2, null.dof)
    for row in leads(np.where(pvalues <= threshold, effects.r2, 0), positions):
        plain = regressors.units[[row]] @ null.residuals / np.linalg.norm(null.residuals)
        r2 = np.minimum(null.tail_correlations(centred[[row]], plain), effects.r2[row])
        factors = prepared.factors(dosages[row], effects.beta[row], effects.plain_se[row])
        statistics = {"af": frequencies[row], "ma_samples": carriers[row], "n": len(null.residuals)}
        statistics |= effects.resized(*factors).row(row)
        yield row, statistics | {"p_robust": nominal_pvalues(r2, null.dof)[0]}


def leads(strengths: FloatArray, positions: IntArray) -> Iterator[int]:
    """Yield the strongest variant of each locus, among those of positive strength."""
    left = strengths.copy()
    while left.any():
        yield (lead := int(np.argmax(left >= left.max() * (1 - 1e-9))))
        left[np.abs(positions - positions[lead]) <= DISTANCE] = 0


def count_near(positions: IntArray, tss: IntArray, spans: IntArray) -> int:
    """Count the pairs of one chromosome's variants and genes that are not in trans."""
    starts, stops = cis_windows(np.sort(positions), tss, DISTANCE, spans)
    return int((stops - starts).sum())


def locus_qvalues(pvalues: FloatArray, n_pairs: int) -> FloatArray:
    """Return Benjamini-Hochberg q-values in which all pairs count as tests, and a locus as one hit.

    Chance gives at most p × `n_pairs` loci under p, whatever the LD.
    """
    order = np.argsort(-pvalues)
    result = np.empty(len(pvalues))
    result[order] = np.minimum.accumulate(pvalues[order] * n_pairs / np.arange(len(order), 0, -1))
    return np.minimum(result, 1)
