"""Every trait, and how it is tested. `--help` reads this file, so it imports nothing heavy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Trait:
    """`name` is also its field in the records. Only values with a sampling variance are clipped."""

    name: str
    unit: str  # of `beta`, with the default method
    of_spread: bool = False  # it takes several molecules of a donor to see it
    clipped: bool = False
    guarded: bool = False
    shares_errors: bool = False  # an error in a batch's fitted effect moves all its donors
    flattens: bool = False  # with a slope, it is ln(r + c), on which large effects need a refit


MEAN = Trait("mean", "ln mean", shares_errors=True, flattens=True)
VARIANCE = Trait("variance", "variance / gene's average²", of_spread=True, guarded=True)
DISPERSION = Trait("dispersion", "dispersion", of_spread=True, clipped=True, guarded=True)
BULK = Trait("phenotype", "units of the file")

KINDS = {trait.name: trait for trait in (MEAN, VARIANCE, DISPERSION, BULK)}
# The names of those that are made from cells.
TRAITS = tuple(name for name in KINDS if name != BULK.name)
