"""One gene's scan: nominal statistics across its window, and the gene-level p-value."""

from dataclasses import dataclass, replace

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.association.permutations import permuted_maxima
from varqtl.association.prepared import PreparedTrait
from varqtl.association.pvalues import gene_pvalues, neg_log_pvalues, nominal_pvalues
from varqtl.association.regression import NullModel, Regressors, estimate_effects
from varqtl.association.variants import Panel, centre


@dataclass(frozen=True)
class Candidates:
    """A panel's distinct dosages as one null model and its donors see them."""

    regressors: Regressors
    frequencies: FloatArray
    carriers: IntArray

    @classmethod
    def of(cls, null: NullModel, dosages: FloatArray, used: BoolArray) -> "Candidates":
        centred, frequencies, carriers = centre(dosages, used)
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
        self.made = self.made or Candidates.of(trait.null, self.panel.pool, trait.used)
        return self.made.select(window.held)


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
    """How a window's scores become a gene-level p-value: the best variant, against permutations."""

    permutations: int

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
        candidates = candidates or Candidates.of(trait.null, window.dosages, trait.used)
        found = _scan(trait.null, window, candidates, self.permutations, rng)
        return found if isinstance(found, str) else found.rescaled(trait, window)


def _scan(
    null: NullModel,
    panel: Panel,
    candidates: Candidates,
    permutations: int,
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
    best = float(effects.r2.max())
    maxima = permuted_maxima(null, regressors.units, best, permutations, rng)
    p_perm, p_beta = gene_pvalues(best, maxima, null.dof)
    if not null.guarded:
        # Far beyond the permutations, the beta distribution may fall below the lead's own p-value.
        p_beta = max(p_beta, min(float(pvalues.min()), 1 / (len(maxima) + 1)))
    return WindowScan(
        panel.rows[testable],
        {name: values[patterns] for name, values in distinct.items()},
        panel.rows[~testable],
        _leader(effects.r2[patterns]),
        p_perm,
        p_beta,
        len(maxima),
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
