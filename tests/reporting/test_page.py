"""What the report says of each kind of folder."""

import html
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import varqtl
from tests.executors import Scripted, interrupt
from tests.plotting.folders import FIT
from varqtl.analyses.cis.show import states_summary
from varqtl.cli import main
from varqtl.reporting import accounts
from varqtl.reporting.page import render


@pytest.fixture
def text_of(report_of):
    def read(results):
        source = report_of(results).read_text(encoding="utf-8")
        text = re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", source)
        return " ".join(html.unescape(text).split())

    return read


def test_a_scan_with_hits_and_a_control(folders, text_of, report_of):
    text, results = text_of(folders.scanned), folders.scanned
    for trait, n in results.hits["trait"].value_counts().items():
        assert f"{n} {trait} QTL" in text
    rate = results.control.set_index("method").loc["weighted"]
    assert f"{rate['false_positive_rate']:.1%} of {rate['n_tests']} dispersion tests" in text
    assert "This is a check on a sample" in text
    pages = re.findall(r'<figure class="page (\w+)"', report_of(results).read_text("utf-8"))
    assert list(dict.fromkeys(pages)) == ["dispersion", "mean"]


def test_methods_follow_the_settings(folders, text_of):
    text = text_of(folders.scanned).split("to adapt for a paper")[1]
    expected = [
        f"8 genes in {len(folders.cohort.cells):,} cells from 90 donors",
        "zero-inflated negative binomial",
        "Effects of batch",
        "up to 200 permutations",
        "false discovery rate of 4%",
        "adjusted for " + ", ".join(folders.cohort.covariates),
        "dispersion were clipped at 3.0 SD",
        "For variance and dispersion, each score took the larger",
        "conditional analysis",
        "1 shuffle per gene",
    ]
    assert [words for words in expected if words not in text] == []


def test_fits_alone(folders, text_of):
    text = text_of(folders.fitted)
    assert "No QTL scan has been run here" in text
    assert "Of 720 fits from all 8 genes" in text
    assert "check on a sample" not in text
    assert "Calibration" not in text


def test_one_gene_no_hit_a_naive_method_and_fits_elsewhere(folders, text_of):
    gene = min(set(folders.cohort.genes["gene_id"]) - set(folders.planted["gene_id"]))
    options = {"gene_list": gene, "method": "counts", "traits": "dispersion", "fdr": 0.001}
    text = text_of(folders.map(folders.fitted, "elsewhere", window=95_000, **options))
    assert "0 dispersion QTLs in 1 test " in text
    assert "The method “counts” is naive" in text
    assert "within 95 kb" in text
    assert "Of 720 fits" in text
    assert "Top hits" not in text


def test_no_gene_tested(folders, text_of):
    cells = folders.cells()[:, :1].copy()
    cells.X = cells.X * 0
    text = text_of(folders.map(folders.fit("untested", cells)))
    assert "No gene was tested" in text
    assert "not expressed" in text


def test_a_control_alone(folders, text_of):
    genes, out = folders.cohort.genes.drop(columns="tss"), folders.root / "control"
    results = varqtl.control(folders.fitted, genotypes=folders.vcf, genes=genes, out=out, threads=1)
    assert "of 8 dispersion tests" in text_of(results)


def test_bulk(folders, text_of):
    text = text_of(folders.bulk)
    assert f"{len(folders.bulk.hits)} phenotype QTL" in text
    assert "Poisson" not in text
    assert "varqtl control" not in text


def test_a_comparison(folders, text_of):
    text, tests = text_of(folders.compared), folders.compared.comparison
    found = tests.query("trait == 'mean' and qvalue <= 0.05")
    assert f"{len(found)} mean difference" in text
    assert "each state against _a" in text
    assert "Top differences" in text


def test_the_command_writes_the_same_file_again(folders, report_of):
    file = report_of(folders.fitted)
    before = file.read_bytes()
    file.unlink()
    assert CliRunner().invoke(main, ["report", str(folders.fitted.path)]).exit_code == 0
    assert file.read_bytes() == before


