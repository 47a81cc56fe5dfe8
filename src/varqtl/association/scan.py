"""One gene's scan: nominal statistics across its window, and the gene-level p-value."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.association.evidence import Evidence
from varqtl.association.permutations import permuted_statistics
from varqtl.association.prepared import PreparedTrait
from varqtl.association.pvalues import (
    best_pvalues,
    neg_log_pvalues,
    nominal_pvalues,
    summed_pvalues,
)
from varqtl.association.regression import NullModel, Regressors, clip, estimate_effects
from varqtl.association.variants import Panel, centre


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
        (dosage,) = window.dosages_of([self.rows[self.lead]])
        stretch, widening = trait.factors(dosage, beta[self.lead], se[self.lead])
        sized = {"beta": beta * stretch, "se": se * widening}
        return replace(self, statistics=self.statistics | sized, stretch=stretch)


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
        if not len(window.rows):
            return "no_variants"
        if isinstance(trait, str):
            return trait
        candidates = shared.candidates(trait, window) if shared else None
        candidates = candidates or Candidates.of(
            trait.null, window.dosages, trait.used, window.called
        )
        found = _scan(trait.null, window, candidates, self, rng)
        return found if isinstance(found, str) else found.rescaled(trait, window)


def _scan(
    null: NullModel,
    panel: Panel,
    candidates: Candidates,
    test: WindowTest,
    rng: np.random.Generator,
) -> WindowScan | str:
    regressors = candidates.regressors
    testable = regressors.testable[panel.patterns]
    if not testable.any():
        return "collinear_variants"
    patterns = panel.patterns[testable]
    effects = estimate_effects(null, regressors)
    pvalues = nominal_pvalues(effects.r2, null.dof)
    distinct: dict[str, FloatArray | IntArray] = {
        "af": candidates.frequencies,
        "ma_samples": candidates.carriers,
        "n": np.full(len(pvalues), len(null.residuals)),
        "beta": effects.beta,
        "se": effects.se,
        "pvalue": pvalues,
        "neg_log_pvalue": neg_log_pvalues(pvalues, effects.r2, null.dof),
    }
    if test.name == "summed":
        assert panel.distances is not None
        evidence = Evidence.summed(panel.distances[testable], patterns, len(pvalues), null.dof)
        judged = effects
        if null.unweighted:
            null = replace(null, residuals=clip(null.residuals, null.basis))
            judged = estimate_effects(null, regressors)
        gene_pvalues = partial(summed_pvalues, guarded=null.guarded)
    else:
        evidence, judged, gene_pvalues = Evidence(), effects, partial(best_pvalues)
    observed = evidence.statistic(judged.r2, judged.guard)
    permuted = permuted_statistics(
        null, regressors.units, evidence, observed, test.permutations, rng
    )
    p_perm, p_beta = gene_pvalues(observed, permuted, null.dof)
    lead = _leader(effects.r2[patterns])
    return WindowScan(
        panel.rows[testable],
        {name: values[patterns] for name, values in distinct.items()},
        panel.rows[~testable],
        lead,
        p_perm,
        max(p_beta, float(pvalues[patterns[lead]])),
        len(permuted),
    )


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
