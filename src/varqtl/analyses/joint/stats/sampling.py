"""Stand in for a long sum by a few of its terms."""

import numpy as np

from varqtl.arrays import FloatArray, IntArray


def representatives(sizes: FloatArray, draws: int) -> tuple[IntArray, FloatArray]:
    """Take a systematic sample in proportion to `sizes`, and say how many terms each stands for.

    A term that holds over 1 / `draws` of the total is certain to be taken, and stands for itself.
    """
    shares = sizes / sizes.sum(dtype=float)
    taken = np.unique(shares.cumsum().searchsorted((np.arange(draws) + 0.5) / draws))
    return taken, np.maximum(1 / (draws * shares[taken]), 1)


def log_sum(logs: FloatArray) -> float:
    top = logs.max()
    return float(top + np.log(np.exp(logs - top).sum()))
