"""What a donor's responses have in common, be they slopes or differences between levels."""

import numpy as np

from varqtl.arrays import FloatArray

# A few far values of a context would otherwise decide the slopes.
FARTHEST = 5
# An average that divides its donors' values must be this many standard errors above 0.
CLEAR = 3

Fields = dict[str, FloatArray]  # of records (genes, donors)


def standardised(values: FloatArray, sd: float | None) -> FloatArray:
    return np.clip((values - np.nanmean(values)) / (sd or 1), -FARTHEST, FARTHEST)


def inverse_rates(rates: FloatArray, noise: FloatArray) -> FloatArray:
    """Return 1 / rate, along its tangent at the shrunk rate: one near 0 by chance would explode."""
    weights = np.nan_to_num(1 / noise)
    excess = np.nansum(weights * ((rates - 1) ** 2 - noise), axis=1, keepdims=True)
    between = np.fmax(excess / weights.sum(axis=1, keepdims=True), 0)
    shrunk = 1 + (rates - 1) * between / (between + noise)
    return (2 - rates / shrunk) / shrunk


def response_noise(
    values: FloatArray, average_noise: FloatArray, rates: FloatArray, poisson_share: FloatArray
) -> FloatArray:
    """Return the sampling variances of responses (genes, donors), NaN where there is none.

    `average_noise` is that of a donor with the gene's average expression, and its `poisson_share`
    goes with 1 / the donor's own rate. But a strong response raises that rate, and weights that
    follow the value turn an eQTL into an interaction. So the part of the rate that the response
    predicts is taken out first.
    """
    known = np.isfinite(values)
    logs = np.log(np.where(known, rates, 1))

    def noise(logs: FloatArray) -> FloatArray:
        return average_noise * (1 - poisson_share + poisson_share * np.exp(-logs))

    weights = np.where(known, 1 / noise(logs), 0)
    total = weights.sum(axis=1, keepdims=True)

    def mean(terms: FloatArray) -> FloatArray:
        return (weights * terms).sum(axis=1, keepdims=True) / total

    centred = np.where(known, values, 0)
    centred -= mean(centred)
    between = np.maximum(mean(centred**2) - known.sum(axis=1, keepdims=True) / total, 0)
    predicted = centred * between * weights / (1 + between * weights)
    slope = np.nan_to_num(mean((logs - mean(logs)) * predicted) / mean(predicted**2))
    return np.where(known, noise(logs - slope * predicted), np.nan)
