"""Give cells a state and a condition, and donors a sex, for genes and variants to act by."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from varqtl.arrays import FloatArray, IntArray

CONTEXTS = ("state", "condition", "sex")
# On ln mean, per SD of the state or between the two conditions.
_RESPONSES = {"state": 0.5, "condition": 0.7}
_RESPONSE_SD = 0.05  # between donors
_RESPONDING = 0.4


@dataclass(frozen=True)
class Contexts:
    donors: IntArray
    values: dict[str, FloatArray]  # by cell, centred, so that an interaction has no main effect

    @classmethod
    def draw(cls, donors: IntArray, rng: np.random.Generator) -> "Contexts":
        sexes = rng.permutation(donors.max() + 1) % 2
        values = {
            "state": rng.standard_normal(len(donors)).round(4),
            "condition": rng.integers(2, size=len(donors)) - 0.5,
            "sex": sexes[donors] - 0.5,
        }
        return cls(donors, values)

    @property
    def columns(self) -> dict[str, FloatArray | pd.Categorical]:
        levels = {"condition": ["control", "treated"], "sex": ["female", "male"]}
        return self.values | {
            name: pd.Categorical.from_codes((self.values[name] > 0).astype(int), own)
            for name, own in levels.items()
        }

    def factors(
        self, effects: dict[str, float], dosage: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """Return what multiplies each cell's mean, in a gene with these planted effects.

        A gene with an interaction responds to that context, and so do many that have no effect.
        """
        logs = np.zeros(len(self.donors))
        for name, values in self.values.items():
            slopes = effects.get(name, 0) * dosage
            if name in effects or (not effects and rng.random() < _RESPONDING):
                shared = _RESPONSES.get(name, 0) * rng.choice([-1, 1])
                slopes = slopes + shared * (1 + rng.normal(0, _RESPONSE_SD, len(dosage)))
            logs += slopes[self.donors] * values
        return np.exp(logs)
