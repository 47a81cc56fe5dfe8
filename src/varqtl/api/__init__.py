"""The public functions. `varqtl COMMAND --help` explains each keyword.

Each loads what it needs when it is called, so that `--help` need not wait for NumPy and numba.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from varqtl.analyses import ADDED_TO_MAP
from varqtl.analyses.cis.spec import MapOptions
from varqtl.analyses.coloc.spec import ColocOptions, GwasFiles
from varqtl.analyses.compare.spec import CompareOptions
from varqtl.analyses.control.spec import CONTROL, ControlOptions
from varqtl.analyses.fit.spec import FIT
from varqtl.analyses.meta.spec import CohortFiles, MetaOptions
from varqtl.analyses.power.spec import PowerOptions
from varqtl.analyses.replicate.spec import StudyFiles
from varqtl.api.keywords import with_keywords
from varqtl.api.simulation_options import SimulationOptions
from varqtl.exports.spec import ExportOptions
from varqtl.folder.analysis import Request
from varqtl.options import (
    REQUIRED,
    FitOptions,
    Options,
    Running,
    ScanFiles,
    TableSources,
    covariates_option,
    option,
    seed_option,
    switch,
    threads_option,
)

if TYPE_CHECKING:
    import pandas as pd

    from varqtl.analyses.power.pilot import PilotPlan
    from varqtl.analyses.power.plan import Plan
    from varqtl.api.studies import Demo, Simulation
    from varqtl.results import Results

_FURTHER = [each.options for each in ADDED_TO_MAP]
_out = partial(option, REQUIRED, "DIR", "The folder to write.")
_metadata = partial(option, None, "FILE", "A table that adds columns to the cells, by barcode.")


@with_keywords(without=["phenotypes"], required=["genotypes", "genes"], further=_FURTHER)
def run(
    cells: Any,
    *,
    out: str | Path = _out(),
    fitting: FitOptions,
    cell_metadata: str | Path | None = _metadata(),
    files: ScanFiles,
    options: MapOptions,
    further: Sequence[Options],
    running: Running,
) -> Results:
    """Fit, map and report, in one go.

    CELLS is one or more files of raw UMI counts.
    """
    from varqtl.api import mapping, steps
    from varqtl.scan.cells import Cells

    opened, folder = Cells.open(cells, cell_metadata, fitting), steps.folder_for(out, FIT, running)
    fits = Request(FIT, opened.options, {"cells": opened.fingerprint()}, opened, running.overwrite)
    scans = mapping.of_cells(opened, folder, files, options, further, running)
    return steps.complete(folder, [fits, *scans], running, report=True)


@with_keywords(without=["no_report"])
def fit(
    cells: Any,
    *,
    out: str | Path = _out(),
    options: FitOptions,
    cell_metadata: str | Path | None = _metadata(),
    running: Running,
) -> Results:
    """Estimate each donor's true mean, variance and dispersion.

    CELLS is one or more files of raw UMI counts.
    """
    from varqtl.api import steps
    from varqtl.readers.columns import check_stated
    from varqtl.scan.cells import Cells

    opened, folder = Cells.open(cells, cell_metadata, options), steps.folder_for(out, FIT, running)
    check_stated(options.confounders, options.categorical, options.numeric)
    fits = Request(FIT, opened.options, {"cells": opened.fingerprint()}, opened, running.overwrite)
    return steps.complete(folder, [fits], running)


@with_keywords(further=_FURTHER)
def map(
    folder: str | Path | Results | None = None,
    *,
    files: ScanFiles,
    out: str | Path | None = option(None, "DIR", "Write here, and leave FOLDER as it is."),
    options: MapOptions,
    further: Sequence[Options],
    running: Running,
) -> Results:
    """Scan fits, or bulk phenotypes, for cis QTLs.

    FOLDER is one that `fit` wrote. A first scan needs the genotypes and, with fits, the genes.
    Without genotypes, all that is not given is taken from the scan in FOLDER. A new step joins
    those that are there. A changed option redoes its step, and then those that depend on it.
    """
    from varqtl.api import mapping, steps

    target, scans = mapping.of_folder(folder, out, files, options, further, running)
    return steps.complete(target, scans, running, report=steps.reports_in(out))


@with_keywords(without=["phenotypes", "no_report", "drop"], inherited=CONTROL.followed)
def control(
    folder: str | Path | Results,
    *,
    out: str | Path | None = option(None, "DIR", "Write here, not into FOLDER."),
    files: ScanFiles,
    options: ControlOptions,
    running: Running,
) -> Results:
    """Count false dispersion QTLs on your own cells.

    Shuffles the genotypes, plants a mean effect by thinning the counts, and scans with every
    method. Each dispersion hit is then false. Options default to those of the scan in FOLDER.
    """
    from varqtl.analyses.control.run import request
    from varqtl.api import steps
    from varqtl.results import folder_of

    source, target = folder_of(folder), folder_of(out or folder)
    asked = request(source, target, files, options, running.overwrite)
    return steps.complete(target, [asked], running)


@with_keywords()
def coloc(
    folder: str | Path | Results,
    *,
    files: GwasFiles,
    options: ColocOptions,
    threads: int | None = threads_option(),
    overwrite: bool = switch("Drop the GWAS that the folder already has."),
) -> Results:
    """Ask which QTLs share their causal variant with a GWAS.

    FOLDER holds a scan, whose hits are fine-mapped first if need be. Each GWAS joins those that
    the folder already has.
    """
    from varqtl.analyses.coloc.run import requests
    from varqtl.api import steps
    from varqtl.results import folder_of

    target = folder_of(folder)
    return steps.complete(target, requests(target, files, options, overwrite), Running(threads))


@with_keywords()
def replicate(
    folder: str | Path | Results,
    *,
    files: StudyFiles,
    threads: int | None = threads_option(),
    overwrite: bool = switch("Drop the studies that the folder already has."),
) -> Results:
    """Look the hits up in another study.

    FOLDER holds a scan. A study is another results folder, or statistics as the eQTL Catalogue,
    GTEx, tensorQTL, QTLtools, LIMIX, eQTLGen or OneK1K give them. Each joins those that the folder
    already has.
    """
    from varqtl.analyses.replicate.run import request
    from varqtl.api import steps
    from varqtl.results import folder_of

    target = folder_of(folder)
    return steps.complete(target, [request(target, files, overwrite)], Running(threads))


@with_keywords()
def meta(
    cohorts: Any,
    *,
    out: str | Path = _out(),
    files: CohortFiles,
    options: MetaOptions,
    running: Running,
) -> Results:
    """Combine cohorts in a meta-analysis.

    Each of COHORTS is a folder that holds a scan, or a file from `varqtl export --format meta`. The
    first gives the genes, variants and groups their names.
    """
    from varqtl.analyses.meta.run import requests
    from varqtl.api import steps
    from varqtl.results import folder_of

    asked = requests(cohorts, target := folder_of(out), files, options, running)
    return steps.complete(target, asked, running, report=True)


@with_keywords()
def compare(
    cells: Any,
    *,
    out: str | Path = _out(),
    fitting: FitOptions,
    cell_metadata: str | Path | None = _metadata(),
    options: CompareOptions,
    covariates: TableSources | None = covariates_option(),
    running: Running,
) -> Results:
    """Test mean, variance and dispersion between conditions.

    CELLS is one or more files of raw UMI counts. Donors are the replicates, and those that have
    both conditions are paired.
    """
    from varqtl.analyses.compare.run import request
    from varqtl.api import steps
    from varqtl.scan.cells import Cells

    opened = Cells.open(cells, cell_metadata, fitting)
    fits = Request(FIT, opened.options, {"cells": opened.fingerprint()}, opened, running.overwrite)
    asked = request(opened, options, covariates, running.overwrite)
    folder = steps.folder_for(out, asked.analysis, running)
    return steps.complete(folder, [fits, asked], running, report=True)


@with_keywords()
def report(folder: str | Path | Results) -> Results:
    """Write FOLDER/report.html again.

    It is one file that opens offline, and covers whichever steps have finished in FOLDER.
    """
    from varqtl.api import steps
    from varqtl.results import Results

    results = Results(folder)
    steps.write_report(results.folder)
    return results


@with_keywords()
def export(folder: str | Path | Results, *, options: ExportOptions) -> pd.DataFrame:
    """Write fits, traits and statistics for other tools, and list the files.

    Fits go to AnnData (h5ad), traits to a phenotype BED file (tensorqtl, qtltools), nominal
    statistics to indexed text for coloc (sumstats), and effects by group to mashr. On request, each
    hit's z scores go with their LD to susieR (ld), the tables, figures and methods to a paper
    (supplement), and one file with nothing of any one donor to a meta-analysis (meta).
    """
    from varqtl.exports.export import write_exports
    from varqtl.results import Results

    return write_exports(Results(folder), options)


@with_keywords()
def power(pilot: str | Path | Results | None = None, *, options: PowerOptions) -> Plan | PilotPlan:
    """Work out the donors and cells that a QTL needs.

    Give three of donors, cells, effect and power, and the fourth is worked out.

    With PILOT, a folder of fits, it tells in what share of those genes the effect could be found,
    and how best to split the cells between donors. The defaults are then the pilot's donors, cells
    and spread, an effect of 0.3 and a power of 0.8.
    """
    from varqtl.analyses.power.run import plan_power
    from varqtl.results import folder_of

    return plan_power(None if pilot is None else folder_of(pilot), options)


@with_keywords()
def simulate(out: str | Path, *, options: SimulationOptions) -> Simulation:
    """Write a cohort with planted QTLs as ordinary input files."""
    from varqtl.api.studies import checked_recipe, write_study

    return write_study(checked_recipe(options.chosen), Path(out))


@with_keywords()
def demo(
    out: str | Path = "varqtl-demo",
    *,
    seed: int = seed_option(),
    threads: int | None = threads_option(),
) -> Demo:
    """Simulate a cohort, analyse it, and check the hits."""
    from varqtl.api.studies import ANALYSIS, Demo, demo_study

    study = demo_study(Path(out) / "inputs", seed)
    files = {name: getattr(study, name) for name in ("cells", "genotypes", "genes", "covariates")}
    run(**files, **ANALYSIS, out=out, seed=seed, threads=threads)
    return Demo(Path(out), study)
