import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import varqtl
from varqtl import InputError
from varqtl.plotting.gene_view import view_of


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def copy(scanned, tmp_path):
    return shutil.copytree(scanned.path, tmp_path / "results")


def test_the_same_command_again_changes_nothing(copy, fit_arguments, map_arguments, tmp_path):
    before = contents(copy)
    moved = shutil.copy(fit_arguments["cells"], tmp_path / "moved.h5ad")
    varqtl.fit(**fit_arguments | {"cells": moved}, out=copy, threads=1)
    varqtl.map(copy, **map_arguments)
    assert contents(copy) == before
    assert not list(copy.rglob(".*"))


def test_other_data_are_refused_and_nothing_is_lost(copy, fit_arguments, map_arguments, tmp_path):
    before = contents(copy)
    other = varqtl.simulate(tmp_path / "other", donors=80, cells=12, genes=24, variants=3, seed=1)
    with pytest.raises(InputError, match=r"`fit` from other cells.*--out.*--overwrite"):
        varqtl.fit(**fit_arguments | {"cells": other.cells}, out=copy)
    with pytest.raises(InputError, match=r"`map` from other genotypes.*--overwrite"):
        varqtl.map(copy, genotypes=other.genotypes, genes=other.genes)
    with pytest.raises(InputError, match=r"`map`, which these fits cannot serve.*--drop map"):
        varqtl.compare(**fit_arguments, condition="batch", reference="batch1", out=copy)
    assert contents(copy) == before


def test_a_file_of_the_user_is_never_written_over(tmp_path, fit_arguments, map_arguments):
    (tmp_path / "qtls.tsv").write_text("mine")
    with pytest.raises(InputError, match=r"qtls\.tsv.*no record"):
        varqtl.run(**fit_arguments, **map_arguments, out=tmp_path)
    assert (tmp_path / "qtls.tsv").read_text() == "mine"
    assert not (tmp_path / "fits.parquet").exists()


def test_a_second_scan_finds_its_fits_after_a_move_but_not_after_a_refit(
    copy, tmp_path, fit_arguments, map_arguments
):
    before = contents(copy)
    varqtl.map(copy, **map_arguments, out=tmp_path / "second", method="counts")
    assert contents(copy) == before
    (tmp_path / "new").mkdir()
    for name in ("results", "second"):
        (tmp_path / name).rename(tmp_path / "new" / name)
    assert len(varqtl.Results(tmp_path / "new" / "second").fits(gene="gene03")) == 80
    varqtl.fit(**fit_arguments, out=tmp_path / "new" / "results", model="nb", drop="map")
    with pytest.raises(InputError, match="moved or replaced"):
        varqtl.Results(tmp_path / "new" / "second").fits()


