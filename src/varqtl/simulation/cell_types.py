"""Sort cells into types, which differ in abundance and expression, and share only some eQTLs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from varqtl.arrays import FloatArray, IntArray

# On the log scale: between donors in a type's abundance, and between types in a gene's mean.
_ABUNDANCE_SD, _LEVEL_SD = 0.3, 0.3


@dataclass(frozen=True)
class CellTypes:
    count: int
    donors: IntArray  # by cell
    types: IntArray  # by cell

    @classmethod
    def draw(
        cls, count: int, donors: IntArray, rng: np.random.Generator, qtls: Sequence[FloatArray] = ()
    ) -> "CellTypes":
        """The second type is half as common as the first, the third a third as common, …

        `qtls` are added to the donors' ln abundances of the last type, the last but one, and so on.
        """
        logs = rng.normal(-np.log1p(np.arange(count)), _ABUNDANCE_SD, (donors.max() + 1, count))
        for place, shifts in enumerate(qtls, 1):
            logs[:, -place] += shifts
        bounds = np.exp(logs).cumsum(axis=1)
        drawn = rng.random(len(donors)) * bounds[donors, -1]
        return cls(count, donors, (bounds[donors] < drawn[:, None]).sum(axis=1))

    def home(self, turn: int) -> int | None:
        """Return the one type of the `turn`th eQTL. Three in four have none, and act in all."""
        return turn // 4 % self.count if turn % 4 == 3 else None

    def factors(
        self, shifts: FloatArray, home: int | None, donor_sd: float, rng: np.random.Generator
    ) -> FloatArray:
        """Return what multiplies each cell's mean in one gene.

        Each donor's mean already holds the eQTL's `shifts`. They are taken out again of the types
        other than its `home`.
        """
        logs = rng.normal(rng.normal(0, _LEVEL_SD, self.count), donor_sd, (len(shifts), self.count))
        if home is not None:
            logs -= np.outer(shifts, np.arange(self.count) != home)
        return np.exp(logs[self.donors, self.types])
