"""A run reads the files that it was given, as they were when it began."""

import os
import shutil

import anndata
import pandas as pd
import pytest

import varqtl
from tests.executors import Scripted
from tests.readers import writers
from varqtl import InputError
from varqtl.analyses.fit import run as fits
from varqtl.readers.genotypes import open_genotypes

QUICK = {"traits": "mean", "permutations": 20, "threads": 1}


@pytest.fixture(scope="module")
def calls(small_study):
    genotypes = open_genotypes([small_study.genotypes])
    variants, dosages, _ = writers.read_genotypes(genotypes)
    return variants.assign(id=variants["variant"]), genotypes.samples, dosages


def before(monkeypatch, module, name, act):
    real = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: (act(), real(*arguments))[1])


@pytest.mark.parametrize("keep_times", [False, True])
def test_genotypes_that_are_reordered_during_a_scan_leave_nothing(
    scanned, small_study, calls, tmp_path, keep_times
):
    variants, samples, dosages = calls
    writers.write_plink1(*calls, bed := tmp_path / "g.bed")

    def reorder():
        times = {file: file.stat().st_mtime_ns for file in tmp_path.glob("g.*")}
        writers.write_plink1(variants, samples[::-1], dosages[:, ::-1], bed)
        for file, time in times.items() if keep_times else ():
            os.utime(file, ns=(time, time))

    arguments = QUICK | {"genotypes": bed, "genes": small_study.genes, "out": tmp_path / "out"}
    with pytest.raises(InputError, match=r"g\.b.*changed or moved while"):
        varqtl.map(scanned, **arguments, scheduler=Scripted(0, lambda _: reorder()))
    assert {path.name for path in (tmp_path / "out").iterdir()} <= {"run.json", "run.lock"}
    found = varqtl.map(scanned, **arguments).nominal()
    assert list(found["beta"]) == pytest.approx(list(scanned.nominal(trait="mean")["beta"]), 1e-4)


def test_cells_that_change_before_they_are_stored_leave_nothing(
    fit_arguments, tmp_path, monkeypatch
):
    cells = anndata.read_h5ad(fit_arguments["cells"])[:, :3].copy()
    cells.write_h5ad(file := tmp_path / "cells.h5ad")
    before(monkeypatch, fits, "write_store", lambda: cells[::-1].copy().write_h5ad(file))
    with pytest.raises(InputError, match=r"cells\.h5ad: this was changed"):
        varqtl.fit(**fit_arguments | {"cells": file}, out=tmp_path / "out", threads=1)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["run.lock"]


def test_new_permissions_are_no_change_and_stored_cells_may_go(
    scanned, fit_arguments, tmp_path, monkeypatch
):
    file = shutil.copy(fit_arguments["cells"], tmp_path / "cells.h5ad")
    before(monkeypatch, fits, "write_store", lambda: file.chmod(0o400))
    removing = Scripted(0, lambda _: file.unlink())
    found = varqtl.fit(**fit_arguments | {"cells": file}, out=tmp_path / "out", scheduler=removing)
    pd.testing.assert_frame_equal(found.fits(), scanned.fits())


def test_workers_in_another_directory_read_the_callers_files(
    scanned, small_study, calls, tmp_path, monkeypatch
):
    distributed = pytest.importorskip("distributed")
    variants, samples, dosages = calls
    names = ["g.vcf.gz", "g.bcf", "g.bed", "two.pgen", "g.bgen"]
    for place, order in (("here", 1), ("there", -1)):
        (folder := tmp_path / place).mkdir()
        data = variants, samples, dosages[:, ::order]
        writers.write_vcf(*data, folder / "g.vcf")
        writers.to_bcf(folder / "g.vcf")
        writers.compress(folder / "g.vcf")
        for write, name in zip(
            (writers.write_plink1, writers.write_plink2, writers.write_bgen), names[2:], strict=True
        ):
            write(*data, folder / name)
    monkeypatch.chdir(tmp_path / "here")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        client.run(os.chdir, tmp_path / "there")
        for name in names:
            options = {"genes": small_study.genes, "gene_list": "gene04", "scheduler": client}
            found = varqtl.map(scanned, genotypes=name, out=f"{name}.out", **options, **QUICK)
            expected = scanned.nominal(gene="gene04", trait="mean")["beta"].abs()
            assert list(found.nominal()["beta"].abs()) == pytest.approx(list(expected), 1e-3)
