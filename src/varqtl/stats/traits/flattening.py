"""What ln(r + c) is expected to be, where r is a gamma-Poisson count times a step."""

import numpy as np

from varqtl.arrays import FloatArray

_NODE_SPACING = 1.25
_NODES = np.exp(3 - _NODE_SPACING * np.arange(16))
MAX_TAU2 = 2.0
# The logarithm wastes what a noisy donor knows, so the offset grows by so many of its variances.
_OWN_OFFSET = 4
_VALUES_AT_ONCE = 4000


def expectation(
    means: FloatArray, offset: FloatArray, steps: FloatArray, spread: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each donor's expected value, and its slope in ln mean. Genes may be a leading axis.

    One molecule adds `steps` to r, and `spread` is the relative variance of the gamma.
    ln(1 + r / c) is the integral of e^(−ct) (1 − e^(−rt)) over ln t, and the expectation of
    e^(−rt) has a closed form.
    """
    spread = spread[..., None]
    rates = -(means / steps)[..., None] * np.expm1(-(steps / offset)[..., None] * _NODES)
    transforms = np.exp(-np.log1p(spread * rates) / spread)
    weights = _NODE_SPACING * np.exp(-_NODES)
    slopes = (transforms * rates / (1 + spread * rates)) @ weights
    return np.log(offset) + (1 - transforms) @ weights, slopes


def log_ratios(
    ratios: FloatArray, molecules: FloatArray, offsets: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return ln(r + c), and an estimate of its slope in ln mean."""
    values = np.log(ratios + offsets)
    fewer = np.log(ratios * (1 - 1 / np.maximum(molecules, 1)) + offsets)
    return values, molecules * (values - fewer)


def levels(
    ratios: FloatArray, noise: FloatArray, molecules: FloatArray, offsets: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return values with the same expectation and slope in all donors, and their own slopes.

    The arrays are (genes, donors), and `offsets` (genes, 1). A value is

        (ln(r + cᵢ) − gᵢ) / gᵢ'          cᵢ = c + 4 × the donor's sampling variance

    where gᵢ is that logarithm's expectation at the gene's average, and gᵢ' its slope in ln mean.
    """
    information = (1 / noise).sum(axis=1, keepdims=True)
    poisson = np.minimum(information / molecules.sum(axis=1, keepdims=True), 1 - 1e-6)
    excess = ((ratios - 1) ** 2 / noise).sum(axis=1, keepdims=True) - noise.shape[1] + 1
    spread = (1 - poisson) * noise + np.clip(excess / information, 0, MAX_TAU2)
    offsets, steps = offsets + _OWN_OFFSET * noise, poisson * noise
    found, step = np.empty((2, *noise.shape)), _VALUES_AT_ONCE // noise.shape[1] + 1
    for some in (slice(start, start + step) for start in range(0, len(noise), step)):
        found[:, some] = expectation(np.ones(1), offsets[some], steps[some], spread[some])
    values, slopes = log_ratios(ratios, molecules, offsets)
    return (values - found[0]) / found[1], slopes / found[1]
