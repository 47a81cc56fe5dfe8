"""A run that fails, or that replaces another, loses nothing."""

import gzip
import os
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest

import varqtl
from varqtl import InputError
from varqtl.folder.folder import Folder
from varqtl.results import ownership, replacing
from varqtl.results.steps import STEPS
from varqtl.scan.walk import PartScanner

QUICK = {"gene_list": "gene04,gene05,gene24", "permutations": 20, "threads": 1}
PAGE = "<title>x · varqtl report</title>"


def contents(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


@pytest.fixture
def copy(scanned, tmp_path, monkeypatch):
    monkeypatch.setattr("varqtl.reporting.page.render", lambda results: PAGE + results.summary())
    return varqtl.report(shutil.copytree(scanned.path, tmp_path / "results")).path


@pytest.fixture
def bad_late(map_arguments, tmp_path):
    """The study's genotypes, with a call that makes no sense in a record of the last gene."""
    lines = gzip.decompress(map_arguments["genotypes"].read_bytes()).decode().splitlines()
    lines[-2] = lines[-2].rpartition("\t")[0] + "\tx/y"
    (tmp_path / "bad.vcf").write_text("\n".join(lines) + "\n")
    return map_arguments | {"genotypes": tmp_path / "bad.vcf"}


@pytest.mark.parametrize("refit", [False, True])
def test_an_overwrite_that_meets_a_bad_record_leaves_the_folder_as_it_was(
    copy, bad_late, fit_arguments, refit, monkeypatch
):
    monkeypatch.setattr("varqtl.scan.inputs.ScanInputs._find_a_variant", lambda _: None)
    before, again = contents(copy), bad_late | QUICK | {"overwrite": True}
    command = varqtl.run if refit else varqtl.map
    with pytest.raises(InputError, match=r"bad\.vcf"):
        command(**again, **(fit_arguments | {"out": copy} if refit else {"folder": copy}))
    assert contents(copy) == before
    assert not list(copy.glob(".*"))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_overwrite_keeps_the_old_results_and_is_continued(
    copy, scanned, command, monkeypatch, how
):
    scanned_parts, scan = [], PartScanner.__call__

    def interrupted_once(scanner, part):
        scanned_parts.append(part)
        if len(scanned_parts) == 3:
            signal.raise_signal(how)
        scan(scanner, part)

    monkeypatch.setattr(PartScanner, "__call__", interrupted_once)
    page = (copy / "report.html").read_bytes()
    words = ("map", copy, "--permutations", 20, "--traits", "mean", "--threads", 1, "--overwrite")
    stopped = command(*words)
    assert stopped.exit_code
    assert "are kept" in stopped.output
    pd.testing.assert_frame_equal(varqtl.Results(copy).nominal(), scanned.nominal())
    assert (copy / "report.html").read_bytes() == page
    assert command(*words).exit_code == 0
    assert scanned_parts[:4] == [0, 1, 2, 2]
    assert set(varqtl.Results(copy).qtls["trait"]) == {"mean"}
    assert (copy / "report.html").read_bytes() != page
    assert not list(copy.glob(".*"))


def test_a_kill_at_any_move_leaves_the_old_results_or_the_new(copy, tmp_path, monkeypatch):
    (copy / "scan" / "notes.txt").write_text("mine")
    before, entry = contents(copy), Folder(copy).record()["map"] | {"finished": False}
    deaths = []

    def snapshot(move):
        def moved(*arguments):
            deaths.append(shutil.copytree(copy, tmp_path / str(len(deaths)), copy_function=os.link))
            return move(*arguments)

        return moved

    with monkeypatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(Path, name, snapshot(getattr(Path, name)))
        replacing.set_aside(copy, "fit")
        Folder(copy).save(Folder(copy).record() | {"map": entry})
        (copy / "qtls.tsv").write_text("new")
        replacing.roll_back(copy)
        replacing.set_aside(copy, "map")
        assert replacing.unpark(copy, "map", entry)
        assert (copy / "qtls.tsv").read_text() == "new"
    with pytest.raises(InputError, match=r"`varqtl report .*` brings back"):
        len(varqtl.Results(copy).qtls)
    assert len(deaths) > 20
    for folder in (*deaths, copy):
        with Folder(folder).locked():
            found = {name: data for name, data in contents(folder).items() if name[0] != "."}
        assert found | {"run.json": b""} == before | {"run.json": b""}
        assert Folder(folder).finished("fit")
        assert Folder(folder).finished("map")


def test_the_users_files_outlast_every_overwrite(copy, small_study, fit_arguments, map_arguments):
    cache = next((copy / "traits").iterdir()).relative_to(copy)
    mine = ["signals.tsv", "scan/notes.txt", "scan/genotypes/mine.parquet", "store/a/b.json"]
    mine += ["nominal.parquet/README", "traits/pcs.npy", f"{cache}/notes.txt"]
    for name in mine:
        (copy / name).parent.mkdir(exist_ok=True)
        (copy / name).write_text("mine")
    covariates = shutil.copy(small_study.covariates, copy / "traits" / "covariates.tsv")
    arguments = map_arguments | QUICK | {"overwrite": True}
    assert len(varqtl.map(copy, **arguments).nominal())
    assert len(varqtl.run(**fit_arguments, **arguments, covariates=covariates, out=copy).nominal())
    with pytest.raises(InputError, match=r"signals\.tsv: varqtl has no record"):
        varqtl.map(copy, **arguments, conditional=True)
    with pytest.raises(InputError, match="makes anew"):
        varqtl.map(copy, **arguments, covariates=shutil.copy(covariates, copy / "scan"))
    varqtl.fit(**fit_arguments, out=copy, model="nb", overwrite=True)
    assert [(copy / name).read_text() for name in mine] == ["mine"] * len(mine)
    assert covariates.exists()
    left = {"notes.txt", "covariates.tsv", "genotypes/mine.parquet"}
    assert contents(copy / "scan").keys() == left


def test_a_page_of_the_users_is_never_taken_for_the_report(copy, fit_arguments, map_arguments):
    (copy / "report.html").write_text("mine")
    varqtl.map(copy, **map_arguments, **QUICK, overwrite=True)
    varqtl.fit(**fit_arguments, out=copy, model="nb", overwrite=True)
    varqtl.map(copy, **map_arguments, **QUICK)
    with pytest.raises(InputError, match=r"report\.html: varqtl has no record"):
        varqtl.report(copy)
    assert (copy / "report.html").read_text() == "mine"


def test_every_file_that_a_step_writes_is_declared(scanned, small_study, tmp_path):
    steps = {"conditional": True, "finemap": True, "trans": True, "overwrite": True}
    results = varqtl.map(shutil.copytree(scanned.path, tmp_path / "all"), **QUICK, **steps)
    assert ownership.is_our_report(varqtl.report(varqtl.coloc(results, gwas=small_study.gwas)).path)
    folders = [name for kind in STEPS.values() for name in (*kind.files(), *kind.caches)]
    assert [file for name in folders for file in ownership.strangers(tmp_path / "all" / name)] == []


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: os.truncate(file, 100)])
def test_a_copy_that_lacks_a_part_says_so_and_can_be_mended(copy, scanned, command, damage):
    damage(copy / "nominal.parquet" / "part-00001.parquet")
    next(copy.glob("traits/*/part-*")).unlink()
    for name in ("export", "report", "map"):
        refused = command(name, copy)
        assert refused.exit_code == 2
        assert "nominal.parquet: parts of this are missing or cut short" in refused.output
    with pytest.raises(InputError, match="missing or cut short"):
        varqtl.Results(copy).nominal()
    mended = varqtl.map(copy, **QUICK, traits="mean", overwrite=True)
    assert list(mended.nominal()["beta"]) == list(
        scanned.nominal(gene=QUICK["gene_list"].split(","), trait="mean")["beta"]
    )


@pytest.mark.parametrize(
    "file", ["store/part-00000.arrow", "store/units.parquet", "scan/plan.json"]
)
def test_any_other_lost_file_is_named(copy, command, file):
    (copy / file).unlink()
    refused = command("export", copy)
    assert refused.exit_code == 2
    assert str(copy / file.split("/")[0]) in refused.output
