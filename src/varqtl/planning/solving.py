"""Find the donors, cells or effect that give a study the power that is asked for."""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy import special

from varqtl.planning.study import Study

Power = Callable[[Study], float]

RANGES = {"donors": (20, 10_000_000), "cells": (10, 100_000), "effect": (1e-4, 3.0)}
_ROUNDS = 7
# Simulated power is accepted from the target up to this many normal quantiles above it.
_WINDOW = 0.16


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


def refine(study: Study, name: str, target: float, formula: Power, measured: Power) -> Study:
    """Do as `solve` does for a `measured` power that is slow and noisy, led by a `formula`."""
    aim, gaps, tried = _quantile(target), [], {}
    found = solve(study, name, target, formula)
    for _ in range(_ROUNDS):
        tried[found] = measured(found)
        excess = _quantile(tried[found]) - aim
        if 0 <= excess <= _WINDOW:
            return found
        gaps.append(_quantile(tried[found]) - _quantile(formula(found)))
        # Until some study has reached the target, each round aims a little higher.
        margin = _WINDOW / 2 * (1 if max(tried.values()) >= target else len(gaps))
        found = solve(study, name, special.ndtr(aim + margin - np.mean(gaps[-2:])), formula)
        if found in tried:
            break
    reached = [each for each, power in tried.items() if power >= target]
    if reached:
        return min(reached, key=lambda each: getattr(each, name))
    return max(tried, key=tried.__getitem__)


def _quantile(power: float) -> float:
    return float(special.ndtri(np.clip(power, 1e-4, 1 - 1e-4)))
