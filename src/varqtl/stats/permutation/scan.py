"""Genes' scans: nominal statistics across each window, gene-level p-values and further signals.

Further signals are found by a forward and a backward pass. For each hit, the forward pass adds the
lead variant to the covariates and scans again, while the gene-level p-value passes both the
Benjamini-Hochberg cut-off of its group and trait, and 0.01. It stops at 10 signals. The backward
pass then scans for each signal given all the others, and keeps the best variant if it still passes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.permutation.run_kernel import scan_run
from varqtl.stats.permutation.runs import RESIDUALS, ROOTS, Job, Run, SharedWork, lay_out
from varqtl.stats.permutation.scores import Scores
from varqtl.stats.regression.effects import Effects
from varqtl.stats.regression.null_model import NullModel, estimate_effects
from varqtl.stats.regression.prepared import PreparedTrait
from varqtl.stats.regression.pvalues import (
    best_pvalues,
    nominal_pvalues,
    summed_pvalues,
)
from varqtl.stats.regression.tails import Tests, tail_correlations
from varqtl.stats.regression.variants import Panel, centre

# A run ends once its permutations, variants and whitened dosages take about this many numbers.
_NUMBERS_AT_ONCE = 1_000_000
_ARTEFACTS = np.array([None, "foreign_rna", "leakage"])


class Scans(NamedTuple):
    """The answers to some jobs. Their variants follow each other, each job's in genome order."""

    jobs: IntArray  # by variant
    rows: IntArray
    statistics: dict[str, Any]
    leads: IntArray  # for each job that has a variant, an index into those three
    genes: dict[str, Any]  # likewise, the columns that are not a variant's
    collinear: list[tuple[int, int]]  # jobs, and rows that the covariates explain in their donors


class Lead(NamedTuple):
    """The best variant of a window, with its statistics and the gene-level p-values."""

    row: int
    statistics: dict[str, Any]

    @property
    def p_beta(self) -> float:
        return float(self.statistics["p_beta"])


@dataclass(frozen=True)
class WindowTest:
    """How a window's scores become a gene-level p-value: one statistic, against permutations."""

    permutations: int
    name: str = "summed"  # the evidence of all variants, or only the "best"

    def scan(self, trait: PreparedTrait | str, window: Panel, seed: int) -> Lead | str:
        """Test each variant of a window, or return the status that says why none can be tested."""
        for scans in self.scan_all([job := Job(trait, window, seed)]):
            for lead in scans.leads:
                own = {name: values[lead] for name, values in scans.statistics.items()}
                own |= {name: scans.genes[name][0] for name in ("p_perm", "p_beta")}
                return Lead(int(scans.rows[lead]), own)
        return job.excuse

    def scan_all(self, jobs: Sequence[Job], shared: SharedWork | None = None) -> Iterator[Scans]:
        """Yield the answers to jobs whose windows are of one panel, a run at a time."""
        run: list[tuple[int, PreparedTrait, Panel, int]] = []
        size = 0
        for index, (trait, window, seed) in enumerate(jobs):
            if len(window.rows) and not isinstance(trait, str):
                run.append((index, trait, window, seed))
                per_variant = len(trait.used) if trait.null.mixes else 10
                size += per_variant * len(window.held) + self.permutations
            if run and (size >= _NUMBERS_AT_ONCE or index == len(jobs) - 1):
                indices, traits, windows, seeds = zip(*run, strict=True)
                arrays = lay_out(traits, windows, seeds, self.name == "summed", shared)
                rows = np.concatenate([each.rows for each in windows])
                yield self._scan(arrays, traits, rows, np.array(indices))
                run, size = [], 0

    def _scan(
        self, run: Run, traits: Sequence[PreparedTrait], rows: IntArray, jobs: IntArray
    ) -> Scans:
        """Take the `rows` of all the windows, and the number of each test's job."""
        (scores, permuted), tests = scan_run(run, self.permutations), run.tests
        owners = np.arange(len(tests)).repeat(tests["n_variants"])
        effects = _effects(run, scores, owners)
        testable = scores.lengths[run.patterns] < np.inf
        patterns, lost = run.patterns[testable], owners[run.patterns[~testable]]
        counts = np.bincount(owners[patterns], minlength=len(tests))
        (tested,), outcomes = counts.nonzero(), tests[["observed", "done"]].tolist()
        leads = leaders(effects.r2[patterns], counts[tested])
        factors, found = np.ones((2, len(tests))), np.empty((3, len(tested)))
        for place, (index, lead) in enumerate(zip(tested.tolist(), patterns[leads], strict=True)):
            trait, (observed, done) = traits[index], outcomes[index]
            # A large effect gets its true size. No p-value changes.
            dosage = run.pool[run.held[lead]]
            factors[:, index] = trait.factors(dosage, scores.beta[lead], scores.se[lead])
            gene_level = self._pvalues(observed, permuted[index, :done], trait.null)
            found[:, place] = *gene_level, trait.sd * factors[0, index]
        distinct = {"af": scores.frequencies, "ma_samples": scores.carriers}
        distinct |= {"n": tests["n"][owners]} | effects.resized(*factors[:, owners]).columns()
        statistics = {name: values[patterns] for name, values in distinct.items()}
        genes: dict[str, Any] = dict(zip(("p_perm", "p_beta", "sd_y"), found, strict=True))
        genes["p_beta"] = np.maximum(genes["p_beta"], statistics["pvalue"][leads])
        strongest = patterns[leaders(effects.plain_t2[patterns], counts[tested])]
        only_leaks = tests["n_interval"][tested] == 1 + tests["n_leaks"][tested]
        genes["possible_artefact"] = _ARTEFACTS[effects.doubted[strongest] * (1 + only_leaks)]
        collinear = np.column_stack([jobs[lost], rows[~testable]])[counts[lost] > 0].tolist()
        genes |= {"n_variants": counts[tested], "n_permutations": tests["done"][tested]}
        return Scans(jobs[owners[patterns]], rows[testable], statistics, leads, genes, collinear)

    def _pvalues(
        self, observed: float, permuted: FloatArray, null: NullModel
    ) -> tuple[float, float]:
        if self.name == "summed":
            return summed_pvalues(observed, permuted, null.dof, null.guarded)
        return best_pvalues(observed, permuted, null.dof)


