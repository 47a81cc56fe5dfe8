"""The fit with confounders: Newton's method on β, with each donor's parameters profiled out.

A batch of genes climbs together, a pass at a time, and each gene leaves when it has arrived.
"""

import numpy as np

from varqtl import interrupts
from varqtl.arrays import FloatArray, IntArray
from varqtl.stats.model.border import add_shared_errors, eliminate_donors, fill_factors, follow
from varqtl.stats.model.counts import Counts
from varqtl.stats.model.design import Design
from varqtl.stats.model.donor import allocate_scratch
from varqtl.stats.model.layout import PINNED, Level
from varqtl.stats.model.newton import ROUNDING, SAME_MAXIMUM, TOLERANCE
from varqtl.stats.model.separate import ZEROS_FOR_NODES, blank_fits, fit_donors

RIDGE = 0.1
_BETA_TOLERANCE = 1e-6
_ROUGH_TOLERANCE = 3e-3  # after such a step, little is left but the error of the nodes
_LOOSEST_TOLERANCE = 0.01
_LONGEST_STEP = 2.0
_MAX_PASSES = 200
# With so few cells that hold a molecule, β and the donors' spread can explain the same counts,
# and there may be several maxima. The search is then repeated from these multiples of its result.
_FEW_CELLS = 64
_RESTARTS = (3.0, -3.0)


def fit_jointly(design: Design, counts: Counts, inflated: bool) -> tuple[np.ndarray, FloatArray]:
    """Return FIT records for an average cell, and β (genes, columns), NaN where not informed."""
    table, shape = design.layout.table, (len(counts.active), len(design.units))
    start = table.rake(counts, RIDGE) if table else np.zeros(shape)
    first = _Search(design, counts, inflated, start)
    fits, beta, best = first.run(), first.beta, first.value
    few = np.flatnonzero((first.n_positive > 0) & (first.n_positive <= _FEW_CELLS))
    if len(few):
        genes, starts = np.tile(few, len(_RESTARTS)), np.vstack([k * beta[few] for k in _RESTARTS])
        again = _Search(design, counts.select(genes), inflated, starts)
        others = again.run()
        for row, gene in enumerate(genes):
            if again.converged[row] and again.value[row] > best[gene] + SAME_MAXIMUM:
                fits[gene], beta[gene], best[gene] = others[row], again.beta[row], again.value[row]
    return fits, np.where(first.informed, beta, np.nan)


