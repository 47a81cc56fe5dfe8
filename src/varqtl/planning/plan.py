"""Plan a study of one gene from numbers."""

import dataclasses
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from varqtl.errors import InputError
from varqtl.options import MapOptions
from varqtl.planning.formula import paper_power, paper_terms
from varqtl.planning.solving import RANGES, refine, varied
from varqtl.planning.study import Curves, Study
from varqtl.planning.trials import by_formula, predict
from varqtl.traits.records import MIN_MEDIAN_MOLECULES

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
                f"{100 * study.contamination:g}% of foreign RNA"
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
    if study.maf - 2 * np.sqrt(study.maf / (2 * study.donors)) < MapOptions.maf:
        found.append(f"To test this allele, `map` may need a --maf below {MapOptions.maf}.")
    return found
