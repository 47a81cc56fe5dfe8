import shutil
import subprocess

import anndata
import numpy as np
import pandas as pd
import pysam
import pytest
from scipy import stats

import varqtl
from varqtl.exports.destination import file_stems


@pytest.fixture(scope="module")
def results(tmp_path_factory, small_study, map_arguments):
    """Two groups, in windows so wide that the parts of the scan overlap."""
    cells = anndata.read_h5ad(small_study.cells)
    cells.obs["cell_type"] = np.where(np.arange(cells.n_obs) % 2, "T/NK cells", "=B")
    fits = varqtl.fit(
        cells, donor="donor", size_factor="total_molecules", out=tmp_path_factory.mktemp("two")
    )
    results = varqtl.map(
        fits, **map_arguments, window=600_000, permutations=100, method="two-stage"
    )
    varqtl.export(results)
    return results


def test_fits_become_layers(results):
    exported = anndata.read_h5ad(results.path / "export" / "T_NK_cells.fits.h5ad")
    fits = results.fits(group="T/NK cells")
    for name in ("n_molecules", "mean", "dispersion_se", "loglik"):
        expected = fits.pivot(index="donor", columns="gene_id", values=name)
        pd.testing.assert_frame_equal(exported.to_df(name), expected, check_names=False)
    assert list(exported.uns["statuses"][exported.layers["status"].T.ravel()]) == list(
        fits["status"]
    )


@pytest.mark.parametrize("layout", ["tensorqtl", "qtltools"])
def test_a_bed_file_scans_as_its_trait_did(results, map_arguments, tmp_path, layout):
    bed = results.path / "export" / f"B.mean.{layout}.bed.gz"
    again = varqtl.map(
        phenotypes=bed,
        genotypes=map_arguments["genotypes"],
        window=600_000,
        permutations=100,
        out=tmp_path,
    )
    np.testing.assert_allclose(
        again.nominal()["pvalue"], results.nominal("=B", trait="mean")["pvalue"], rtol=1e-4
    )
    assert [
        line.split()[3] for line in pysam.TabixFile(str(bed)).fetch("1", 999_999, 1_000_000)
    ] == ["gene01"]


@pytest.mark.skipif(not shutil.which("QTLtools"), reason="QTLtools is not installed")
def test_qtltools_reads_the_bed_file_and_agrees(results, map_arguments, tmp_path):
    bed = results.path / "export" / "B.mean.qtltools.bed.gz"
    words = [
        "--vcf",
        map_arguments["genotypes"],
        "--bed",
        bed,
        "--nominal",
        "1",
        "--out",
        tmp_path / "out",
    ]
    subprocess.run(["QTLtools", "cis", *words, "--std-err"], check=True, capture_output=True)
    theirs = pd.read_csv(tmp_path / "out", sep=" ", header=None).rename(
        columns={0: "gene_id", 7: "variant"}
    )
    both = results.nominal("=B", trait="mean").merge(theirs)
    assert len(both) > 1000
    np.testing.assert_allclose(both["pvalue"], both[11], rtol=1e-3)


def test_summary_statistics_are_complete_sorted_and_indexed(results):
    file = results.path / "export" / "B.dispersion.sumstats.tsv.gz"
    rows = pd.read_csv(file, sep="\t")
    assert not rows.isna().any(axis=None)
    assert not rows.duplicated(["gene_id", "variant"]).any()
    assert rows["position"].is_monotonic_increasing
    nominal = results.nominal("=B", trait="dispersion").rename(columns={"variant": "rsid"})
    both = rows.merge(nominal, on=["gene_id", "rsid"], how="outer")
    np.testing.assert_allclose(both[["beta_x", "se_x", "n_x"]], both[["beta_y", "se_y", "n_y"]])
    np.testing.assert_allclose(both["maf"], np.minimum(both["af"], 1 - both["af"]))
    values = pd.read_csv(results.path / "export" / "B.dispersion.tensorqtl.bed.gz", sep="\t")
    assert rows.query("gene_id == 'gene01'")["sd_y"].iloc[0] == pytest.approx(
        stats.tstd(values.iloc[0, 4:].astype(float))
    )
    fetched = list(pysam.TabixFile(str(file)).fetch(region="1:2000000-3000000"))
    assert len(fetched) == rows["position"].between(2_000_000, 3_000_000).sum() > 0
    if shutil.which("tabix"):
        assert (
            subprocess.check_output(["tabix", file, "1:2000000-3000000"], text=True).splitlines()
            == fetched
        )


