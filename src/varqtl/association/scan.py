"""Genes' scans: nominal statistics across each window, and the gene-level p-value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.association.evidence import Evidence
from varqtl.association.large_effects import is_large
from varqtl.association.permutations import permuted_statistics
from varqtl.association.prepared import PreparedTrait
from varqtl.association.pvalues import (
    best_pvalues,
    neg_log_pvalues,
    nominal_pvalues,
    summed_pvalues,
)
from varqtl.association.regression import NullModel, estimate_effects
from varqtl.association.runs import PERMUTED, RESIDUALS, Run, SharedWork
from varqtl.association.scores import Scores
from varqtl.association.variants import Panel, centre

# A run ends at this many dosages and permutations, so that it stays in the processor's cache.
_NUMBERS_AT_ONCE = 2_500_000


class Job(NamedTuple):
    """One test, of a trait or of the status that declines it."""

    trait: PreparedTrait | str
    window: Panel
    seed: int  # of its permutations

    @property
    def excuse(self) -> str:
        """Its status, should no variant be tested."""
        if not len(self.window.rows):
            return "no_variants"
        return self.trait if isinstance(self.trait, str) else "collinear_variants"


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
                run.append((index, trait, window, seed % 2**63))
                size += len(window.held) * window.pool.shape[1] + self.permutations
            if run and (size >= _NUMBERS_AT_ONCE or index == len(jobs) - 1):
                indices, traits, windows, seeds = zip(*run, strict=True)
                own = Run(traits, windows, shared, clips=self.name == "summed")
                yield self._scan(own, np.array(indices), seeds)
                run, size = [], 0

    def _scan(self, run: Run, jobs: IntArray, seeds: Sequence[int]) -> Scans:
        """Each step takes the variants of all the tests at once."""
        scores, tests, owners = Scores.of(run), run.arrays.tests, run.owners
        sizes = [len(window.rows) for window in run.windows]
        rows = np.concatenate([window.rows for window in run.windows])
        patterns = np.concatenate([window.patterns for window in run.windows])
        patterns += np.repeat(tests["first_variant"], sizes)
        testable = scores.lengths[patterns] < np.inf
        patterns, lost = patterns[testable], owners[patterns[~testable]]
        counts = np.bincount(owners[patterns], minlength=len(tests))

        effects = judged = scores.effects(run, RESIDUALS)
        if self.name == "summed":
            distances = np.concatenate([window.distances for window in run.windows])
            evidence = Evidence.summed(owners, distances[testable], patterns, run.dof)
            if run.clipped:
                judged = scores.effects(run, PERMUTED)
        else:
            evidence = Evidence.best(owners)
        observed = np.where(counts, evidence.statistics(judged.r2, judged.guard), np.nan)
        permuted = permuted_statistics(run, scores, evidence, observed, seeds, self.permutations)

        pvalues = nominal_pvalues(effects.r2, run.dof[owners])
        distinct: dict[str, Any] = {
            "af": scores.frequencies,
            "ma_samples": scores.carriers,
            "n": tests["n"][owners],
            "beta": effects.beta,
            "se": effects.se,
            "pvalue": pvalues,
            "neg_log_pvalue": neg_log_pvalues(pvalues, effects.r2, run.dof[owners]),
        }
        statistics = {name: values[patterns] for name, values in distinct.items()}
        (tested,), stops = counts.nonzero(), counts.cumsum()
        leads = _leaders(effects.r2[patterns], counts[tested])
        beta, se, found = statistics["beta"], statistics["se"], np.empty((4, len(tested)))
        for place, (index, lead) in enumerate(zip(tested.tolist(), leads.tolist(), strict=True)):
            trait, stretch = run.traits[index], 1.0
            # A large effect gets its true size. No p-value changes.
            if trait.flattened is not None and is_large(beta[lead], se[lead]):
                dosage = run.arrays.pool[run.arrays.held[patterns[lead]]]
                stretch, widening = trait.factors(dosage, beta[lead], se[lead])
                own = slice(stops[index] - counts[index], stops[index])
                beta[own], se[own] = beta[own] * stretch, se[own] * widening
            gene_level = self._pvalues(float(observed[index]), permuted[index], trait.null)
            found[:, place] = *gene_level, len(permuted[index]), trait.sd * stretch
        genes: dict[str, Any] = dict(
            zip(("p_perm", "p_beta", "n_permutations", "sd_y"), found, strict=True)
        )
        genes["p_beta"] = np.maximum(genes["p_beta"], statistics["pvalue"][leads])
        collinear = np.column_stack([jobs[lost], rows[~testable]])[counts[lost] > 0].tolist()
        genes["n_variants"] = counts[tested]
        return Scans(jobs[owners[patterns]], rows[testable], statistics, leads, genes, collinear)

    def _pvalues(
        self, observed: float, permuted: FloatArray, null: NullModel
    ) -> tuple[float, float]:
        if self.name == "summed":
            return summed_pvalues(observed, permuted, null.dof, null.guarded)
        return best_pvalues(observed, permuted, null.dof)


def _leaders(r2: FloatArray, counts: IntArray) -> IntArray:
    """Return the place of the largest r² in each of some runs, which have these lengths."""
    starts = counts.cumsum() - counts
    # Among variants in perfect LD the first leads, whichever way rounding falls.
    best = np.flatnonzero(r2 >= np.maximum.reduceat(r2, starts).repeat(counts) * (1 - 1e-9))
    return best[best.searchsorted(starts)]


def lead_variant(null: NullModel, panel: Panel, used: BoolArray) -> int:
    """Return the row of the window's best variant."""
    effects = estimate_effects(null, null.regressors(centre(panel.dosages, used)))
    return int(panel.rows[_leaders(effects.r2[panel.patterns], np.array([len(panel.rows)]))[0]])


def variant_t(null: NullModel, dosage: FloatArray, used: BoolArray) -> float:
    """Return the t statistic of one variant, or NaN if the covariates explain it in full."""
    regressors = null.regressors(centre(dosage[None, :], used))
    if not regressors.testable[0]:
        return np.nan
    effects = estimate_effects(null, regressors)
    return float(effects.beta[0] / effects.se[0])


def variant_pvalue(trait: PreparedTrait | str, dosage: FloatArray) -> float:
    """Return the nominal p-value of one variant, or 1 if it cannot be tested."""
    if isinstance(trait, str):
        return 1.0
    regressors = trait.null.regressors(centre(dosage[None, :], trait.used))
    return float(nominal_pvalues(estimate_effects(trait.null, regressors).r2, trait.null.dof)[0])
