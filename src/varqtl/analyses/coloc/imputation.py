"""Fill in a GWAS where it lacks a variant, or has it in only a part of its sample.

A variant's z, had the whole sample been typed, is seen twice: through a few variants that tag it
with a squared correlation q, and in its own share f of the sample. The best mix of the two has

    z = (√q (1 − f) z_tags + √f (1 − q) z_own) / ((1 − q f) √i),   i = (q + f − 2 q f) / (1 − q f)

and is worth the share i of the whole sample.
"""

from dataclasses import dataclass

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray

# A variant with this share of the sample stands as it is, and may tag others.
_WHOLE = 0.9
# Any other is used if its own share, or that together with its tags, is worth this much.
_LEAST_OWN, LEAST_WORTH = 0.25, 0.8
_MAX_TAGS = 4
# A tag has to explain this much of what is left, times the donors. Chance seldom does.
_LEAST_GAIN = 15
_BLOCK, _REACH = 256, 500  # variants


@dataclass(frozen=True)
class Scores:
    """A GWAS at all variants of a window, with NaN where it says too little."""

    z: FloatArray
    se: FloatArray
    units: FloatArray  # (variants, donors), whose products are the correlations of the z
    anchors: IntArray  # each variant's best tag; itself where it stands as it is

    @property
    def imputed(self) -> BoolArray:
        return self.anchors != np.arange(len(self.z))


def complete(
    units: FloatArray, frequencies: FloatArray, beta: FloatArray, se: FloatArray, sizes: FloatArray
) -> Scores:
    """Take the cohort's centred dosages of unit length, and a GWAS with NaN for what it lacks."""
    known, anchors = np.isfinite(beta), np.arange(len(beta))
    shares = _shares(np.where(known, sizes, np.nan)) * known
    # A few variants of a larger sample would otherwise stand out from their neighbours.
    se = se * np.sqrt(np.maximum(shares, 1))
    z, whole = beta / se, shares >= _WHOLE
    if whole.all() or not whole.any():
        return Scores(z, se, units, anchors)
    spread = np.sqrt(frequencies * (1 - frequencies))
    typical, mixed = np.median((se * spread)[whole]), units.copy()
    for start in range(0, len(z), _BLOCK):
        rows = start + np.flatnonzero(~whole[start : start + _BLOCK])
        first = max(start - _REACH, 0)
        near = first + np.flatnonzero(whole[first : start + _BLOCK + _REACH])
        if not len(rows) or not len(near):
            continue
        tags, weights, fitted = _tag(units[rows], units[near])
        q, f = np.minimum((fitted * fitted).sum(axis=1), 1), shares[rows]
        worth = np.maximum((q + f - 2 * q * f) / (1 - q * f), 1e-9)
        of_tags, of_own = np.array([1 - f, 1 - q]) / ((1 - q * f) * np.sqrt(worth))
        own = np.sqrt(f) * np.nan_to_num(z[rows])
        z[rows] = of_tags * (weights * z[near[tags]]).sum(axis=1) + of_own * own
        se[rows] = np.where(f > 0, se[rows] * np.sqrt(f), typical / spread[rows]) / np.sqrt(worth)
        mixed[rows] = of_tags[:, None] * fitted + (of_own * f)[:, None] * units[rows]
        anchors[rows] = np.where(q > f, near[tags[:, 0]], rows)
        z[rows[(worth < LEAST_WORTH) & (f < _LEAST_OWN)]] = np.nan
    return Scores(z, se, mixed, anchors)


def _shares(sizes: FloatArray) -> FloatArray:
    """Return each variant's sample over the window's usual one, or 1 where it is not given."""
    given = sizes > 0
    return np.where(given, sizes / np.quantile(sizes[given], 0.75) if given.any() else 1, 1.0)


def _tag(targets: FloatArray, pool: FloatArray) -> tuple[IntArray, FloatArray, FloatArray]:
    """Regress each target on a few of the pool, chosen one at a time.

    Return their rows and weights (targets, tags), and the fitted values (targets, donors).
    """
    tags, weights = np.zeros((len(targets), _MAX_TAGS), int), np.zeros((len(targets), _MAX_TAGS))
    fitted, left, rows = np.zeros_like(targets), np.ones(len(targets)), np.arange(len(targets))
    for k in range(1, _MAX_TAGS + 1):
        tags[rows, k - 1] = np.abs((targets[rows] - fitted[rows]) @ pool.T).argmax(axis=1)
        chosen = pool[tags[rows, :k]]
        products = chosen @ chosen.mT + np.float32(1e-4) * np.eye(k, dtype=np.float32)
        found = np.linalg.solve(products, chosen @ targets[rows, :, None])
        fit = (found.mT @ chosen)[:, 0]
        now = ((targets[rows] - fit) ** 2).sum(axis=1)
        better = left[rows] - now > np.maximum(_LEAST_GAIN / targets.shape[1] * now, 0.01)
        rows = rows[better]
        weights[rows, :k], fitted[rows], left[rows] = found[better, :, 0], fit[better], now[better]
    return tags, weights, fitted
