import os
import subprocess
import sys

import anndata
import numpy as np
import pytest

import varqtl
from varqtl.cli import main


@pytest.fixture
def words(small_study):
    files = ["--genotypes", small_study.genotypes, "--genes", small_study.genes]
    return [small_study.cells, "--donor", "donor", "--size-factor", "total_molecules", *files]


def test_help_loads_no_numerical_library():
    code = "import sys, varqtl.cli; print({'numpy', 'numba', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("name", main.commands)
def test_each_command_has_help_and_a_twin_in_python(command, name):
    assert command(name, "--help").exit_code == 0
    assert getattr(varqtl, name).__doc__


def test_a_run_says_what_it_did_and_a_second_one_compiles_nothing(command, words, tmp_path):
    summary = command("run", *words, "--confounders", "batch", "--out", tmp_path / "first").stdout
    for expected in (
        "24 genes",
        "80 donors",
        "batch is categorical",
        "of 24",
        "report.html, fits.parquet",
    ):
        assert expected in summary
    again = [
        sys.executable,
        "-m",
        "varqtl",
        "run",
        *words,
        "--confounders",
        "batch",
        "--out",
        tmp_path / "second",
    ]
    log = subprocess.check_output(again, env=os.environ | {"NUMBA_DEBUG_CACHE": "1"}, text=True)
    assert "data loaded from" in log
    assert "data saved to" not in log


def test_twelve_groups_fit_a_screen_and_a_later_step_prints_itself_alone(
    command, small_study, words, tmp_path
):
    cells = anndata.read_h5ad(small_study.cells)[:, :4].copy()
    cells.obs["cell_type"] = np.resize([f"type{n:02d}" for n in range(12)], len(cells))
    # Each group lacks other donors, and so loses other variants.
    cells = cells[
        (cells.obs["donor"].cat.codes % 12 != np.arange(len(cells)) % 12).to_numpy()
    ].copy()
    cells.write_h5ad(file := tmp_path / "cells.h5ad")
    quickly = ["--min-cells", 3, "--permutations", 50, "--traits", "mean", "--no-report"]
    summary = command("run", file, *words[1:], *quickly, "--maf", 0.3, "--out", tmp_path).stdout
    assert all(varqtl.Results(tmp_path).record["map"]["variants"]["groups"].values())
    assert summary.count("allele frequency") == 1
    assert summary.count("type0") + summary.count("type1") <= 1
    assert sum(len(line) // 100 + 1 for line in summary.splitlines()) <= 40
    *_, study, groups = summary.split("\n\n")
    assert "study-wide" in study
    assert "alone -> with the others' help" in groups
    added = command("map", tmp_path, "--finemap").stdout
    assert "Fine-mapped" in added
    assert [word for word in ("Fitted", "Scanned", "Hits", "qtls.tsv") if word in added] == []


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        (["--confounders", "bacth"], "batch"),
        (["--confounders", "batch", "--categorical", "bacth"], "Did you mean 'batch'"),
        (["--layer", "counts"], "counts.h5ad"),
        (["--covariates", "absent.tsv"], "absent.tsv"),
        (["--method", "best"], "Choose from weighted"),
        (["--threads", "0"], "--threads is 0"),
        (["--scheduler", "nonsense://"], "no Dask scheduler answers"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(command, words, tmp_path, extra, expected):
    outcome = command("run", *words, *extra, "--out", tmp_path / "out")
    assert outcome.exit_code == 2
    assert expected in outcome.stderr
    assert len(outcome.output.strip().splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_a_folder_that_lacks_a_step_says_which_command_to_run(command, small_study, tmp_path):
    outcome = command(
        "map", tmp_path, "--genotypes", small_study.genotypes, "--genes", small_study.genes
    )
    assert outcome.exit_code == 2
    assert "varqtl fit" in outcome.stderr


def test_simulate_keeps_the_users_files(command, tmp_path):
    (tmp_path / "genes.tsv").write_text("mine")
    assert command("simulate", "--out", tmp_path).exit_code == 2
    assert (tmp_path / "genes.tsv").read_text() == "mine"
