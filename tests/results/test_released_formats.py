"""Folders that a release wrote still open whole. Never rewrite an archive: add one beside it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import varqtl
from varqtl.folder.record import FORMAT_VERSION
from varqtl.simulation.files import write_vcf

HERE = Path(__file__).parent


@pytest.fixture(scope="module", params=[1, 2])
def released(request, tmp_path_factory):
    """A scan with a control, a second scan of its fits, a comparison and a bulk scan."""
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(HERE / f"format-{request.param}.tar.gz", folder, filter="data")
    return folder


@pytest.mark.parametrize(
    ("folder", "table"),
    [
        ("scan", "qtls"),
        ("scan", "signals"),
        ("scan", "control"),
        ("second", "qtls"),
        ("bulk", "qtls"),
        ("compared", "comparison"),
    ],
)
def test_each_table_is_the_one_that_was_written(released, folder, table):
    assert_as_written(released / folder, table)


def assert_as_written(folder, table):
    written = pd.read_csv(
        folder / f"{table}.tsv",
        sep="\t",
        dtype=dict.fromkeys(("chromosome", "gene_chromosome"), str),
    )
    written = written.dropna(axis="columns", how="all")
    opened = getattr(varqtl.Results(folder), table)
    assert len(written)
    frames = (each[written.columns].astype(object) for each in (opened, written))
    pd.testing.assert_frame_equal(*(each.where(each.notna(), None) for each in frames))


@pytest.fixture
def with_steps(tmp_path):
    """A folder of 0.2.0 with relatives and every step that builds on a scan."""
    shutil.unpack_archive(HERE / "format-2-steps.tar.gz", tmp_path, filter="data")
    return varqtl.Results(tmp_path / "steps")


def test_a_folder_with_every_step_opens_whole_and_unchanged(with_steps, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in with_steps.path.rglob("*") if path.is_file()}

    before = contents()
    for file in with_steps.path.glob("*.tsv"):
        assert_as_written(with_steps.path, file.stem)
    assert len(with_steps.interaction_nominal()) == with_steps.interactions["n_variants"].sum()
    assert min(len(with_steps.pips()), len(with_steps.gwas("gwas")))
    assert "10 families" in with_steps.summary()
    assert len(varqtl.export(with_steps, format="ld,sumstats", out=tmp_path / "export")) > 3
    assert contents() == before
    page = (varqtl.report(with_steps).path / "report.html").read_text("utf-8")
    for words in ("--reference condition=treated", "--gwas gwas.tsv --prior-sd 0.3", "--trans"):
        assert words in page


def test_a_folder_with_every_step_takes_more(with_steps, tmp_path):
    steps, interactions, sets = list(with_steps.record), with_steps.interactions, with_steps.coloc
    varqtl.map(with_steps, fdr=0.051)
    varqtl.coloc(with_steps, gwas=tmp_path / "inputs" / "gwas.tsv", prior_sd=0.3)
    assert (list(with_steps.record), with_steps.record["format_version"]) == (steps, FORMAT_VERSION)
    assert with_steps.interactions.equals(interactions)
    assert list(with_steps.coloc["gene_id"]) == list(sets["gene_id"])
    varqtl.map(with_steps, drop="contexts,finemap,coloc,trans,control")
    listed = [file for name in ("fit", "map") for file in with_steps.record[name]["files"]]
    files = [path for path in with_steps.path.rglob("*") if path.is_file()]
    assert len(files) == len([*listed, "run.json", "run.lock"])


def test_the_large_tables_are_whole(released):
    results = varqtl.Results(released / "second")
    assert (len(results.fits()), len(results.confounders())) == (2 * 3 * 30, 2 * 3 * 2)
    assert len(results.nominal()) == results.qtls["n_variants"].sum() > 0


@pytest.mark.parametrize("folder", ["scan", "compared", "bulk"])
def test_the_report_can_be_written(released, folder):
    page = varqtl.report(released / folder).path / "report.html"
    assert "gene" in page.read_text(encoding="utf-8")


def test_the_counts_and_genotypes_still_serve_later_commands(released, tmp_path):
    before = varqtl.Results(released / "scan").control
    again = varqtl.control(released / "scan", out=tmp_path / "control").control
    assert list(again["n_tests"]) == list(before["n_tests"])
    assert len(varqtl.export(released / "scan", out=tmp_path / "export")) > 10


@pytest.mark.parametrize("folder", ["scan", "second", "compared", "bulk"])
def test_a_gene_can_be_drawn(released, folder, tmp_path):
    results = varqtl.Results(released / folder)
    tests = results.comparison if folder == "compared" else results.qtls
    gene = tests.dropna(subset="pvalue")["gene_id"].iloc[0]
    figure = varqtl.plot.gene_page(results, gene)
    assert any(line.get_gid() == "donors" for ax in figure.axes for line in ax.lines)


def test_the_fits_can_be_scanned_again(released, tmp_path):
    old = varqtl.Results(released / "scan")
    genes, copy = old.scan.genes, old.scan.genotypes
    stretches = [copy.read(name, 0, 10**9) for name in copy.batches["chromosome"].unique()]
    blocks = [
        (each.variants.to_pandas(), np.nan_to_num(each.dosages, nan=-1).astype(int))
        for each in stretches
    ]
    write_vcf(tmp_path / "g.vcf.gz", copy.samples, blocks)
    files = {"genotypes": tmp_path / "g.vcf.gz", "genes": genes[["gene_id", "chromosome", "tss"]]}
    new = varqtl.map(old, **files, out=tmp_path / "again")
    assert list(new.qtls["status"]) == list(old.qtls["status"])
    assert new.qtls["p_beta"].notna().any()
