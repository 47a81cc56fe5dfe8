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


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION + 1))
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
    written = pd.read_csv(released / folder / f"{table}.tsv", sep="\t", dtype={"chromosome": str})
    written = written.dropna(axis="columns", how="all")
    opened = getattr(varqtl.Results(released / folder), table)
    assert len(written)
    frames = (each[written.columns].astype(object) for each in (opened, written))
    pd.testing.assert_frame_equal(*(each.where(each.notna(), None) for each in frames))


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
