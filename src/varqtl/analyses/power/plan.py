"""Plan a study of one gene from numbers, by formula or by simulating the scan's test.

Cohorts are drawn and put through the test of `map`, until the standard error `power_se` is about
0.02. It is used where a formula strays: for dispersion, and for the mean with few carriers, few
molecules or a large effect. Fewer donors with a larger effect stand in for a large cohort. To solve
for a power, a study near the answer is simulated, and the formula bridges the rest.

With a `--mean-effect` above 0.5 in size, the formula can be too high by 0.2. Foreign cells are
taken to be like the tested ones, so the real power is lower in a marker of another cell type.

`paper_power` is the formula of Sarkar et al. 2019, Φ(Φ⁻¹(α/2) + b √(n / (1 + δ))), with b = effect
√(2 maf (1 − maf)) / donor SD. δ, the `noise_ratio`, is a donor's sampling variance over the
variance between donors.
"""

import dataclasses
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from varqtl.analyses.power.formula import formula_power, paper_power, paper_terms
from varqtl.analyses.power.study import RANGES, Curves, Study, draw_study, refine, solve, varied
from varqtl.errors import InputError
from varqtl.options import ScanOptions
from varqtl.seeds import generator
from varqtl.sparse import GeneCounts
from varqtl.stats.permutation.scan import variant_pvalue
from varqtl.stats.regression.least_squares import covariate_basis
from varqtl.stats.regression.prepared import Adjustment, prepare_trait
from varqtl.stats.traits.foreign import Foreign
from varqtl.stats.traits.kinds import KINDS
from varqtl.stats.traits.records import MIN_MEDIAN_MOLECULES
from varqtl.stats.traits.weighted import weighted_traits

_MOST_CELLS = 100_000  # in a simulated cohort
_FEWEST_STAND_INS = 400  # donors that may stand in for more
_TRIALS = (100, 1000)
_CELLS_SPENT_FREELY = 10_000_000
_STANDARD_ERROR = 0.022


class Prediction(NamedTuple):
    power: float
    se: float | None = None  # of a simulation


def by_formula(study: Study) -> float:
    gene = np.array([study.molecules]), np.array([study.dispersion])
    return float(formula_power(study, *gene)[0])


