"""From chances of error to q-values and verdicts."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from varqtl.arrays import FloatArray

# The posterior chance that a label of sharing needs, and that `absent` needs.
LABEL_FROM, ABSENT_FROM = 0.8, 0.9
# Many sure calls would leave room for some that are more likely wrong than right. So beyond this
# error rate, a q-value is the call's own.
EVEN_ODDS = 0.5


def qvalues(errors: FloatArray) -> FloatArray:
    """Return the mean error rate of all that are at least as sure as each."""
    ranked = np.sort(errors)
    means = ranked.cumsum() / np.arange(1, len(ranked) + 1)
    return np.where(errors > EVEN_ODDS, errors, means[ranked.searchsorted(errors, "right") - 1])


def calls(qvalue: ArrayLike, absence: ArrayLike, fdr: float) -> NDArray[np.str_]:
    decided = [np.greater_equal(absence, ABSENT_FROM), np.less_equal(qvalue, fdr)]
    return np.select(decided, ["absent", "present"], "undecided")
