"""The functions that fit and scan. `varqtl COMMAND --help` explains each keyword."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from varqtl.api import runs
from varqtl.options import (
    ColocOptions,
    ControlOptions,
    FitOptions,
    MapOptions,
    Names,
    TableSource,
    TableSources,
)

if TYPE_CHECKING:
    from varqtl.results.opened import Results


@runs("pipeline.run")
def run(
    cells: Any,
    *,
    donor: str,
    genotypes: Any,
    genes: TableSource,
    out: str | Path,
    donor_map: TableSource | None = None,
    kinship: TableSource | None = None,
    covariates: TableSources | None = None,
    donor_covariates: Names = (),
    window: int = MapOptions.window,
    maf: float = MapOptions.maf,
    min_r2: float = MapOptions.min_r2,
    keep_filtered: bool = False,
    method: str = MapOptions.method,
    test: str = MapOptions.test,
    permutations: int = MapOptions.permutations,
    pcs: int | None = None,
    contamination: float | None = None,
    region: str | None = None,
    gene_list: Names | Path = (),
    group: Names = (),
    bgen_effect_allele: str = MapOptions.bgen_effect_allele,
    traits: Names = MapOptions.traits,
    fdr: float = MapOptions.fdr,
    conditional: bool = False,
    context: Names = (),
    reference: Any = None,
    finemap: bool = False,
    trans: bool = False,
    trans_pcs: bool = False,
    cell_metadata: str | Path | None = None,
    confounders: Names = (),
    size_factor: str | None = None,
    layer: str | None = None,
    by: Names | None = None,
    model: str = FitOptions.model,
    min_cells: int = FitOptions.min_cells,
    diagnostics: bool = False,
    categorical: Names = (),
    numeric: Names = (),
    seed: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
) -> Results:
    """Fit, map and report, in one go.

    CELLS is one or more files of raw UMI counts.
    """


@runs("analyses.fit.run")
def fit(
    cells: Any,
    *,
    donor: str,
    out: str | Path,
    cell_metadata: str | Path | None = None,
    confounders: Names = (),
    size_factor: str | None = None,
    layer: str | None = None,
    by: Names | None = None,
    model: str = FitOptions.model,
    min_cells: int = FitOptions.min_cells,
    diagnostics: bool = False,
    categorical: Names = (),
    numeric: Names = (),
    seed: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
) -> Results:
    """Estimate each donor's latent mean, variance and dispersion.

    CELLS is one or more files of raw UMI counts.
    """


@runs("pipeline.map")
def map(
    folder: str | Path | Results | None = None,
    *,
    genotypes: Any = None,
    genes: TableSource | None = None,
    phenotypes: str | Path | None = None,
    out: str | Path | None = None,
    donor_map: TableSource | None = None,
    kinship: TableSource | None = None,
    covariates: TableSources | None = None,
    donor_covariates: Names = (),
    window: int = MapOptions.window,
    maf: float = MapOptions.maf,
    min_r2: float = MapOptions.min_r2,
    keep_filtered: bool = False,
    method: str = MapOptions.method,
    test: str = MapOptions.test,
    permutations: int = MapOptions.permutations,
    pcs: int | None = None,
    contamination: float | None = None,
    region: str | None = None,
    gene_list: Names | Path = (),
    group: Names = (),
    bgen_effect_allele: str = MapOptions.bgen_effect_allele,
    traits: Names = MapOptions.traits,
    fdr: float = MapOptions.fdr,
    conditional: bool = False,
    context: Names = (),
    reference: Any = None,
    finemap: bool = False,
    trans: bool = False,
    trans_pcs: bool = False,
    no_report: bool = False,
    categorical: Names = (),
    numeric: Names = (),
    seed: int = 0,
    threads: int | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
) -> Results:
    """Scan fits, or bulk phenotypes, for cis QTLs.

    FOLDER is one that `fit` wrote. A first scan needs the genotypes and, with fits, the genes.
    Without genotypes, all that is not given is taken from the scan in FOLDER.
    """


@runs("analyses.control.run")
def control(
    folder: str | Path | Results,
    *,
    shuffles: int = ControlOptions.shuffles,
    out: str | Path | None = None,
    genotypes: Any = None,
    genes: TableSource | None = None,
    donor_map: TableSource | None = None,
    kinship: TableSource | None = None,
    covariates: TableSources | None = None,
    donor_covariates: Names | None = None,
    window: int | None = None,
    maf: float | None = None,
    min_r2: float | None = None,
    keep_filtered: bool | None = None,
    method: str | None = None,
    test: str | None = None,
    permutations: int | None = None,
    pcs: int | None = None,
    contamination: float | None = None,
    region: str | None = None,
    gene_list: Names | Path | None = None,
    group: Names | None = None,
    bgen_effect_allele: str | None = None,
    categorical: Names | None = None,
    numeric: Names | None = None,
    seed: int | None = None,
    threads: int | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
) -> Results:
    """Count false dispersion QTLs on your own cells.

    Shuffles the genotypes, plants a mean effect by thinning the counts, and scans with every
    method. Each dispersion hit is then false. Options default to those of the scan in FOLDER.
    """


@runs("analyses.coloc.run")
def coloc(
    folder: str | Path | Results,
    *,
    gwas: str | Path | Sequence[str | Path],
    p12: float = ColocOptions.p12,
    prior_sd: float | None = None,
    threads: int | None = None,
    overwrite: bool = False,
) -> Results:
    """Ask which QTLs share their causal variant with a GWAS.

    FOLDER holds a scan, whose hits are fine-mapped first if need be. Each GWAS joins those that
    the folder already has.
    """