def test_two_runs_cannot_write_one_folder(tmp_path, fit_arguments):
    holding = (
        "import sys\nfrom varqtl.folder.folder import Folder\nwith "
        "Folder(sys.argv[1]).locked(): print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", holding, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        with pytest.raises(InputError, match="another run is writing"):
            varqtl.fit(**fit_arguments, out=tmp_path)
        other.kill()
    assert varqtl.fit(**fit_arguments, out=tmp_path).record["fit"]["finished"]


def edit_record(folder, change):
    record = json.loads((folder / "run.json").read_text())
    change(record["map"])
    (folder / "run.json").write_text(json.dumps(record))


def test_an_option_that_a_record_lacks_has_its_default(copy, map_arguments):
    edit_record(copy, lambda step: step["options"].pop("maf"))
    before = contents(copy)
    varqtl.map(copy, **map_arguments)
    assert contents(copy) == before


@pytest.mark.parametrize("asked", [{"fdr": 0.1}, {"finemap": True}])
def test_nothing_is_built_on_too_old_an_edition(copy, asked):
    edit_record(copy, lambda step: step.update(edition=0))
    with pytest.raises(InputError, match=r"whose test gives other numbers.*--overwrite"):
        varqtl.map(copy, **asked)


def test_another_fdr_redoes_only_the_follow_up(copy, scanned, map_arguments, tmp_path):
    nominal = {path: path.stat().st_mtime_ns for path in (copy / "nominal.parquet").iterdir()}
    changed = varqtl.map(copy, **map_arguments, fdr=0.9)
    fresh = varqtl.map(scanned, **map_arguments, fdr=0.9, out=tmp_path / "fresh")
    assert len(changed.hits) > len(scanned.hits)
    assert (copy / "qtls.tsv").read_text() == (fresh.path / "qtls.tsv").read_text()
    assert changed.record["map"]["hits"] == fresh.record["map"]["hits"]
    assert changed.record["map"]["id"] == scanned.record["map"]["id"]
    assert nominal == {path: path.stat().st_mtime_ns for path in nominal}
    varqtl.map(copy, **map_arguments)
    assert (copy / "qtls.tsv").read_text() == (scanned.path / "qtls.tsv").read_text()


def test_traits_are_taken_over_unless_other_code_made_them(copy, quick, tmp_path):
    def inode(name):
        return (tmp_path / name / "scan" / "traits" / "part-00000.npy").stat().st_ino

    varqtl.map(copy, **quick, out=tmp_path / "second")
    plan = json.loads((file := copy / "scan" / "plan.json").read_text())
    file.write_text(json.dumps(plan | {"traits_key": "other"}))
    varqtl.map(copy, **quick, out=tmp_path / "third")
    assert inode("results") == inode("second") != inode("third")


def test_a_newer_format_is_refused(copy):
    record = json.loads((copy / "run.json").read_text())
    (copy / "run.json").write_text(json.dumps(record | {"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade varqtl"):
        varqtl.Results(copy).summary()


@pytest.fixture(scope="module")
def quick(map_arguments):
    """The arguments of a scan that takes no time."""
    return map_arguments | {"gene_list": "gene04,gene05", "permutations": 20, "threads": 1}


@pytest.fixture(scope="module")
def other_fits(fit_arguments, tmp_path_factory):
    return varqtl.fit(**fit_arguments, out=tmp_path_factory.mktemp("nb"), model="nb", threads=1)


@pytest.fixture(scope="module")
def bulk(scanned, map_arguments, tmp_path_factory):
    files = varqtl.export(
        scanned, format="tensorqtl", traits="mean", out=tmp_path_factory.mktemp("bed")
    )
    genotypes = map_arguments["genotypes"]
    return {"phenotypes": files["file"].item(), "genotypes": genotypes, "permutations": 20}


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_folder_with_fits_takes_no_results_from_elsewhere(
    scanned, copy, other_fits, quick, bulk, overwrite
):
    for target in (copy, other_fits.path):
        before, where = contents(target), {"out": target, "overwrite": overwrite}
        for command in (varqtl.map, varqtl.control):
            with pytest.raises(InputError, match=r"fits of its own.*another --out\.$"):
                command(scanned, **quick, **where)
        with pytest.raises(InputError, match="fits of its own"):
            varqtl.map(**bulk, **where)
        assert contents(target) == before


def test_a_scan_and_a_control_of_different_sources_never_share_a_folder(
    scanned, other_fits, quick, bulk, tmp_path
):
    linked = varqtl.map(scanned, **quick, out=tmp_path / "linked")
    for target in (linked.path, varqtl.map(**bulk, out=tmp_path / "bulk").path):
        before = contents(target)
        with pytest.raises(InputError, match=r"`map` from other fits.*--drop map"):
            varqtl.control(other_fits, **quick, out=target, overwrite=True)
        assert contents(target) == before
    assert len(varqtl.control(scanned, **quick, out=linked.path).control)

    target = varqtl.control(scanned, **quick, out=tmp_path / "control").path
    with pytest.raises(InputError, match=r"`control` from other fits.*--drop control"):
        varqtl.map(other_fits, **quick, out=target)
    replaced = varqtl.map(other_fits, **quick, out=target, drop="control")
    assert "control" not in replaced.record
    assert replaced.store.path == other_fits.path


def test_fits_replace_a_scan_of_other_fits_only_when_asked(scanned, quick, fit_arguments, tmp_path):
    varqtl.map(scanned, **quick, out=tmp_path)
    with pytest.raises(InputError, match="--drop map"):
        varqtl.fit(**fit_arguments, out=tmp_path, overwrite=True)
    results = varqtl.fit(**fit_arguments, out=tmp_path, drop="map")
    assert "map" not in results.record
    assert results.store.path == tmp_path


def test_a_report_follows_the_results_and_none_is_written_unasked(copy, quick):
    report = copy / "report.html"
    varqtl.map(copy, **quick)
    assert not report.exists()
    report.write_text("<title>results · varqtl report</title>", "utf-8")
    varqtl.map(copy, **quick, window=50_000)
    assert "within 50 kb" in report.read_text("utf-8")


def test_a_second_scan_outlasts_the_same_fits_made_again(copy, quick, fit_arguments, tmp_path):
    second = varqtl.map(copy, **quick, out=tmp_path / "second")
    varqtl.fit(**fit_arguments, out=copy, overwrite=True, drop="map")
    assert len(varqtl.control(second).control)


def test_an_open_folder_follows_its_scan_and_its_fits(copy, quick, fit_arguments, tmp_path):
    results, second = varqtl.Results(copy), varqtl.map(copy, **quick, out=tmp_path / "second")
    assert results.store.options["model"] == second.store.options["model"] == "zinb"
    varqtl.map(results, **quick, traits="mean", overwrite=True)
    assert results.qtls.equals(varqtl.Results(copy).qtls)
    file = varqtl.export(results, format="sumstats")["file"].item()
    assert len(pd.read_csv(file, sep="\t")) == len(results.nominal()) > 0

    varqtl.fit(**fit_arguments, out=copy, model="nb", drop="map")
    assert results.store.options["model"] == "nb"
    with pytest.raises(InputError, match="no results of `varqtl map`"):
        len(results.hits)
    with pytest.raises(InputError, match="moved or replaced"):
        second.fits()


def test_an_open_folder_outlasts_a_change_of_directory(copy, quick, monkeypatch):
    monkeypatch.chdir(copy.parent)
    results = varqtl.Results(copy.name)
    monkeypatch.chdir(copy)
    varqtl.export(varqtl.map(results, **quick, overwrite=True), format="mashr")
    assert (copy / "export" / "mashr.files.tsv").exists()


def test_the_plots_of_an_open_folder_follow_its_scan(copy, quick):
    results = varqtl.Results(copy)
    varqtl.plot.locus(results, "gene04")
    varqtl.map(results, **quick, traits="mean", window=30_000, overwrite=True)
    assert view_of(results, "gene04", None, None).lead.n_variants == len(
        results.nominal(gene="gene04")
    )
