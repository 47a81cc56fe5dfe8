"""A command takes effect whole or not at all, and no step loses another's results."""

import gzip
import os
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest

import varqtl
from tests.executors import Scripted, interrupt
from varqtl import InputError, WorkLostError
from varqtl.analyses import ANALYSES

QUICK = {"gene_list": "gene04,gene05,gene24", "permutations": 20, "threads": 1}


def contents(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def settled(folder):
    return {name: data for name, data in contents(folder).items() if name[0] != "."}


def stamps(folder, step):
    files = varqtl.Results(folder).record[step]["files"]
    return {name: (folder / name).stat().st_mtime_ns for name in files}


@pytest.fixture
def copy(scanned, tmp_path):
    return shutil.copytree(scanned.path, tmp_path / "results")


@pytest.fixture(scope="module")
def with_all_steps(scanned, small_study, tmp_path_factory):
    folder = shutil.copytree(scanned.path, tmp_path_factory.mktemp("all") / "results")
    steps = {"context": "covariate1", "finemap": True, "trans": True}
    varqtl.map(folder, covariates=small_study.covariates, permutations=100, **steps)
    return varqtl.control(varqtl.coloc(folder, gwas=small_study.gwas, prior_sd=0.3)).path


@pytest.fixture
def full(with_all_steps, tmp_path):
    return shutil.copytree(with_all_steps, tmp_path / "results")


@pytest.mark.parametrize(
    ("words", "redone"),
    [
        (["--trans-pcs"], "trans"),
        (["--conditional"], "map"),
        (["--fdr", "0.2"], "map, contexts, finemap, coloc and trans"),
        (["--fdr", "1e-300"], "map, contexts, finemap, coloc and trans"),
        (["--context", "covariate2"], "contexts, finemap and coloc"),
        (["--window", "50000"], "map, contexts, finemap, coloc, trans and control"),
    ],
)
def test_a_change_redoes_its_step_and_those_that_depend_on_it(full, command, words, redone):
    steps = list(varqtl.Results(full).record)[2:]
    before = {step: stamps(full, step) for step in steps}
    outcome = command("map", full, *words)
    assert outcome.exit_code == 0
    assert f"Redid {redone}.\n" in outcome.stderr
    record = varqtl.Results(full).record
    assert list(record)[2:] == steps
    assert all(stamps(full, step) == before[step] for step in steps if step not in redone)
    assert record["coloc"]["studies"][0]["prior_sd"] == 0.3
    assert record["control"]["options"]["window"] == record["map"]["options"]["window"]
    assert {
        each["options"]["fdr"] for each in map(record.get, ("contexts", "finemap", "trans"))
    } == {record["map"]["options"]["fdr"]}


def test_a_step_goes_only_when_it_is_named(full, command):
    before = contents(full)
    assert "--drop finemap,coloc" in command("map", full, "--drop", "finemap").output
    assert contents(full) == before
    assert "Removed finemap and coloc" in command("map", full, "--drop", "finemap,coloc").stderr
    gone = {name.split("/")[0].partition(".")[0] for name in before.keys() - contents(full).keys()}
    assert gone == {"finemap", "finemapped", "credible_sets", "pips", "coloc"}
    assert contents(full)["qtls.tsv"] == before["qtls.tsv"]


def test_a_gwas_of_one_locus_outlasts_hits_that_it_does_not_cover(copy, small_study, tmp_path):
    results = varqtl.map(copy, finemap=True)
    sets = results.credible_sets.sort_values("neg_log_pvalue")
    window = results.nominal(gene=sets["gene_id"].iloc[0])
    gwas = pd.read_csv(small_study.gwas, sep="\t")
    gwas = gwas[gwas.isin(set(window["position"])).any(axis=1)]
    gwas.to_csv(tmp_path / "locus.tsv", sep="\t", index=False)
    varqtl.coloc(results, gwas=tmp_path / "locus.tsv")
    varqtl.map(results, fdr=results.hits["qvalue"].min())
    assert set(results.finemapped["gene_id"]) == set(results.hits["gene_id"])
    assert results.coloc["pp_h4"].isna().all()


def test_a_step_that_cannot_be_redone_leaves_all_as_it_was(full, map_arguments):
    before = contents(full)
    with pytest.raises(InputError, match=r"covariate1.*nothing was changed.*--drop contexts"):
        varqtl.map(full, covariates=None)
    assert settled(full) == before
    assert "contexts" not in varqtl.map(full, covariates=None, drop="contexts").record


def test_every_file_belongs_to_one_step_and_lies_in_its_directory_or_its_tables(full):
    record = varqtl.Results(full).record
    listed = [name for each in ANALYSES for name in record.get(each.name, {}).get("files", ())]
    assert sorted([*listed, "run.json", "run.lock"]) == sorted(contents(full))


def test_a_bad_record_that_is_met_late_leaves_the_folder_as_it_was(copy, map_arguments, tmp_path):
    lines = gzip.decompress(map_arguments["genotypes"].read_bytes()).decode().splitlines()
    lines[-2] = lines[-2].rpartition("\t")[0] + "\tx/y"
    (bad := tmp_path / "bad.vcf").write_text("\n".join(lines) + "\n")
    before = contents(copy)
    with pytest.raises(InputError, match=r"bad\.vcf"):
        varqtl.map(copy, **map_arguments | QUICK | {"genotypes": bad}, overwrite=True)
    assert contents(copy) == before


def test_an_interrupted_command_keeps_the_old_results_and_is_continued(copy, tmp_path):
    again, whole, rest = {"permutations": 20, "traits": "mean"}, Scripted(), Scripted()
    before, other = contents(copy), shutil.copytree(copy, tmp_path / "other")
    varqtl.map(other, **again, scheduler=whole)
    with pytest.raises(KeyboardInterrupt):
        varqtl.map(copy, **again, scheduler=Scripted(whole.tasks - 2, interrupt))
    assert settled(copy) == before
    assert "`map` has not finished" in varqtl.Results(copy).summary()
    varqtl.map(copy, **again, scheduler=rest)
    assert rest.tasks == 2
    assert contents(copy)["qtls.tsv"] == contents(other)["qtls.tsv"]
    assert not list(copy.rglob(".*"))


def test_a_part_that_a_worker_never_wrote_is_no_result(copy):
    idle = Scripted(0, lambda future: future.set_result(None))
    with pytest.raises(WorkLostError, match="is not there"):
        varqtl.map(copy, window=50_000, scheduler=idle)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_command_with_one_message(copy, command, monkeypatch, how):
    monkeypatch.setattr(varqtl.progress.log, "info", lambda *_: signal.raise_signal(how))
    # A shell ignores Ctrl-C for a job in the background, and Python then does too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    before, stopped = contents(copy), command("map", copy, "--window", 50_000)
    assert (stopped.exit_code, stopped.output.count("\n")) == (128 + how, 1)
    assert "the same command continues" in stopped.output
    assert settled(copy) == before


def test_a_kill_at_any_move_leaves_the_old_results_or_the_new(full, tmp_path, monkeypatch):
    (full / "scan" / "notes.txt").write_text("mine")
    before, deaths = contents(full), []

    def snapshot(move):
        def moved(*arguments, **keywords):
            place = tmp_path / str(len(deaths))
            deaths.append(shutil.copytree(full, place, copy_function=os.link))
            return move(*arguments, **keywords)

        return moved

    with monkeypatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(os, name, snapshot(getattr(os, name)))
        varqtl.map(full, conditional=True, drop="trans", threads=1)
    after, outcomes = contents(full), []
    for folder in deaths:
        (folder / "run.lock").unlink()
        (folder / "run.lock").touch()
        varqtl.Results(folder).summary()
        outcomes.append([before, after].index(settled(folder)))
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(0), outcomes.count(1)) > 5
    for folder in (deaths[outcomes.count(0) // 2], deaths[-2]):
        varqtl.map(folder, conditional=True, drop="trans", threads=1)
        assert contents(folder) == after


def test_what_a_killed_export_or_plot_left_goes_with_the_next(copy, command):
    left = [copy / "export" / ".export-work" / "files" / "half", copy / ".qq.png.0a1b2c3d.tmp"]
    left[0].parent.mkdir(parents=True)
    for file in left:
        file.touch()
    varqtl.export(copy, format="mashr")
    command("plot", copy, "--figure", "qq", "--out", copy / "qq.png")
    assert not list(copy.rglob(".*"))


def test_the_users_files_outlast_every_change(copy, small_study, fit_arguments, map_arguments):
    mine = ["signals.tsv", "scan/notes.txt", "scan/genotypes/mine.parquet", "store/a/b.json"]
    mine += ["nominal.parquet/README", "scan/traits/pcs.npy"]
    for name in mine:
        (copy / name).parent.mkdir(exist_ok=True)
        (copy / name).write_text("mine")
    covariates = shutil.copy(small_study.covariates, copy / "scan" / "covariates.tsv")
    arguments = map_arguments | QUICK | {"overwrite": True, "no_report": True}
    assert len(varqtl.run(**fit_arguments, **arguments, covariates=covariates, out=copy).nominal())
    with pytest.raises(InputError, match=r"signals\.tsv: varqtl has no record"):
        varqtl.map(copy, **arguments, conditional=True)
    varqtl.fit(**fit_arguments, out=copy, model="nb", drop="map")
    assert [(copy / name).read_text() for name in mine] == ["mine"] * len(mine)
    left = {"notes.txt", "covariates.tsv", "genotypes/mine.parquet", "traits/pcs.npy"}
    assert contents(copy / "scan").keys() == left


def test_a_page_of_the_users_is_never_taken_for_the_report(copy, map_arguments):
    (copy / "report.html").write_text("mine")
    varqtl.map(copy, **map_arguments, **QUICK, overwrite=True)
    with pytest.raises(InputError, match=r"report\.html: varqtl has no record"):
        varqtl.report(copy)
    assert (copy / "report.html").read_text() == "mine"


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: os.truncate(file, 100)])
def test_a_copy_that_lacks_a_part_says_so_and_can_be_mended(copy, scanned, command, damage):
    damage(copy / "nominal.parquet" / "part-00001.parquet")
    next(copy.glob("scan/traits/part-*")).unlink()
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
