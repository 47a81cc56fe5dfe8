"""Results do not depend on order, partitions, threads, a cluster, or being interrupted."""

import errno
import itertools
import os
import resource
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import varqtl
from varqtl.analyses.fit import store
from varqtl.folder import executors
from varqtl.scan import plan
from varqtl.simulation.cohort import simulate_cohort
from varqtl.simulation.files import as_anndata, write_vcf
from varqtl.simulation.recipe import Recipe
from varqtl.stats.permutation.scan import WindowTest


def assert_same(one, other, exact=True):
    for name in ("fits.parquet", "confounders.parquet", "nominal.parquet", "scan/qtls.parquet"):
        tables = [pd.read_parquet(Path(folder) / name) for folder in (one, other)]
        keys = [key for key in ("group", "gene_id", "trait") if key in tables[0]]
        ordered = (table.sort_values(keys, kind="stable", ignore_index=True) for table in tables)
        pd.testing.assert_frame_equal(*ordered, check_exact=exact, rtol=1e-5)


def test_order_partitions_and_threads_change_nothing(tmp_path, monkeypatch):
    cohort = simulate_cohort(Recipe(donors=50, genes=16, variants=8, dispersion_effect=1.2))
    cells = as_anndata(cohort)
    cells.obs["cell_type"] = np.where(np.arange(cells.n_obs) % 2, "a", "b")

    def run(name, threads, order):
        samples = order(50)
        blocks = [(cohort.variants, cohort.dosages[:, samples])]
        write_vcf(tmp_path / f"{name}.vcf.gz", list(cohort.covariates.index[samples]), blocks)
        shuffled = cells[order(cells.n_obs)][:, order(16)].copy()
        common = {"out": tmp_path / name, "threads": threads}
        varqtl.fit(
            shuffled, donor="donor", size_factor="total_molecules", confounders="batch", **common
        )
        genes = cohort.genes.drop(columns="tss").iloc[order(16)]
        return varqtl.map(
            tmp_path / name, genotypes=tmp_path / f"{name}.vcf.gz", genes=genes, **common
        )

    plain = run("plain", 1, np.arange)
    assert plain.qtls["p_mean_matched"].notna().any()
    assert_same(plain, run("shuffled", 3, np.random.default_rng(0).permutation))
    monkeypatch.setattr(store, "entries_per_task", lambda *sizes: 9000)
    monkeypatch.setattr(plan, "_DOSAGES_PER_PART", 1)
    split = run("split", 2, np.arange)
    assert split.store.n_partitions > plain.store.n_partitions
    assert len(split.scan.parts) > len(plain.scan.parts)
    assert_same(plain, split, exact=False)


