"""Learn from all genes how many have an effect, of what size, and in which groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from varqtl import interrupts
from varqtl.analyses.joint.stats.noise import usual_correlation
from varqtl.analyses.joint.stats.patterns import CORRELATIONS, RATES, SIZES, Likelihood, Patterns
from varqtl.analyses.joint.stats.sampling import representatives
from varqtl.analyses.joint.stats.signals import Signal
from varqtl.analyses.joint.stats.trees import lineages
from varqtl.arrays import BoolArray, FloatArray, IntArray

# With fewer genes that clearly have an effect, the patterns keep their cautious weights.
FEWEST_TO_LEARN, _CLEAR = 20, 100
_FEWEST_KEPT, _MOST_KEPT = 100, 2000
# The smallest size, in standard errors of a gene's best group. Smaller effects count as none: they
# could not be told from scores that are a little too wide.
_UNIT = 2.0
# The genes that are counted beside the real ones: with no effect, with one, and with cautious ones.
_WITHOUT, _WITH, _CAUTIOUS = 10.0, 0.5, 10.0
_ROUNDS, _SETTLED = 500, 1e-4


@dataclass(frozen=True)
class Prior:
    patterns: Patterns
    share: float  # of the genes that have an effect
    classes: FloatArray  # the weights of the branches, and then of the rates
    shapes: FloatArray
    learned: bool


def teaching_genes(log_bfs: FloatArray) -> tuple[IntArray, FloatArray]:
    """Choose so many genes by their screen's ln BF, and say how many each stands for."""
    sizes = 0.15 + special.expit(log_bfs - 1)
    if len(sizes) <= _FEWEST_KEPT:
        return np.arange(len(sizes)), np.ones(len(sizes))
    return representatives(sizes, int(np.clip(1.2 * sizes.sum(), _FEWEST_KEPT, _MOST_KEPT)))


def learn_prior(signals: Sequence[Signal], counts: FloatArray) -> Prior:
    """Fit the weights by EM to genes' first signals, each of which stands for `counts` genes."""
    best_errors = np.array([signal.errors.min() for signal in signals])
    unit = _UNIT * np.quantile(best_errors, 0.5, weights=counts, method="inverted_cdf")
    usual = usual_correlation([each.noise for each in signals], [each.tested for each in signals])
    patterns = Patterns(lineages(signals, usual), float(unit), usual, len(signals))
    cautious = classes, shapes = _cautious_classes(patterns.branches), _cautious_shapes()
    tables, tops = np.empty((len(signals), len(classes), len(shapes))), np.empty(len(signals))
    for index, signal in enumerate(signals):
        interrupts.check()
        tables[index], tops[index] = Likelihood(signal, patterns).table()
    share, nulls = 0.1, np.exp(-np.clip(tops, -500, 500))
    learned = np.count_nonzero(tables @ shapes @ classes > _CLEAR * nulls) >= FEWEST_TO_LEARN
    for _ in range(_ROUNDS):
        interrupts.check()
        by_class = (tables.reshape(-1, len(shapes)) @ shapes).reshape(len(signals), -1)
        factors, before = by_class @ classes, np.append(classes, share)
        weights = counts * share / (share * factors + (1 - share) * nulls)
        share = (weights @ factors + _WITH) / (counts.sum() + _WITH + _WITHOUT)
        if learned:
            joint = np.tensordot(weights, tables, 1) * classes[:, None] * shapes
            classes, shapes = (
                (joint.sum(axis=axis) + _CAUTIOUS * start) / (joint.sum() + _CAUTIOUS)
                for axis, start in zip((1, 0), cautious, strict=True)
            )
        if np.abs(np.append(classes, share) / before - 1).max() < _SETTLED:
            break
    # EM overrates the share where few true effects are near 0, and the bound always underrates it.
    share = min(share, (share + _share_needed(factors / nulls, counts)) / 2)
    return Prior(patterns, float(share), classes, shapes, bool(learned))


def _share_needed(factors: FloatArray, counts: FloatArray) -> float:
    """Return the share of genes without which the Bayes factors average 1, as under no effect."""
    order = np.argsort(factors)
    beyond = np.cumsum((counts * (factors - 1))[order]) > 0
    return float((counts[order][beyond].sum() + _WITH) / (counts.sum() + _WITH + _WITHOUT))


def _cautious_classes(branches: BoolArray) -> FloatArray:
    """Weights under which one group's effect says little of another's."""
    sizes = branches.sum(axis=1)
    kinds = np.append((sizes > 1).astype(int) + branches.all(axis=1), np.full(len(RATES), 3))
    weights = np.array([0.35, 0.1, 0.15, 0.4])[kinds] / np.bincount(kinds)[kinds]
    return weights / weights.sum()


def _cautious_shapes() -> FloatArray:
    weights = np.minimum(1, 4 / SIZES) * np.where(CORRELATIONS > 0, 1, 0.5)
    return weights / weights.sum()