def predict(study: Study, seed: int) -> Prediction:
    """Simulate where the formula may stray and a cohort is small enough to draw many times."""
    expected, carriers = by_formula(study), 2 * study.maf * study.donors
    regular = carriers >= 30 and study.cells * study.molecules >= 20 and abs(study.effect) <= 0.5
    if study.trait == "mean" and regular:
        return Prediction(expected)
    if study.donors * study.cells <= _MOST_CELLS:
        return _simulate(study, seed)
    # The formula strays with the cells of a donor, not with the number of donors. So fewer of the
    # same donors stand in, with the larger effect that the formula takes for an equal task.
    fewer = varied(study, "donors", _MOST_CELLS // study.cells)
    if fewer.donors >= _FEWEST_STAND_INS and study.effect and 0.01 < expected < 0.99:
        sign = np.sign(study.effect)
        size = solve(
            fewer, "effect", expected, lambda s: by_formula(varied(s, "effect", sign * s.effect))
        ).effect
        stand_in = varied(fewer, "effect", sign * size)
        if abs(by_formula(stand_in) - expected) < 0.005:
            return _simulate(stand_in, seed)
    return Prediction(expected)


def _simulate(study: Study, seed: int) -> Prediction:
    adjustment = Adjustment(covariate_basis(np.empty((study.donors, 0))))
    fewest = max(_TRIALS[0], _CELLS_SPENT_FREELY // (study.donors * study.cells))
    found = 0
    for trials in range(1, _TRIALS[1] + 1):
        found += _pvalue(study, adjustment, generator(seed, "power", trials)) <= study.alpha
        rate = (found + 1) / (trials + 2)
        se = float(np.sqrt(rate * (1 - rate) / trials))
        if trials >= fewest and se <= _STANDARD_ERROR:
            break
    return Prediction(found / trials, se)


def _pvalue(study: Study, adjustment: Adjustment, rng: np.random.Generator) -> float:
    """Return the variant's nominal p-value in one cohort, or 1 where `map` would give none."""
    counts, sizes, dosages = draw_study(study, rng)
    cells = np.flatnonzero(counts).astype(np.int32)
    gene = GeneCounts(np.array([0, len(cells)]), cells, counts[cells].astype(np.int32))
    offsets, usable = np.arange(study.donors + 1) * study.cells, np.ones(study.donors, bool)
    allowed = study.contamination and study.trait == "dispersion"
    foreign = Foreign.of(study.contamination, gene, sizes) if allowed else None
    records = weighted_traits(gene, offsets, usable, [sizes], foreign)[0]
    return variant_pvalue(prepare_trait(records, KINDS[study.trait], adjustment), dosages)


_REMEDIES = {
    "donors": "Raise --cells, --molecules or --effect.",
    "cells": "More cells cannot average out the differences between donors. Raise --donors.",
    "effect": "Raise --donors, --cells or --molecules.",
}
_NEAR_ENOUGH = 1e-6
_AXES = {"donors": "Donors", "cells": "Cells per donor", "effect": "Effect per allele (log scale)"}


@dataclass(frozen=True)
class Plan:
    """A study and its power. `solved_for` names the quantity that was found, if any."""

    study: Study
    power: float
    power_se: float | None  # where the power was simulated
    solved_for: str | None = None
    target: float | None = None

    @property
    def donors(self) -> int:
        return self.study.donors

    @property
    def cells(self) -> int:
        return self.study.cells

    @property
    def effect(self) -> float:
        return self.study.effect

    def as_dict(self) -> dict[str, Any]:
        paper = ratio = None
        if self.study.donor_sd > 0:
            b, ratio = paper_terms(self.study)
            paper = paper_power(b, self.donors, ratio, self.study.alpha)
        return {
            "power": self.power,
            "power_se": self.power_se,
            "method": "formula" if self.power_se is None else "simulation",
            "solved_for": self.solved_for,
            "target_power": self.target,
            **dataclasses.asdict(self.study),
            "noise_ratio": ratio,
            "paper_power": paper,
        }

    def summary(self) -> str:
        study = self.study
        how = "by formula" if self.power_se is None else f"± {self.power_se:.2f}, by simulation"
        lines = [
            f"Power {self.power:.2f} ({how}) for a {study.trait} QTL at p ≤ {study.alpha:g}:",
            f"  {study.donors:,} donors of {study.cells:,} cells, with an SD of "
            f"{study.donor_sd:g} between donors",
            f"  a gene of {study.molecules:g} molecules per cell and dispersion "
            f"{study.dispersion:g}",
            f"  an effect of {study.effect:.3g} per allele, at frequency {study.maf:g}",
        ]
        if study.trait == "dispersion":
            lines.append(
                f"  an effect of {study.mean_effect:g} on the mean, and a test that allows for "
                f"{100 * study.contamination:g}% of ambient RNA and doublets"
            )
        if self.solved_for:
            lines.insert(0, f"A power of {self.target:g} takes {_amount(study, self.solved_for)}.")
        return "\n".join([*lines, *_warnings(study)])

    @property
    def curves(self) -> Curves:
        """The formula's power around the study, along the quantity that was found."""
        name = self.solved_for or "donors"
        value, reach = getattr(self.study, name), 3 if name == "effect" else 6
        span = np.clip([value / reach, value * reach], *RANGES[name])
        studies = [varied(self.study, name, each) for each in np.geomspace(span[0], span[1], 60)]
        return Curves(
            f"Power for a {self.study.trait} QTL at p ≤ {self.study.alpha:g}",
            _AXES[name],
            "Power",
            np.array([getattr(each, name) for each in studies]),
            {"formula": np.array([by_formula(each) for each in studies])},
            (value, self.power),
            f"{self.power:.2f} with {_amount(self.study, name)}"
            + ("" if self.power_se is None else ", simulated"),
        )


def plan_study(study: Study, target: float | None, name: str, seed: int) -> Plan:
    """Return a study's power or, given a `target`, the value of `name` that reaches it."""
    predicted = cache(partial(predict, seed=seed))
    if target is None:
        return Plan(study, *predicted(study))
    if target <= study.alpha:
        raise InputError(f"--power {target:g} is no more than chance gives at --alpha. Raise it.")
    study, tried, most = refine(study, name, target, by_formula, lambda each: predicted(each).power)
    if most < target - _NEAR_ENOUGH:
        raise InputError(
            f"No value of --{name} up to {RANGES[name][1]:,} reaches a power of {target:g}; the "
            f"most is about {most:.2f}. " + " ".join([*_warnings(study), _REMEDIES[name]])
        )
    return Plan(study, most, predicted(tried).se, name, target)


def _amount(study: Study, name: str) -> str:
    return {
        "donors": f"{study.donors:,} donors",
        "cells": f"{study.cells:,} cells per donor",
        "effect": f"an effect of {study.effect:.3g}",
    }[name]


def _warnings(study: Study) -> list[str]:
    found = []
    if (
        study.trait == "dispersion"
        and (total := study.cells * study.molecules) < MIN_MEDIAN_MOLECULES + 1
    ):
        found.append(
            f"A donor has about {total:.1f} molecules of this gene, and `map` declines to test "
            f"dispersion where the median donor has under {MIN_MEDIAN_MOLECULES}."
        )
    # A sample's frequency is mostly within two standard errors of the population's.
    if study.maf - 2 * np.sqrt(study.maf / (2 * study.donors)) < ScanOptions.maf:
        found.append(f"To test this allele, `map` may need a --maf below {ScanOptions.maf}.")
    return found
