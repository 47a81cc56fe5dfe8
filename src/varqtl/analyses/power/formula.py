"""The power of a QTL test by formula: the paper's, and one that follows the test of `map`."""

import numpy as np
from scipy import special

from varqtl.analyses.power.study import DEPTH_SD, Study
from varqtl.arrays import FloatArray
from varqtl.stats.regression.interval import move_scores
from varqtl.stats.traits.foreign import felt_shares
from varqtl.stats.traits.records import MIN_EXPRESSING_DONORS, MIN_MEDIAN_MOLECULES

# A standard normal distribution, as points with chances.
_POINTS, _CHANCES = special.roots_hermitenorm(5)
_CHANCES = _CHANCES / _CHANCES.sum()
_DEPTHS = np.exp(DEPTH_SD * special.ndtri(np.arange(0.5, 16) / 16) - DEPTH_SD**2 / 2)


def paper_power(b: float, donors: float, noise_ratio: float, alpha: float) -> float:
    """Return Φ(Φ⁻¹(α/2) + b √(n / (1 + δ))), from Text S1 of Sarkar et al. 2019.

    `b` is the effect per SD of genotype over the SD between donors, and δ the `noise_ratio` of
    sampling variance to the variance between donors.
    """
    return float(special.ndtr(special.ndtri(alpha / 2) + b * np.sqrt(donors / (1 + noise_ratio))))


def paper_terms(study: Study) -> tuple[float, float]:
    """Return the paper's b and δ, for a study whose donors differ."""
    m, p = np.array(study.molecules), np.array(study.dispersion)
    noise = _noise(study.trait, study.cells, m, p) / (1 if study.trait == "mean" else p**2)
    b = abs(study.effect) * np.sqrt(2 * study.maf * (1 - study.maf)) / study.donor_sd
    return float(b), float(noise / study.donor_sd**2)


def _noise(trait: str, cells: float, m: FloatArray, p: FloatArray) -> FloatArray:
    """Return the sampling variance of one donor's ln mean or dispersion, under a gamma."""
    sizes = np.exp(DEPTH_SD * _POINTS - DEPTH_SD**2 / 2)
    precisions = 1 / (1 / (m[..., None] * sizes) + p[..., None])
    if trait == "mean":
        return 1 / (cells * precisions @ _CHANCES)
    return 2 * (1 + p) / (cells * precisions**2 @ _CHANCES)


def formula_power(study: Study, molecules: FloatArray, dispersions: FloatArray) -> FloatArray:
    """Return the power in genes with these mean counts and dispersions, in place of the study's.

    Estimates are taken to be normal, and so the clipping, which helps with few cells, is left out.
    """
    shares = np.array([(1 - study.maf) ** 2, 2 * study.maf * (1 - study.maf), study.maf**2])
    dosages = np.arange(3) - 2 * study.maf
    folds, spread = np.exp(study.effect * dosages), np.expm1(study.donor_sd**2)
    m, p = molecules[:, None] * np.sqrt(1 + spread), dispersions[:, None]
    # A donor's molecules are about negative binomial, of this size.
    size = 1 / (p / study.cells + spread + 1e-9)
    weights = np.ones((len(m), 3))
    if study.trait == "mean":
        means, variances = _log_means(study, m, p, folds, float(shares @ folds))
        expressing = (1 - (1 + study.cells * m * folds / size) ** -size) @ shares
        tested = special.bdtrc(MIN_EXPRESSING_DONORS - 1, study.donors, expressing)
    else:
        means, levels = p * folds * np.sqrt(1 + spread), m * np.exp(study.mean_effect * dosages)
        variances = _noise("dispersion", study.cells, levels, means) + means**2 * spread
        weights /= _noise("dispersion", study.cells, levels, p) + p**2 * spread
        if study.mean_effect:
            means = _moved(study, means, levels, shares, weights)
        deep = special.betainc(MIN_MEDIAN_MOLECULES, size, 1 / (1 + size / (study.cells * m)))[:, 0]
        tested = special.bdtrc(study.donors // 2, study.donors, deep)
    x, e = (np.sqrt(weights) * (each - _mean(each, weights * shares)) for each in (dosages, means))
    e = e[..., None] + np.sqrt(weights * variances)[..., None] * _POINTS
    x, chances = np.repeat(x, len(_POINTS), axis=1), np.outer(shares, _CHANCES).ravel()
    return tested * _rejection(study, x, e.reshape(x.shape), chances)


def _mean(values: FloatArray, weights: FloatArray) -> FloatArray:
    return (values * weights).sum(axis=-1, keepdims=True) / weights.sum(axis=-1, keepdims=True)


def _moved(
    study: Study, means: FloatArray, levels: FloatArray, shares: FloatArray, weights: FloatArray
) -> FloatArray:
    """Take from the genotypes' dispersions the slope that the test puts down to foreign RNA."""
    weights, level = weights * shares, _mean(levels, shares)
    x, p = np.arange(3.0) - _mean(np.arange(3.0), weights), _mean(means, weights)
    r, felt = levels / level, felt_shares(level * _DEPTHS, level, p)
    loose, second = (study.contamination * each for each in felt)
    soup = (1 - np.minimum(loose, 0.9 * r.min(axis=1, keepdims=True)) / r) ** 2
    soup /= _mean(soup, weights)
    cells = second * ((1 + p) * _mean(r * r, shares) - 2 * r + r * r) / r**2
    cells *= p / np.maximum(_mean(cells, weights), p)
    curves = np.array([means, p * soup, cells + (p - _mean(cells, weights)) * soup])
    slope, *bounds = _mean(x * curves, weights) / _mean(x * x, weights)
    noise = _noise("mean", study.cells, level, p) + study.donor_sd**2
    t2 = study.donors * _mean(x * x, weights) * study.mean_effect**2 / noise
    return means + (move_scores(slope, np.array(bounds), t2) - slope) * x


def _log_means(
    study: Study, m: FloatArray, p: FloatArray, folds: FloatArray, average: float
) -> tuple[FloatArray, FloatArray]:
    """Return the mean and variance (genes, genotypes) of the trait ln(r + c)."""
    shifted = folds / average + 2 * _noise("mean", study.cells, m * average, p)
    variances = _noise("mean", study.cells, m * folds, p) + study.donor_sd**2
    return np.log(shifted), (folds / average / shifted) ** 2 * variances


def _rejection(study: Study, x: FloatArray, e: FloatArray, chances: FloatArray) -> FloatArray:
    """Return the chance of a small p-value when donors are drawn from the centred points (x, e).

    The test rejects when √n |mean(x e)| − k √D > 0, where D is mean(x²) mean(e²) and, under the
    guard, also mean(x² e²). To first order that is a mean over donors, and so about normal.
    """

    def mean(points: FloatArray) -> FloatArray:
        return (points @ chances)[..., None]

    n = study.donors
    t2 = special.stdtrit(n - 2, study.alpha / 2) ** 2
    k = np.sqrt(n * t2 / (t2 + n - 2))
    plain = mean(x**2) * e**2 + mean(e**2) * (x**2 - mean(x**2))
    squares = np.array([plain, (x * e) ** 2] if study.trait == "dispersion" else [plain])
    roots, power = np.sqrt(mean(squares)), np.zeros(len(e))
    for sign in (1, -1):
        margins = sign * np.sqrt(n) * x * e - k * (roots + squares / roots) / 2
        scores = mean(margins) / np.sqrt(mean((margins - mean(margins)) ** 2) / n)
        power += special.ndtr(scores.min(axis=0)[:, 0])
    return np.minimum(power, 1)