def test_mashr_gets_each_genes_best_variant_in_all_groups(results):
    beta = pd.read_csv(
        results.path / "export" / "mashr.mean.strong.beta.tsv", sep="\t", index_col="test"
    )
    assert list(beta) == ["'=B", "T/NK cells"]
    nominal = results.nominal(trait="mean")
    nominal["test"] = nominal["gene_id"] + ":" + nominal["variant"]
    assert list(beta.index) == list(
        nominal.loc[nominal.groupby("gene_id")["pvalue"].idxmin(), "test"]
    )
    np.testing.assert_allclose(
        beta, nominal.pivot(index="test", columns="group", values="beta").loc[beta.index]
    )


def test_a_changed_file_is_not_replaced_unasked(results, tmp_path):
    file = varqtl.export(results, format="sumstats", group="=B", traits="mean", out=tmp_path)[
        "file"
    ].item()
    varqtl.export(results, format="sumstats", group="=B", traits="mean", out=tmp_path)
    with pytest.raises(varqtl.InputError, match="--overwrite"):
        varqtl.export(
            results, format="sumstats", group="=B", traits="mean", out=tmp_path, chr_prefix=True
        )
    assert pysam.TabixFile(file).contigs == ["1"]


def test_fits_alone_need_gene_positions_for_a_bed_file(fit_arguments, small_study, tmp_path):
    fits = varqtl.fit(**fit_arguments, out=tmp_path)
    with pytest.raises(varqtl.InputError, match="give --genes"):
        varqtl.export(fits, format="tensorqtl")
    assert list(varqtl.export(fits, genes=small_study.genes, traits="mean")["format"]) == [
        "h5ad",
        "tensorqtl",
        "qtltools",
    ]


def test_groups_get_distinct_plain_file_names():
    stems = file_stems(["a/b", "a b", "A_B", "../..", "CD4+ T", "ü"])
    assert len({stem.lower() for stem in stems.values()}) == 6
    assert stems["CD4+ T"] == "CD4+_T"
    assert not any(set(stem) & set("/. ") for stem in stems.values())


def test_overwrite_removes_the_export_of_an_earlier_scan_and_nothing_else(
    scanned, map_arguments, tmp_path
):
    folder = shutil.copytree(scanned.path, tmp_path / "results")
    out = folder / "export"

    def names():
        return {file.name for file in out.iterdir()}

    varqtl.export(folder, format="h5ad")
    varqtl.export(folder, format="sumstats")
    before = names()
    varqtl.export(folder, format="sumstats,mashr", traits="variance", overwrite=True)
    assert names() > before
    mine = {"all.mine.sumstats.tsv.gz", "mashr.variance.strong.se.tsv"}
    for name in mine:
        (out / name).write_text("mine")

    varqtl.map(folder, **map_arguments, traits="mean", permutations=20, overwrite=True)
    before = names()
    with pytest.raises(varqtl.InputError, match=r"another scan.*--overwrite"):
        varqtl.export(folder, format="mashr")
    assert names() == before
    varqtl.export(folder, format="sumstats", overwrite=True)
    assert names() == mine | {
        "all.fits.h5ad",
        "h5ad.files.tsv",
        "all.mean.sumstats.tsv.gz",
        "all.mean.sumstats.tsv.gz.tbi",
        "sumstats.files.tsv",
        "varqtl-export.json",
    }


def test_the_listing_says_why_genes_are_left_out(scanned, map_arguments, tmp_path):
    genes = pd.read_csv(map_arguments["genes"], sep="\t").query("gene_id != 'gene06'")
    arguments = map_arguments | {"genes": genes, "gene_list": "gene04,gene05,gene06"}
    few = varqtl.map(scanned, **arguments, permutations=20, out=tmp_path)
    note = varqtl.export(few, format="tensorqtl", traits="mean")["note"].item()
    assert note == "2 genes. Left out: 21 not selected, 1 not in annotation."