def _effects(run: Run, scores: Scores, owners: IntArray) -> Effects:
    """Finish what the kernel found, as `estimate_effects` does."""
    tests, r2 = run.tests, scores.r2
    if (own := tests["tailed"][owners] > 0).any():
        roots, residuals = (run.rows[tests["first_row"] + row] for row in (ROOTS, RESIDUALS))
        models = Tests(run.used, roots, residuals, tests["dof"])
        signed, r2 = np.copysign(np.sqrt(r2[own]), scores.beta[own]), r2.copy()
        r2[own] = tail_correlations(models, owners[own], run.pool, run.held[own], signed)
    return Effects(scores.beta, scores.se, scores.low, scores.high, r2, tests["dof"][owners])


def leaders(r2: FloatArray, counts: IntArray) -> IntArray:
    """Return the place of the largest r² in each of some runs, which have these lengths."""
    starts = counts.cumsum() - counts
    # Among variants in perfect LD the first leads, whichever way rounding falls.
    best = np.flatnonzero(r2 >= np.maximum.reduceat(r2, starts).repeat(counts) * (1 - 1e-9))
    return best[best.searchsorted(starts)]


def lead_variant(null: NullModel, panel: Panel, used: BoolArray) -> int:
    """Return the row of the window's best variant."""
    effects = estimate_effects(null, null.regressors(centre(panel.dosages, used)))
    return int(panel.rows[leaders(effects.r2[panel.patterns], np.array([len(panel.rows)]))[0]])


def variant_t(null: NullModel, dosage: FloatArray, used: BoolArray) -> float:
    """Return the t statistic of one variant, or NaN if the covariates explain it in full."""
    regressors = null.regressors(centre(dosage[None, :], used))
    if not regressors.testable[0]:
        return np.nan
    return float(estimate_effects(null, regressors).t[0])


def variant_pvalue(trait: PreparedTrait | str, dosage: FloatArray) -> float:
    """Return the nominal p-value of one variant, or 1 if it cannot be tested."""
    if isinstance(trait, str):
        return 1.0
    regressors = trait.null.regressors(centre(dosage[None, :], trait.used))
    return float(nominal_pvalues(estimate_effects(trait.null, regressors).r2, trait.null.dof)[0])


MAX_SIGNALS = 10


def independent_signals(
    scan_given: Callable[[list[int]], Lead | str], threshold: float
) -> list[Lead]:
    """Return the lead of each signal of a hit, given the other signals.

    `scan_given` scans the window with the variants in some rows as covariates. A further signal
    must reach `threshold` in its gene-level p-value, in both passes.
    """

    def significant(given: list[int]) -> Lead | None:
        result = scan_given(given)
        # Given nothing, this is the scan that made the gene a hit.
        if isinstance(result, str) or (given and result.p_beta > threshold):
            return None
        return result

    chosen: list[int] = []
    while len(chosen) < MAX_SIGNALS and (result := significant(chosen)):
        chosen.append(result.row)

    # Each signal now gets the best variant given the others. Whenever one moves or falls, those
    # before it were tested given a set that no longer holds, so the pass starts again.
    signals: list[Lead] = []
    moves = 0
    while (index := len(signals)) < len(chosen):
        result = significant(chosen[:index] + chosen[index + 1 :])
        if result is None:
            del chosen[index]
            signals = []
        elif (lead := result.row) != chosen[index] and moves < MAX_SIGNALS:
            chosen[index], signals, moves = lead, [], moves + 1
        else:
            signals.append(result)
    return signals