def test_an_unfinished_step_is_refused(folders, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        folders.fit(results := tmp_path / "stopped", scheduler=Scripted(0, interrupt))
    with pytest.raises(varqtl.InputError, match="`fit` step has not finished"):
        varqtl.report(results)


def test_a_folder_in_use_is_refused(folders):
    with (
        filelock.FileLock(folders.fitted.path / "run.lock"),
        pytest.raises(varqtl.InputError, match="another run"),
    ):
        varqtl.report(folders.fitted)


def test_help_loads_no_numpy_and_a_report_no_pyplot(folders):
    script = f"""
import sys, varqtl
from varqtl.cli import main
main(["plot", "--help"], standalone_mode=False)
assert not {{"numpy", "matplotlib"}} & set(sys.modules)
report = varqtl.report
assert "matplotlib" not in sys.modules
report({str(folders.bulk.path)!r})
assert "matplotlib.pyplot" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_group_too_small_to_scan_or_to_fit(folders, text_of):
    cells = folders.cells()[:, :2].copy()
    donors = cells.obs["donor"].cat.codes.to_numpy()
    cells.obs["cell_type"] = np.where(donors < 5, "rare", "common")
    cells.obs.loc[cells.obs_names[-3:], "cell_type"] = "stray"
    results = folders.map(folders.fit("uneven", cells), traits="mean", fdr=1e-200)
    assert re.search(r"rare 5 not scanned: [a-z ]+ stray 1 not scanned", text_of(results))
    page = varqtl.plot.gene_page(results, "gene1", "stray")
    assert page.axes[0].texts[0].get_text() == "Too few molecules to estimate it."


@pytest.mark.parametrize("no_report", [False, True])
def test_a_scan_in_a_folder_of_its_own_has_a_report(folders, monkeypatch, reports_in, no_report):
    monkeypatch.setattr("varqtl.api.steps.reports_in", reports_in)
    results = folders.map(
        folders.fitted, f"own-{no_report}", gene_list="gene1", no_report=no_report
    )
    assert (results.path / "report.html").exists() != no_report


@pytest.fixture(scope="module")
def private(folders, tmp_path_factory):
    """A run that leaves out donors and variants, in a folder with a space in its name."""
    home = tmp_path_factory.mktemp("secret") / "my project"
    home.mkdir()
    cells = folders.cells()
    cells.obs["cell_type"] = np.where(cells.obs["donor"].cat.codes < 25, "rare", "common")
    cells.obs[["donor", "cell_type"]].iloc[1:].to_csv(home / "about.csv")
    cells.obs = cells.obs[["total_molecules"]]
    cells.write_h5ad(home / "cells.h5ad")
    covariates = folders.cohort.covariates.copy()
    covariates.iloc[0, 0] = np.nan
    covariates.to_csv(home / "age.csv")
    genes = folders.cohort.genes.drop(columns="tss").iloc[1:]
    genes.to_csv(home / "genes.tsv", sep="\t", index=False)
    files = {"cell_metadata": "about.csv", "covariates": "age.csv", "genes": "genes.tsv"}
    files = {name: home / file for name, file in files.items()}
    files["genotypes"] = shutil.copy(folders.vcf, home)
    options = {"maf": 0.25, "permutations": 100, "traits": "mean,dispersion", "seed": 3}
    results = varqtl.run(home / "cells.h5ad", **FIT, **files, **options, out=home / "out")
    return varqtl.control(results, shuffles=2, threads=1)


def test_the_page_names_no_donor_and_no_folder(private):
    page = re.sub(r"data:image[^\"]*", "", (private.path / "report.html").read_text("utf-8"))
    assert "are not in about.csv" in page
    assert "no value of covariate" in page
    assert re.findall(r"donor\d\d|secret|my project", page) == []
    assert page.count("show individual donors") == 1


def test_every_variant_and_gene_is_accounted_for(private, folders):
    variants, genes = (each(private.record["map"]) for each in (accounts.variants, accounts.genes))
    dropped = pd.read_parquet(private.path / "dropped_variants.parquet")
    assert variants["read"] == 7 * 8
    assert (variants["rows"], variants["listed"]) == (len(dropped), dropped["variant"].nunique())
    assert variants["reasons"]["below_maf"] == "a minor allele frequency under 0.25"
    for group, own in variants["groups"].items():
        left_out = sum(own.values()) + sum(variants["everywhere"].values())
        assert 7 * 8 - left_out == private.nominal(group=group)["variant"].nunique()
        assert own
    assert (
        f"Of 56 variants read, dropped_variants.parquet lists {variants['listed']}"
        in private.summary()
    )
    assert "Not tested for mean and dispersion: 1 gene (1 not in annotation)" in private.summary()
    tested = private.qtls.query("status == 'tested' and trait == 'mean'")["gene_id"].nunique()
    assert genes["traits"]["mean"]["tested"] == tested
    assert genes["traits"]["mean"]["not_in_annotation"] == 1
    assert sum(genes["traits"]["mean"].values()) == 8


def test_the_commands_repeat_the_results(private, tmp_path, monkeypatch, command):
    page = (private.path / "report.html").read_text("utf-8")
    lines = html.unescape(re.search(r'(?s)id="commands">(.*?)</pre>', page)[1]).splitlines()
    assert lines[1:] == ["varqtl control out --shuffles 2"]
    shutil.copytree(private.path.parent, tmp_path / "copy", ignore=shutil.ignore_patterns("out"))
    monkeypatch.chdir(tmp_path / "copy")
    assert command(*shlex.split(lines[0])[1:], "--no-report").exit_code == 0
    assert varqtl.Results("out").qtls.equals(private.qtls)


def test_relative_paths_and_count_files_named_for_donors_stay_private(
    folders, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (home := Path("secret") / "my project").mkdir(parents=True)
    cells, files = folders.cells()[:, :1], []
    for donor in cells.obs["donor"].cat.categories[:3]:
        files.append(home / f"{donor}_rna.h5ad")
        cells[cells.obs["donor"] == donor].copy().write_h5ad(files[-1])
    cells.obs[["batch"]].iloc[1:].to_csv(home / "about.csv")
    results = varqtl.fit(files, **FIT, cell_metadata=home / "about.csv", out="out")
    notes = " ".join(results.record["fit"]["notes"])
    assert "secret/my project" in notes
    assert "donor01" in notes
    page = re.sub(r"data:image[^\"]*", "", render(results.folder))
    assert "about.csv" in page
    assert "3 files, listed in run.json" in page
    assert re.findall(r"donor\d\d|secret|my project", page) == []


def test_the_page_leads_with_the_study_and_has_no_stale_line(folders, text_of):
    study, text = folders.study, text_of(folders.study)
    found = study.joint_genes.query("trait == 'mean' and qvalue <= 0.05")
    assert text.index(f"{len(found)} genes with a mean QTL") < text.index("in each group")
    assert "GWAS gwas.tsv" in text
    assert "contexts given in memory" not in text
    tested = study.qtls.query("status == 'tested'")
    sizes = {"genes": (8, tested["gene_id"].nunique()), "groups": (4, tested["group"].nunique())}
    for noun, (given, analysed) in sizes.items():
        assert f"· {analysed} {noun} ·" in text
        assert f"{noun} {given} {analysed}" in text


def test_a_context_is_not_advised_once_it_is_tested():
    step = {"states": [{"states": 2, "hits": 3, "explained": 2, "columns": {"arm": 1, "age": 1}}]}
    for tested, advice in (([], ["arm,age"]), (["arm"], ["age"]), (["age", "arm"], [])):
        text = " ".join(states_summary(step, {"contexts": {"options": {"context": tested}}}))
        assert re.findall(r"--context (\S+)\.", text) == advice


@pytest.mark.parametrize("name", ["scanned", "compared", "study"])
def test_every_figure_can_be_saved(folders, report_of, tmp_path, monkeypatch, command, name):
    results = getattr(folders, name)
    page = report_of(results).read_text("utf-8")
    lines = re.findall(r"</summary><code>(varqtl plot .*?)</code>", page)
    lines = [shlex.split(html.unescape(each)) for each in lines]
    assert len({words[-1] for words in lines}) == len(lines) == page.count("<figure")
    monkeypatch.chdir(results.path.parent)
    for kind, words in {words[4]: words for words in lines}.items():
        # The other two have the plots that a scan does not.
        if name == "scanned" or f" {kind} " not in report_of(folders.scanned).read_text("utf-8"):
            outcome = command(*words[1:-1], file := tmp_path / f"{kind}.svg")
            assert outcome.exit_code == 0, outcome.output
            assert "</text>" in file.read_text("utf-8")
