"""Genes' scans: nominal statistics across each window, and the gene-level p-value."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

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
from varqtl.association.runs import PERMUTED, RESIDUALS, Entry, Run, SharedWork
from varqtl.association.scores import Scores
from varqtl.association.variants import Panel, centre

# A run ends at this many dosages and permutations, so that it stays in the processor's cache.
_NUMBERS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class WindowScan:
    """The statistics of the variants that could be tested, in genome order."""

    rows: IntArray
    statistics: dict[str, FloatArray | IntArray]
    collinear: IntArray  # the rows that the covariates explain in full among the donors used
    lead: int  # an index into `rows`
    p_perm: float
    p_beta: float
    n_permutations: int
    stretch: float = 1.0  # by which a large effect at the lead has multiplied each `beta`

    def rescaled(self, trait: PreparedTrait, window: Panel) -> "WindowScan":
        """Return the scan with a large effect at its true size. No p-value changes."""
        if trait.flattened is None:
            return self
        beta, se = self.statistics["beta"], self.statistics["se"]
        if not is_large(beta[self.lead], se[self.lead]):
            return self
        (dosage,) = window.dosages_of([self.rows[self.lead]])
        stretch, widening = trait.factors(dosage, beta[self.lead], se[self.lead])
        sized = {"beta": beta * stretch, "se": se * widening}
        return replace(self, statistics=self.statistics | sized, stretch=stretch)


class Job(NamedTuple):
    """One test, of a trait or of the status that declines it."""

    trait: PreparedTrait | str
    window: Panel
    seed: int  # of its permutations
    shared: SharedWork | None = None


@dataclass(frozen=True)
class WindowTest:
    """How a window's scores become a gene-level p-value: one statistic, against permutations."""

    permutations: int
    name: str = "summed"  # the evidence of all variants, or only the "best"

    def scan(self, trait: PreparedTrait | str, window: Panel, seed: int) -> WindowScan | str:
        """Test each variant of a window, or return the status that says why none can be tested."""
        return self.scan_all([Job(trait, window, seed)])[0]

    def scan_all(self, jobs: Sequence[Job]) -> list[WindowScan | str]:
        """Return the scan of each job. Their windows are of one panel."""
        found: dict[int, WindowScan | str] = {}
        tests: dict[int, Entry] = {}
        for index, (trait, window, _, shared) in enumerate(jobs):
            if not len(window.rows):
                found[index] = "no_variants"
            elif isinstance(trait, str):
                found[index] = trait
            else:
                tests[index] = Entry(
                    trait, window, shared if shared and shared.serves(trait) else None
                )
        for run in self._runs(tests):
            seeds = [jobs[index].seed % 2**63 for index in run]
            scans = self._scan(Run([tests[i] for i in run], self.name == "summed"), seeds)
            found |= zip(run, scans, strict=True)
        return [found[index] for index in range(len(jobs))]

    def _runs(self, tests: dict[int, Entry]) -> list[list[int]]:
        runs: dict[tuple[int, int], list[int]] = defaultdict(list)
        size = 0
        for index, (_, window, shared) in tests.items():
            runs[size // _NUMBERS_AT_ONCE, id(shared)].append(index)
            size += len(window.held) * window.pool.shape[1] + self.permutations
        return list(runs.values())

    def _scan(self, run: Run, seeds: list[int]) -> Iterator[WindowScan | str]:
        """Yield the scans of a run. Each step takes the variants of all its tests at once."""
        scores, tests, owners = Scores.of(run), run.arrays.tests, run.owners
        windows, dof = [test.window for test in run.tests], np.array([n.dof for n in run.nulls])
        sizes = [len(window.rows) for window in windows]
        patterns = np.concatenate([window.patterns for window in windows])
        patterns += np.repeat(tests["first_variant"], sizes)
        testable = scores.lengths[patterns] < np.inf
        patterns = patterns[testable]
        bounds = owners[patterns].searchsorted(np.arange(len(tests) + 1))

        effects = judged = scores.effects(run, RESIDUALS)
        if self.name == "summed":
            distances = np.concatenate([window.distances for window in windows])
            evidence = Evidence.summed(owners, distances[testable], patterns, dof)
            if any(null.unweighted for null in run.nulls):
                judged = scores.effects(run, PERMUTED)
        else:
            evidence = Evidence.best(owners)
        observed = evidence.statistics(judged.r2, judged.guard)
        observed[np.diff(bounds) == 0] = np.nan
        permuted = permuted_statistics(run, scores, evidence, observed, seeds, self.permutations)

        pvalues, r2 = nominal_pvalues(effects.r2, dof[owners]), effects.r2[patterns]
        columns: dict[str, FloatArray | IntArray] = {
            "af": scores.frequencies,
            "ma_samples": scores.carriers,
            "n": tests["n"][owners],
            "beta": effects.beta,
            "se": effects.se,
            "pvalue": pvalues,
            "neg_log_pvalue": neg_log_pvalues(pvalues, effects.r2, dof[owners]),
        }
        columns = {name: values[patterns] for name, values in columns.items()}
        edges = zip(pairwise(bounds.tolist()), pairwise([0, *accumulate(sizes)]), strict=True)
        for index, ((start, stop), variants) in enumerate(edges):
            trait, window, _ = run.tests[index]
            if start == stop:
                yield "collinear_variants"
                continue
            own, null = slice(start, stop), permuted[index]
            lead, statistics = _leader(r2[own]), {name: c[own] for name, c in columns.items()}
            p_perm, p_beta = self._pvalues(float(observed[index]), null, trait.null)
            p_beta = max(p_beta, float(statistics["pvalue"][lead]))
            kept = testable[slice(*variants)]
            tested, collinear = window.rows[kept], window.rows[~kept]
            found = WindowScan(tested, statistics, collinear, lead, p_perm, p_beta, len(null))
            yield found.rescaled(trait, window)

    def _pvalues(
        self, observed: float, permuted: FloatArray, null: NullModel
    ) -> tuple[float, float]:
        if self.name == "summed":
            return summed_pvalues(observed, permuted, null.dof, null.guarded)
        return best_pvalues(observed, permuted, null.dof)


def _leader(r2: FloatArray) -> int:
    # Among variants in perfect LD the first leads, whichever way rounding falls.
    return int((r2 >= r2.max() * (1 - 1e-9)).argmax())


def lead_variant(null: NullModel, panel: Panel, used: BoolArray) -> int:
    """Return the row of the window's best variant."""
    effects = estimate_effects(null, null.regressors(centre(panel.dosages, used)))
    return int(panel.rows[_leader(effects.r2[panel.patterns])])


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
