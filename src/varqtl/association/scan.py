"""One gene's scan: nominal statistics across its window, and the gene-level p-value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.association.evidence import Evidence
from varqtl.association.large_effects import is_large
from varqtl.association.permutations import Permutations
from varqtl.association.prepared import PreparedTrait
from varqtl.association.pvalues import (
    best_pvalues,
    neg_log_pvalues,
    nominal_pvalues,
    summed_pvalues,
)
from varqtl.association.regression import NullModel, Regressors, clip, estimate_effects
from varqtl.association.variants import Panel, centre

_DOSAGES_AT_ONCE = 500_000


@dataclass(frozen=True)
class Candidates:
    """A panel's distinct dosages as one null model and its donors see them."""

    regressors: Regressors
    frequencies: FloatArray
    carriers: IntArray

    @classmethod
    def of(
        cls, null: NullModel, dosages: FloatArray, used: BoolArray, called: BoolArray | None = None
    ) -> "Candidates":
        centred, frequencies, carriers = centre(dosages, used, called)
        return cls(null.regressors(centred), frequencies, carriers)

    def select(self, rows: IntArray) -> "Candidates":
        return Candidates(self.regressors.select(rows), self.frequencies[rows], self.carriers[rows])


@dataclass
class SharedWork:
    """Prepares a panel's variants once for all genes that have equal weights and every donor."""

    panel: Panel
    made: Candidates | None = None

    def candidates(self, trait: PreparedTrait, window: Panel) -> Candidates | None:
        if not (trait.null.whitening.is_identity and trait.used.all()):
            return None
        panel = self.panel
        self.made = self.made or Candidates.of(trait.null, panel.dosages, trait.used, panel.called)
        return self.made.select(panel.held.searchsorted(window.held))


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
    rng: np.random.Generator
    shared: SharedWork | None = None


@dataclass(frozen=True)
class WindowTest:
    """How a window's scores become a gene-level p-value: one statistic, against permutations."""

    permutations: int
    name: str = "summed"  # the evidence of all variants, or only the "best"

    def scan(
        self,
        trait: PreparedTrait | str,
        window: Panel,
        rng: np.random.Generator,
        shared: SharedWork | None = None,
    ) -> WindowScan | str:
        """Test each variant of a window, or return the status that says why none can be tested."""
        return next(self.scan_all([Job(trait, window, rng, shared)]))

    def scan_all(self, jobs: Sequence[Job]) -> Iterator[WindowScan | str]:
        """Yield the scan of each job.

        Small windows go through each stage together. A stage on a whole window empties the
        processor's caches, and the many short steps between would each take several times as long.
        """
        start = held = 0
        for stop, job in enumerate(jobs, 1):
            held += len(job.window.held) * job.window.pool.shape[1]
            if held >= _DOSAGES_AT_ONCE or stop == len(jobs):
                own, start, held = jobs[start:stop], stop, 0
                made = [_candidates(each) for each in own]
                tests = [
                    c if isinstance(c, str) else _Test(each, c, self.name)
                    for each, c in zip(own, made, strict=True)
                ]
                for test in tests:
                    if not isinstance(test, str):
                        test.permute(self.permutations)
                yield from [test if isinstance(test, str) else test.result() for test in tests]


def _candidates(job: Job) -> Candidates | str:
    trait, window = job.trait, job.window
    if not len(window.rows):
        return "no_variants"
    if isinstance(trait, str):
        return trait
    found = job.shared.candidates(trait, window) if job.shared else None
    if found is None and trait.used.all():
        centred, frequencies, carriers = window.centred
        found = Candidates(trait.null.regressors(centred), frequencies, carriers)
    found = found or Candidates.of(trait.null, window.dosages, trait.used, window.called)
    return found if found.regressors.testable.any() else "collinear_variants"


class _Test:
    """One window's test on its way: the observed statistics, then the permuted, then the result."""

    def __init__(self, job: Job, candidates: Candidates, name: str) -> None:
        assert not isinstance(job.trait, str)
        self.trait, self.window, self.candidates = job.trait, job.window, candidates
        null, window, regressors = job.trait.null, job.window, candidates.regressors
        self.testable = regressors.testable[window.patterns]
        self.patterns = window.patterns[self.testable]
        self.effects = judged = estimate_effects(null, regressors)
        self.summed = name == "summed"
        if self.summed:
            assert window.distances is not None
            distances = window.distances[self.testable]
            evidence = Evidence.summed(distances, self.patterns, len(judged.r2), null.dof)
            if null.unweighted:
                null = replace(null, residuals=clip(null.residuals, null.basis))
                judged = estimate_effects(null, regressors)
        else:
            evidence = Evidence()
        self.observed = evidence.statistic(judged.r2, judged.guard)
        steps = None if regressors.roots is None else window.steps
        linked = (steps, job.trait.used) if steps else None
        self.permutations = Permutations(null, regressors, evidence, job.rng, linked)

    def permute(self, most: int) -> None:
        self.permuted = self.permutations.run(self.observed, most)

    def result(self) -> WindowScan:
        null, effects, patterns = self.trait.null, self.effects, self.patterns
        pvalues = nominal_pvalues(effects.r2, null.dof)
        statistics: dict[str, FloatArray | IntArray] = {
            "af": self.candidates.frequencies[patterns],
            "ma_samples": self.candidates.carriers[patterns],
            "n": np.full(len(patterns), len(null.residuals)),
            "beta": effects.beta[patterns],
            "se": effects.se[patterns],
            "pvalue": pvalues[patterns],
            "neg_log_pvalue": neg_log_pvalues(pvalues, effects.r2, null.dof)[patterns],
        }
        if self.summed:
            p_perm, p_beta = summed_pvalues(self.observed, self.permuted, null.dof, null.guarded)
        else:
            p_perm, p_beta = best_pvalues(self.observed, self.permuted, null.dof)
        lead, rows = _leader(effects.r2[patterns]), self.window.rows
        p_beta = max(p_beta, float(statistics["pvalue"][lead]))
        tested, collinear = rows[self.testable], rows[~self.testable]
        found = WindowScan(tested, statistics, collinear, lead, p_perm, p_beta, len(self.permuted))
        return found.rescaled(self.trait, self.window)


def _leader(r2: FloatArray) -> int:
    # Among variants in perfect LD the first leads, whichever way rounding falls.
    return int(np.argmax(r2 >= r2.max() * (1 - 1e-9)))


def lead_variant(null: NullModel, panel: Panel, used: BoolArray) -> int:
    """Return the row of the window's best variant."""
    effects = estimate_effects(null, Candidates.of(null, panel.dosages, used).regressors)
    return int(panel.rows[_leader(effects.r2[panel.patterns])])


def variant_t(null: NullModel, dosage: FloatArray, used: BoolArray) -> float:
    """Return the t statistic of one variant, or NaN if the covariates explain it in full."""
    regressors = Candidates.of(null, dosage[None, :], used).regressors
    if not regressors.testable[0]:
        return np.nan
    effects = estimate_effects(null, regressors)
    return float(effects.beta[0] / effects.se[0])


def variant_pvalue(trait: PreparedTrait | str, dosage: FloatArray) -> float:
    """Return the nominal p-value of one variant, or 1 if it cannot be tested."""
    if isinstance(trait, str):
        return 1.0
    regressors = Candidates.of(trait.null, dosage[None, :], trait.used).regressors
    return float(nominal_pvalues(estimate_effects(trait.null, regressors).r2, trait.null.dof)[0])
