"""A planned study of one gene and one variant, and cohorts drawn from it."""

from dataclasses import dataclass

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.simulation.expression import draw_counts
from varqtl.traits.contamination import ASSUMED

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