class _Search:
    """One search for each gene of a batch. Every array has a row for each gene."""

    def __init__(self, design: Design, counts: Counts, inflated: bool, start: FloatArray) -> None:
        self.design, self.layout = design, design.layout
        self.counts, self.inflated = counts, inflated
        n_genes, n_donors = counts.active.shape
        self.n_positive = (np.diff(counts.bounds) * counts.active).sum(axis=1)
        # A column is informed if it varies within an active donor.
        self.informed = (self.layout.varies @ counts.active.T).T
        self.penalty = np.where(self.informed, RIDGE, PINNED)
        self.beta = np.where(self.informed, start, 0.0).copy("C")  # that of the donors' last fits
        self.origin, self.step = self.beta.copy(), np.zeros_like(self.beta)  # from the best so far
        self.length = np.zeros(n_genes)  # the share of the step to try next
        self.gain = np.zeros(n_genes)  # what the step promises
        self.tolerance = np.full(n_genes, _LOOSEST_TOLERANCE)  # that of the donors' fits
        self.value, self.converged = np.full(n_genes, -np.inf), np.zeros(n_genes, np.bool_)
        self.softened = np.zeros(n_genes, np.bool_)
        self.fits = blank_fits(counts)
        self.origins = np.full((n_genes, n_donors, 3), np.nan)
        self.responses = np.zeros((n_genes, len(self.layout.slots.column), 3))
        self.matrices = np.full((n_genes, self.layout.pattern.size), np.nan)
        self.room = allocate_scratch(design.offsets)

    def run(self) -> np.ndarray:
        """Climb on nodes where that pays, and then on every cell. Return the donors' fits."""
        design, active = self.design, self.counts.active
        n_zero = active @ np.diff(design.offsets) - self.n_positive
        n_strata = active @ np.diff(design.coarse.strata.first)
        sparse = n_zero > np.maximum(self.n_positive, ZEROS_FOR_NODES * n_strata)
        numeric = design.exact is not design.coarse
        if numeric:
            # The nodes leave such effects out, so every search would start from the same ones.
            sparse &= self.n_positive > _FEW_CELLS
        self._climb(np.flatnonzero(sparse), design.coarse, rough=True)
        if numeric:
            self.tolerance[:] = _LOOSEST_TOLERANCE
        self._climb(np.flatnonzero(self.n_positive), design.exact, rough=False)
        return self._report()

    def _climb(self, genes: IntArray, level: Level, rough: bool) -> None:
        """Maximise the penalised log likelihood."""
        floor = np.full(len(self.beta), -np.inf)
        factors = np.empty((len(self.beta), level.strata.first[-1]))
        sums = np.zeros((*factors.shape, 4))
        for _ in range(_MAX_PASSES):
            if not len(genes):
                break
            interrupts.check()
            value, doubt = self._try(genes, level, rough, factors, sums)
            risen = value + doubt >= floor[genes]
            fallen, genes = genes[~risen], genes[risen]
            self.length[fallen] *= 0.4
            self.value[genes], floor[genes] = value[risen], (value - doubt)[risen]
            gain, tolerance = self._plan(genes, level, sums), self.tolerance[genes]
            if rough:
                arrived = gain <= _ROUGH_TOLERANCE
            else:
                # A softened step may only be creeping away from a saddle.
                enough = np.where(self.softened[genes], 0.0, TOLERANCE * self.beta.shape[1])
                arrived = (gain <= np.maximum(enough, _BETA_TOLERANCE)) & (tolerance == TOLERANCE)
                self.converged[genes] = arrived
            # Donors need not be fitted more closely than β is. After a gain this small, the next
            # pass is likely to be the last.
            wanted = np.where(gain < 1e-2, 0.0, 0.01 * gain / self.counts.active[genes].sum(axis=1))
            self.tolerance[genes] = np.maximum(np.fmin(wanted, tolerance), TOLERANCE)
            genes = np.concatenate([genes[~arrived & ~np.isnan(gain)], fallen])

    def _try(
        self, genes: IntArray, level: Level, rough: bool, factors: FloatArray, sums: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Take the planned step, and refit the donors there.

        Return the value that they expect at their optima, and how far it may be off.
        """
        changes = self.length[genes, None] * self.step[genes]
        self.beta[genes] = beta = self.origin[genes] + changes
        follow(genes, self.layout.slots, self.origins, self.responses, changes, self.fits)
        fill_factors(genes, level.rows, self.beta, factors)
        settings = self.tolerance, self.inflated, True, rough
        fit_donors(
            genes, level.strata, self.counts, factors, *settings, *self.room, self.fits, sums
        )
        active = self.counts.active[genes]
        promised = np.minimum(self.fits["gain"][genes], self.tolerance[genes, None])
        value = np.where(active, self.fits["loglik"][genes] + promised, 0.0).sum(axis=1)
        doubt = np.where(active, promised + ROUNDING * self.counts.molecules[genes], 0.0)
        return value - 0.5 * RIDGE * (beta * beta).sum(axis=1), doubt.sum(axis=1)

    def _plan(self, genes: IntArray, level: Level, sums: FloatArray) -> FloatArray:
        """Find the Newton step of β; return the gain that it promises, or NaN if there is none."""
        pattern, beta = self.layout.pattern, self.beta[genes]
        n = beta.shape[1]
        scores = np.empty((len(genes), len(pattern.place)))
        scores[:, :n], scores[:, n:] = -RIDGE * beta, -(self.layout.aliased @ beta.T).T
        failed = self._factorise(genes, level, sums, scores)
        creeping = self.softened[genes]
        self.softened[genes] = False
        if len(failed):
            self._soften(failed, level, sums)
            self.matrices[self._factorise(failed, level, sums, scores[: len(failed)] * 0)] = np.nan
        steps = scores.copy()
        pattern.solve(self.matrices, genes, steps)
        gain = 0.5 * (scores * steps)[:, :n].sum(axis=1)
        steps, moved = (
            np.where(np.isnan(gain)[:, None], 0.0, steps[:, :n]),
            beta - self.origin[genes],
        )
        # Softened steps leave a saddle slowly, so each builds on the last (conjugate gradients).
        creeping &= self.softened[genes] & ((moved * steps).sum(axis=1) > 0.0)
        ratios = gain[creeping] / np.maximum(self.gain[genes], gain)[creeping]
        steps[creeping] += ratios[:, None] * moved[creeping]
        self.origin[genes], self.step[genes], self.gain[genes] = beta, steps, gain
        self.length[genes] = _LONGEST_STEP / np.maximum(np.abs(steps).max(axis=1), _LONGEST_STEP)
        return gain

    def _factorise(
        self, genes: IntArray, level: Level, sums: FloatArray, scores: FloatArray
    ) -> IntArray:
        """Add to `scores`, and factorise the information; return the genes where that fails."""
        layout = self.layout
        self.matrices[genes] = layout.constraints
        self.matrices[genes[:, None], layout.diagonal] = self.penalty[genes]
        eliminate_donors(
            genes,
            self.counts.active,
            self.fits,
            sums,
            level.strata.first,
            level.rows,
            layout.slots,
            layout.pattern.place,
            np.zeros((len(layout.diagonal), 3)),
            self.origins,
            self.responses,
            scores,
            self.matrices,
        )
        return genes[~layout.pattern.factorise(self.matrices, genes)]

    def _soften(self, genes: IntArray, level: Level, sums: FloatArray) -> None:
        """Make the information definite: hold the donors' c and b, and drop negative curvature."""
        self.softened[genes] = True
        sums[genes, :, 1] = curvature = np.maximum(sums[genes, :, 1], 1e-9)
        self.fits["aa"][genes] = 1.0 / np.add.reduceat(curvature, level.strata.first[:-1], axis=1)
        for name in ("ac", "ab", "cc", "cb", "bb"):
            self.fits[name][genes] = 0.0

    def _report(self) -> np.ndarray:
        """Move the donors' fits to an average cell, and add the error of β to theirs."""
        fits, pattern, centre = self.fits, self.layout.pattern, self.design.columns.centre
        to_centre = np.zeros((len(fits), len(pattern.place)))
        to_centre[:, : len(centre)] = centre
        genes = np.arange(len(fits))
        pattern.solve(self.matrices, genes, to_centre)
        pattern.invert(self.matrices, genes)
        add_shared_errors(
            self.layout.slots, pattern.place, self.matrices, to_centre, self.responses, fits
        )
        fits["mean_error"] += (to_centre[:, : len(centre)] * centre).sum(axis=1, keepdims=True)
        fits["mu"] *= np.exp((self.beta * centre).sum(axis=1, keepdims=True))
        fits["gain"][~self.converged] = np.inf
        return fits
