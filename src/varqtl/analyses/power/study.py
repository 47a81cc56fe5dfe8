"""A planned study of one gene and one variant, and the search for the size that gives it power."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from varqtl.arrays import FloatArray, IntArray
from varqtl.simulation.expression import draw_counts
from varqtl.stats.traits.contamination import ASSUMED

# The SD of the cells' ln size factors, as in droplet data.
DEPTH_SD = 0.4


@dataclass(frozen=True)
class Study:
    trait: str  # mean or dispersion
    donors: int
    cells: int  # per donor
    molecules: float  # the gene's mean count per cell
    dispersion: float
    effect: float  # per minor allele, on the trait's log scale
    maf: float
    donor_sd: float  # of both traits, on the log scale
    alpha: float
    mean_effect: float = 0.0  # of the same allele, where the trait is dispersion
    contamination: float = ASSUMED  # that the test allows for


@dataclass(frozen=True)
class Curves:
    """Named lines over one quantity, and a point among them that is the answer."""

    title: str
    x_label: str
    y_label: str
    x: FloatArray
    lines: dict[str, FloatArray]
    point: tuple[float, float]
    point_label: str


def draw_study(study: Study, rng: np.random.Generator) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return counts and size factors, sorted by donor, and the donors' dosages."""
    dosages = rng.binomial(2, study.maf, study.donors).astype(float)
    logs = {trait: rng.normal(0, study.donor_sd, study.donors) for trait in ("mean", "dispersion")}
    logs[study.trait] += study.effect * (dosages - 2 * study.maf)
    logs["mean"] += study.mean_effect * (dosages - 2 * study.maf)
    donors = np.repeat(np.arange(study.donors), study.cells)
    sizes = rng.lognormal(-(DEPTH_SD**2) / 2, DEPTH_SD, len(donors))
    means = study.molecules * np.exp(logs["mean"])
    dispersions = study.dispersion * np.exp(logs["dispersion"])
    return draw_counts(sizes, donors, means, dispersions, "gamma", rng), sizes, dosages


Power = Callable[[Study], float]

RANGES = {"donors": (20, 10_000_000), "cells": (10, 100_000), "effect": (1e-4, 3.0)}
_ROUNDS = 7
# The formula is trusted to carry a simulated power over this many normal quantiles.
_REACH = 0.2


def varied(study: Study, name: str, value: float) -> Study:
    changes: dict = {name: float(value) if name == "effect" else round(value)}
    return dataclasses.replace(study, **changes)


def solve(study: Study, name: str, target: float, power: Power) -> Study:
    """Return the study with the least `name` that reaches `target`, or else its most powerful.

    `power` must be quick and smooth. It need not keep rising: a very large effect can lose power.
    """
    steps = [varied(study, name, value) for value in np.geomspace(*RANGES[name], 40)]
    powers = np.array([power(each) for each in steps])
    first = int(np.argmax(powers >= min(target, powers.max())))
    if first == 0 or powers[first] < target:
        return steps[first]
    low, high = steps[first - 1], steps[first]
    for _ in range(24):
        middle = varied(study, name, (getattr(low, name) + getattr(high, name)) / 2)
        low, high = (low, middle) if power(middle) >= target else (middle, high)
    return high


def refine(
    study: Study, name: str, target: float, formula: Power, measured: Power
) -> tuple[Study, Study, float]:
    """Do as `solve` does for a `measured` power that is slow and noisy, led by a `formula`.

    Return the study, the one near it that was measured, and the power that follows for the first.
    """
    aim, gaps = _quantile(target), []
    found = solve(study, name, target, formula)
    for _ in range(_ROUNDS):
        tried, power = found, measured(found)
        if power == formula(tried):
            return tried, tried, power
        gaps.append(gap := _quantile(power) - _quantile(formula(tried)))
        near = abs(_quantile(power) - aim) <= _REACH
        found = solve(
            study, name, special.ndtr(aim - (gap if near else np.mean(gaps[-2:]))), formula
        )
        if near or found == tried:
            break
    return found, tried, float(special.ndtr(_quantile(formula(found)) + gap))


def _quantile(power: float) -> float:
    return float(special.ndtri(np.clip(power, 1e-4, 1 - 1e-4)))
