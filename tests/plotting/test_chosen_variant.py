import shutil

import numpy as np
import pytest

import varqtl
from varqtl import plot
from varqtl.plotting.gene_view import view_of
from varqtl.plotting.page import subtitle


@pytest.fixture(scope="module")
def narrow(tmp_path_factory, scanned, map_arguments):
    """The same scan with a window that leaves out some variants, from a copy of the genotypes."""
    folder = tmp_path_factory.mktemp("narrow")
    for file in map_arguments["genotypes"].parent.glob("genotypes.vcf.gz*"):
        shutil.copy(file, folder)
    given = map_arguments | {"genotypes": folder / "genotypes.vcf.gz"}
    return varqtl.map(scanned, **given, window=40_000, out=folder / "out")


def test_a_tested_variant_is_drawn_with_its_own_statistics(scanned, ax, drawn):
    row = scanned.nominal(gene="gene01", trait="mean").nlargest(1, "pvalue").iloc[0]
    for name in (
        row["variant"],
        f"chr{row['chromosome']}:{row['position']:,}",
        f"1_{row['position']}_A_G_b38",
    ):
        assert view_of(scanned, "gene01", None, None, name).lead.variant == row["variant"]
    plot.by_genotype(scanned, "gene01", "mean", ax=ax, variant=row["variant"])
    assert ax.texts[0].get_text().endswith(f"p = {row['pvalue']:.2g}")
    carriers = sum(len(points) for points in drawn(ax, "donors")[1:])
    assert carriers == pytest.approx(row["ma_samples"], abs=1)


def test_a_variant_outside_the_window_gets_the_test_that_a_wider_scan_gave_it(scanned, narrow):
    rows = scanned.nominal(gene="gene01")
    rows = rows[~rows["variant"].isin(narrow.nominal(gene="gene01")["variant"])]
    rows = rows[rows["variant"] == rows["variant"].iloc[0]]
    for row in rows.itertuples():
        view = view_of(narrow, "gene01", None, None, row.variant)
        found = view.statistics(row.trait).iloc[0]
        np.testing.assert_allclose(
            list(found[["beta", "se", "pvalue"]]), [row.beta, row.se, row.pvalue], 1e-5
        )
        assert view.lead.af == pytest.approx(row.af)
    assert "not among the variants of its scan" in subtitle(view)


def test_the_command_takes_a_variant_of_another_gene(narrow, scanned, command, tmp_path):
    other = scanned.nominal(gene="gene24").iloc[0]
    words = ["plot", narrow.path, "--gene", "gene01", "--out", tmp_path / "a.png", "--variant"]
    assert "Give its site, as CHR:POS" in command(*words, other["variant"]).output
    assert "no variant 1:5" in command(*words, "1:5").output
    assert command(*words, f"1:{other['position']}").exit_code == 0
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
