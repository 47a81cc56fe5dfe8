"""The patterns that a signal's effects may have, and its likelihood under each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from varqtl.analyses.joint.stats import kernels
from varqtl.analyses.joint.stats.signals import Signal
from varqtl.arrays import BoolArray, FloatArray

# A scattered effect is in each group by itself, at one of these rates.
RATES = np.array([0.25, 0.5, 0.75, 0.9])
# A shape is an SD of the effects, in units, and their correlation. Shapes whose own parts have
# the same variance share most of their cost, so they are neighbours.
_GRID = [(2.0**size, 1 - 4.0**-tie) for size in range(6) for tie in range(3)]
SIZES, CORRELATIONS = np.array(sorted(_GRID, key=lambda each: each[0] ** 2 * (1 - each[1]))).T
_OWN, _COMMON = SIZES**2 * (1 - CORRELATIONS), SIZES**2 * CORRELATIONS
_MASKS_DRAWN = 96
_NEGLIGIBLE = 1e-5


@dataclass(frozen=True)
class Patterns:
    """The classes of masks, which are the branches and then the rates, and the smallest size."""

    branches: BoolArray  # (branches, groups): single groups, lineages, and all
    unit: float
    # The noise's mean correlation, and the genes that it is of.
    usual: FloatArray
    n_genes: int


class Likelihood:
    """A signal under every branch, and under a sample of the other masks."""

    def __init__(self, signal: Signal, patterns: Patterns) -> None:
        self.signal, reach = signal, patterns.unit / signal.errors
        usual = np.nan_to_num(patterns.usual[signal.tested][:, signal.tested])
        precision = np.linalg.inv(signal.noise.toward(usual, patterns.n_genes))
        self._information = precision * reach * reach[:, None]
        self._sides = np.column_stack([np.ones(len(reach)), reach[:, None] * precision @ signal.z])
        branches = patterns.branches[:, signal.tested]
        drawn, stand_for = self._draw(signal.z[:, 0] / reach)
        # Each mask is held once. A branch is always among them, and so stands only for itself.
        listed = np.concatenate([branches, drawn])
        keys = np.ascontiguousarray(listed).view(f"V{len(reach)}")[:, 0]
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        self.masks = np.ascontiguousarray(listed[firsts])
        counts = np.append(np.ones(len(branches)), stand_for)[firsts]
        on, k, rates = self.masks.sum(axis=1), len(reach), RATES[:, None]
        scattered = counts * (on > 0) * rates**on * (1 - rates) ** (k - on) / (1 - (1 - rates) ** k)
        # A sample that held more than the whole prior would make evidence out of nothing.
        room, sampled = 1 - scattered @ (counts == 1), scattered @ (counts > 1)
        scattered[:, counts > 1] *= np.clip(room / (sampled + 1e-300), 0, 1)[:, None]
        # The prior of each mask within each class.
        self.classes = np.concatenate([np.eye(len(firsts))[places[: len(branches)]], scattered])

    def _draw(self, estimates: FloatArray) -> tuple[BoolArray, FloatArray]:
        z, k = self.signal.z[:, 0], len(estimates)
        chances, masks, stand_for = (
            np.empty(k),
            np.empty((_MASKS_DRAWN, k), bool),
            np.empty(_MASKS_DRAWN),
        )
        start, largest = estimates * (np.abs(z) > 2), estimates[np.abs(z).argmax()] or 1.0
        kernels.propose(self._information, self._sides[:, 1].copy(), start, largest, chances)
        n = kernels.draw_masks(chances, masks, stand_for)
        return masks[:n], stand_for[:n]

    def _arguments(
        self, sides: FloatArray, masks: BoolArray
    ) -> tuple[Any, Any, Any, Any, Any, Any]:
        k, width = sides.shape
        room = np.empty(k + 1, int), np.empty((k, k)), np.empty((k, width)), np.empty((2, width))
        return self._information, sides, masks, _OWN, _COMMON, room

    def log_bfs(self, masks: BoolArray, n_variants: int | None = None) -> FloatArray:
        """Return ln BF (masks, shapes, variants), of all the signal's variants or the first few."""
        sides = np.ascontiguousarray(self._sides[:, : n_variants and n_variants + 1])
        logs = np.empty((len(masks), len(SIZES), sides.shape[1] - 1))
        kernels.log_bayes_factors(*self._arguments(sides, masks), logs)
        return logs

    @cached_property
    def factors(self) -> tuple[FloatArray, float]:
        """The weighted Bayes factors (masks, shapes, variants) over the largest, and its ln."""
        logs = self.log_bfs(self.masks)
        logs += self.signal.log_weights
        # An effect only in groups that lack the gene is no effect.
        logs[~self.masks.any(axis=1)] = -np.log(logs.shape[2])
        top = float(logs.max())
        logs -= top
        return np.exp(np.maximum(logs, -600, out=logs), out=logs), top

    def table(self) -> tuple[FloatArray, float]:
        """Return the Bayes factors (classes, shapes) over a common factor, and its ln."""
        factors, top = self.factors
        return self.classes @ factors.sum(axis=2), top

    def moments(self, weights: FloatArray) -> FloatArray:
        """Return each group's mean, mean square and chance of being positive, if it is on."""
        moments = np.zeros((4, len(self._sides)))
        kept = np.where(weights > _NEGLIGIBLE, weights, 0)
        kernels.add_moments(*self._arguments(self._sides, self.masks), kept, moments)
        unseen = np.repeat([[0.0], [0.0], [0.5]], len(self._sides), axis=1)
        return np.divide(moments[1:], moments[0], out=unseen, where=moments[0] > 0)
