import os
from pathlib import Path

import pytest
from click.testing import CliRunner

import varqtl
from varqtl.api import steps
from varqtl.cli import main


@pytest.fixture(scope="session", autouse=True)
def reports_in():
    """Spare the many scans with `out` their reports, which take seconds. Yield the real rule."""
    with pytest.MonkeyPatch.context() as patch:
        rule = steps.reports_in
        patch.setattr(steps, "reports_in", lambda out: False)
        yield rule


@pytest.fixture(scope="session")
def data():
    """The folder of real public data, which is not part of the repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("VARQTL_DATA", default))
    if not folder.is_dir():
        pytest.skip(f"no real data at {folder}; set VARQTL_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def small_study(tmp_path_factory):
    """The files of a cohort with strong planted QTLs. Do not change them."""
    return varqtl.simulate(
        tmp_path_factory.mktemp("study"),
        donors=80,
        cells=(30, 90),
        genes=24,
        variants=12,
        mean_qtls=3,
        dispersion_qtls=3,
        mean_effect=0.5,
        dispersion_effect=1.0,
    )


@pytest.fixture(scope="session")
def fit_arguments(small_study):
    return {"cells": small_study.cells, "donor": "donor", "size_factor": "total_molecules"}


@pytest.fixture(scope="session")
def map_arguments(small_study):
    return {"genotypes": small_study.genotypes, "genes": small_study.genes}


@pytest.fixture(scope="session")
def scanned(tmp_path_factory, fit_arguments, map_arguments):
    """The small study, fitted and scanned with the defaults. Do not write into it."""
    fits = varqtl.fit(**fit_arguments, out=tmp_path_factory.mktemp("scanned"))
    return varqtl.map(fits, **map_arguments)


@pytest.fixture
def command():
    """Run the command line in this process."""
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
