"""The functions that need no genotypes: comparing conditions, planning and simulating a study."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from varqtl.api import runs
from varqtl.options import FitOptions, MapOptions, Names, TableSources
from varqtl.simulation.recipe import Range, Recipe

if TYPE_CHECKING:
    from varqtl.analyses.power.pilot import PilotPlan
    from varqtl.analyses.power.plan import Plan
    from varqtl.pipeline.simulate import Demo, Simulation
    from varqtl.results.opened import Results


@runs("analyses.compare.run")
def compare(
    cells: Any,
    *,
    donor: str,
    condition: str,
    reference: Any,
    out: str | Path,
    covariates: TableSources | None = None,
    donor_covariates: Names = (),
    traits: Names = MapOptions.traits,
    fdr: float = MapOptions.fdr,
    contamination: float | None = None,
    cell_metadata: str | Path | None = None,
    confounders: Names = (),
    size_factor: str | None = None,
    layer: str | None = None,
    by: Names | None = None,
    model: str = FitOptions.model,
    min_cells: int = FitOptions.min_cells,
    diagnostics: bool = False,
    no_report: bool = False,
    categorical: Names = (),
    numeric: Names = (),
    seed: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
) -> Results:
    """Test mean, variance and dispersion between conditions.

    CELLS is one or more files of raw UMI counts. Donors are the replicates, and those that have
    both conditions are paired.
    """


@runs("analyses.power.run")
def power(
    pilot: str | Path | Results | None = None,
    *,
    trait: str = "dispersion",
    donors: int | None = None,
    cells: int | None = None,
    effect: float | None = None,
    power: float | None = None,
    molecules: float = 0.6,
    dispersion: float = 0.4,
    maf: float = 0.3,
    donor_sd: float = 0.15,
    alpha: float = 5e-6,
    mean_effect: float = 0.0,
    contamination: float | None = None,
    total_cells: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Plan | PilotPlan:
    """Work out the donors and cells that a QTL needs.

    Give three of donors, cells, effect and power, and the fourth is worked out.

    With PILOT, a folder of fits, it tells in what share of those genes the effect could be found,
    and how best to split the cells between donors. The defaults are then the pilot's donors, cells
    and spread, an effect of 0.3 and a power of 0.8.
    """


@runs("pipeline.simulate")
def simulate(
    out: str | Path,
    *,
    donors: int = Recipe.donors,
    cells: int | Range = Recipe.cells,
    genes: int = Recipe.genes,
    variants: int = Recipe.variants,
    mean_qtls: int = Recipe.mean_qtls,
    dispersion_qtls: int = Recipe.dispersion_qtls,
    mean_effect: float = Recipe.mean_effect,
    dispersion_effect: float = Recipe.dispersion_effect,
    molecules: float | Range = Recipe.molecules,
    dispersion: float | Range = Recipe.dispersion,
    donor_sd: float = Recipe.donor_sd,
    family: str = Recipe.family,
    batches: int = Recipe.batches,
    covariates: int = Recipe.covariates,
    soup: float | Range = Recipe.soup,
    doublets: float | Range = Recipe.doublets,
    pool_size: int = Recipe.pool_size,
    interactions: int = Recipe.interactions,
    interaction_effect: float = Recipe.interaction_effect,
    seed: int = 0,
) -> Simulation:
    """Write a cohort with planted QTLs as ordinary input files."""


@runs("pipeline.simulate")
def demo(out: str | Path = "varqtl-demo", *, seed: int = 0, threads: int | None = None) -> Demo:
    """Simulate a cohort, analyse it, and check the hits."""
