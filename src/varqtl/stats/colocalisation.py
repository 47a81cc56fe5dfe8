"""Whether two signals have one causal variant (Giambartolomei et al. 2014; Wallace 2021)."""

import numpy as np

from varqtl.arrays import FloatArray

# The prior chances that a variant is causal for one signal alone, and for both.
PRIOR_ONE, PRIOR_BOTH = 1e-4, 5e-6
# The prior SD of a GWAS effect: on the log odds, and in SDs of a quantitative trait.
BINARY_SD, QUANTITATIVE_SD = 0.2, 0.15
_PLAUSIBLE_SIZES = (1e3, 1e7)
# A summary counts a hypothesis whose probability is above this.
LIKELY = 0.8


def hypotheses(first: FloatArray, second: FloatArray, prior_both: float = PRIOR_BOTH) -> FloatArray:
    """Return the probabilities of H0 to H4, from two signals' ln BF at the same variants.

    They are: no causal variant; one for the first signal only; for the second only; one for each;
    one for both.
    """
    one, other, both = (np.logaddexp.reduce(logs) for logs in (first, second, first + second))
    with np.errstate(divide="ignore"):
        apart = one + other + np.log(-np.expm1(min(both - one - other, 0.0)))
    priors = np.log([1, PRIOR_ONE, PRIOR_ONE, PRIOR_ONE**2, prior_both])
    return probabilities(priors + np.array([0, one, other, apart, both]))


def probabilities(log_bfs: FloatArray) -> FloatArray:
    """Return each alternative's probability, given that one holds."""
    return np.exp(log_bfs - np.logaddexp.reduce(log_bfs))


def approximate_log_bfs(beta: FloatArray, se: FloatArray, prior_sd: float) -> FloatArray:
    """Return Wakefield's ln BF of each variant, for an effect with a normal prior."""
    ratio = (prior_sd / se) ** 2
    return (ratio / (1 + ratio) * (beta / se) ** 2 - np.log1p(ratio)) / 2


def trait_sd(se: FloatArray, frequencies: FloatArray, sizes: FloatArray) -> float:
    """Return the SD of a quantitative trait in its own units, as se² ≈ SD² / (2 f (1 − f) N).

    Where no N is given, the SD is 1 if that implies a plausible N, and else the nearest that does.
    """
    per_person = 2 * frequencies * (1 - frequencies) * se**2
    if (known := sizes > 0).any():
        return float(np.sqrt(np.median((per_person * sizes)[known])))
    typical = np.median(per_person)
    return float(np.sqrt(typical * np.clip(1 / typical, *_PLAUSIBLE_SIZES)))
