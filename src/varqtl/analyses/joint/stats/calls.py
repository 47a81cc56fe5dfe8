"""From chances of error to q-values and verdicts."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from varqtl.arrays import FloatArray

# The posterior chance that a label of sharing needs, and that `absent` needs.
LABEL_FROM, ABSENT_FROM = 0.8, 0.9
# Many sure calls would leave room for some that are a coin's toss. So no q-value is under this
# share of the call's own error rate.
OWN_SHARE = 0.1


def qvalues(errors: FloatArray) -> FloatArray:
    """Return the mean error rate of all that are at least as sure as each."""
    ranked = np.sort(errors)
    means = ranked.cumsum() / np.arange(1, len(ranked) + 1)
    return np.maximum(means[ranked.searchsorted(errors, side="right") - 1], OWN_SHARE * errors)


def calls(qvalue: ArrayLike, absence: ArrayLike, fdr: float) -> NDArray[np.str_]:
    decided = [np.greater_equal(absence, ABSENT_FROM), np.less_equal(qvalue, fdr)]
    return np.select(decided, ["absent", "present"], "undecided")
