"""Find the donors, cells or effect that give a study the power that is asked for."""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy import special

from varqtl.planning.study import Study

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