def test_a_full_disk_at_any_write_loses_nothing(
    scanned, fit_arguments, map_arguments, tmp_path, monkeypatch
):
    """Each attempt gets one more file into place than the last, and then finds the disk full."""
    moved = []

    def failing(move):
        def attempt(self, target):
            if next(budget) <= 0:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            moved.append(Path(target))
            return move(self, target)

        return attempt

    for name in ("replace", "rename"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    allowed, failures = 1, 0
    while not (tmp_path / "qtls.tsv").exists() or (tmp_path / ".work").exists():
        budget, before = itertools.count(allowed, -1), set(moved)
        try:
            varqtl.map(
                varqtl.fit(**fit_arguments, out=tmp_path, threads=1), **map_arguments, threads=1
            )
        except OSError:
            failures += 1
            allowed = 1 if set(moved) - before else 2 * allowed
    assert failures > 25
    assert_same(scanned, tmp_path)
    assert not list(tmp_path.rglob(".*"))
    partitions = [path for path in moved if path.parent.name in (".fits.parquet", ".leads")]
    assert len(partitions) == len(set(partitions)) > 2


@pytest.fixture(scope="module")
def larger(tmp_path_factory):
    """A study with many partitions, its command line, and its uninterrupted results."""
    folder = tmp_path_factory.mktemp("larger")
    study = varqtl.simulate(folder / "in", donors=100, cells=60, genes=400, variants=10)
    fit = {"donor": "donor", "size_factor": "total_molecules", "confounders": "batch"}
    files = {"genotypes": study.genotypes, "genes": study.genes}
    words = [f"--{name.replace('_', '-')}={value}" for name, value in (fit | files).items()]
    expected = varqtl.map(varqtl.fit(study.cells, **fit, out=folder / "out"), **files)
    return (
        fit | {"cells": study.cells},
        files,
        [sys.executable, "-m", "varqtl", "run", study.cells, *words],
        expected,
    )


def wait_for(folder, pattern, going=lambda: True):
    deadline = time.monotonic() + 240
    while not any(folder.glob(pattern)):
        assert going()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_killed_runs_continue_from_their_finished_partitions(larger, tmp_path):
    *_, words, expected = larger
    words = [*words, "--out", tmp_path, "--threads", "1"]
    stamps = {}
    for pattern in (
        ".work/fit/.store/*",
        ".work/fit/.fits.parquet/part-00002*",
        ".work/map/.scan/genotypes/part*",
        ".work/map/.scratch/.leads/part-00005*",
    ):
        with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
            wait_for(tmp_path, pattern, lambda: process.poll() is None)
            process.kill()
        assert not (tmp_path / "qtls.tsv").exists()
        assert not (tmp_path / "nominal.parquet").exists()
        stamps = {
            p.name: p.stat().st_mtime_ns for p in tmp_path.glob(".work/fit/.fits.parquet/part-*")
        } or stamps

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    stopped = subprocess.run(words, capture_output=True, text=True, preexec_fn=limit_files)
    assert stopped.returncode == 2
    assert "run the same command" in stopped.stderr
    subprocess.run(words, check=True, capture_output=True)
    assert_same(expected, tmp_path)
    assert not list(tmp_path.rglob(".*"))
    assert len(stamps) >= 3
    assert stamps == {
        name: (tmp_path / "fits.parquet" / name).stat().st_mtime_ns for name in stamps
    }


def test_helper_processes_give_the_results_of_threads(larger, tmp_path, monkeypatch):
    _, files, _, expected = larger
    scan, here = WindowTest.scan_all, []

    def after_the_helper(*arguments):
        wait_for(tmp_path, ".work/map/.scratch/.leads/part-*")
        here.extend(arguments[1])
        return scan(*arguments)

    monkeypatch.setattr(executors, "TESTS_PER_PROCESS", 1)
    monkeypatch.setattr(WindowTest, "scan_all", after_the_helper)
    results = varqtl.map(expected, **files, out=tmp_path, threads=2)
    assert 0 < len(here) < len(results.qtls)
    pd.testing.assert_frame_equal(results.qtls, expected.qtls)
    pd.testing.assert_frame_equal(results.nominal(), expected.nominal())


def test_a_cluster_that_loses_a_worker_gives_the_results_of_threads(larger, tmp_path):
    distributed = pytest.importorskip("distributed")
    fit, files, _, expected = larger
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=tmp_path,
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        out, killed = tmp_path / "out", []

        def kill_a_worker(pattern):
            victim = next(iter(client.run(os.getpid).values()))
            wait_for(out, pattern)
            os.kill(victim, 9)
            killed.append(victim)

        steps = {
            ".work/fit/.fits.parquet/part-*": lambda: varqtl.fit(**fit, out=out, scheduler=client),
            ".work/map/.nominal.parquet/part-*": lambda: varqtl.map(
                out, **files, scheduler=cluster.scheduler_address
            ),
        }
        for pattern, step in steps.items():
            client.wait_for_workers(2, timeout=120)
            killer = threading.Thread(target=kill_a_worker, args=[pattern], daemon=True)
            killer.start()
            step()
            killer.join()
    assert len(set(killed)) == 2
    assert_same(expected, out)


def test_a_scheduler_that_ends_stops_the_run_and_a_rerun_finishes_it(
    scanned, map_arguments, tmp_path
):
    distributed = pytest.importorskip("distributed")
    words = [f"--{name}={value}" for name, value in (map_arguments | {"out": tmp_path}).items()]
    words = [sys.executable, "-m", "varqtl", "map", scanned.path, *words, "--no-report"]
    local = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=0, processes=False, **local) as cluster:
        asked = [*words, "--scheduler", cluster.scheduler_address]
        job = subprocess.Popen(asked, stderr=subprocess.PIPE, text=True)
        while not cluster.scheduler.tasks and job.poll() is None:
            time.sleep(0.1)
    said = job.communicate(timeout=120)[1]
    assert (job.returncode, "Traceback" in said, said.count("lost")) == (1, False, 1), said
    assert not (tmp_path / "qtls.tsv").exists()
    assert varqtl.map(scanned, **map_arguments, out=tmp_path).qtls.equals(scanned.qtls)
