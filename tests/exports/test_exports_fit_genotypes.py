"""Other tools can take the exports together with the genotypes that were scanned."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import varqtl
from tests.readers import writers
from varqtl.exports.summary_statistics import variant_type
from varqtl.readers.genotypes import open_genotypes

QUICK = {"traits": "mean", "permutations": 20, "threads": 1}


@pytest.fixture(scope="module")
def calls(small_study):
    genotypes = open_genotypes([small_study.genotypes])
    variants, dosages, _ = writers.read_genotypes(genotypes)
    return variants, genotypes.samples, dosages


@pytest.fixture(scope="module")
def joined(scanned, small_study, calls, tmp_path_factory):
    """A scan with covariates and equal weights, of a VCF whose samples PLINK has named A_A."""
    variants, samples, dosages = calls
    folder, names = tmp_path_factory.mktemp("joined"), [f"{name}_{name}" for name in samples]
    vcf = writers.compress(writers.write_vcf(variants, names, dosages, folder / "g.vcf"))
    files = {"genotypes": vcf, "genes": small_study.genes, "covariates": small_study.covariates}
    results = varqtl.map(scanned, **files, **QUICK, method="two-stage", pcs=2, out=folder / "scan")
    return results, vcf, varqtl.export(results, traits="mean").set_index("format")


def test_the_bed_file_and_the_covariates_repeat_the_scan(joined, tmp_path):
    results, vcf, listing = joined
    bed, covariates = listing["file"][["tensorqtl", "covariates"]]
    table = pd.read_csv(covariates, sep="\t", index_col=0)
    assert table.shape == (4, 80)
    assert list(pd.read_csv(bed, sep="\t"))[4:] == list(table) == open_genotypes([vcf]).samples
    again = varqtl.map(phenotypes=bed, genotypes=vcf, covariates=covariates, out=tmp_path)
    np.testing.assert_allclose(again.nominal()["pvalue"], results.nominal()["pvalue"], rtol=1e-4)


@pytest.mark.skipif(not shutil.which("QTLtools"), reason="QTLtools is not installed")
def test_qtltools_finds_the_samples_and_takes_the_covariates(joined, tmp_path):
    results, vcf, listing = joined
    bed, covariates = listing["file"][["qtltools", "covariates"]]
    words = ["--vcf", vcf, "--bed", bed, "--cov", covariates, "--nominal", "1"]
    log = subprocess.check_output(["QTLtools", "cis", *words, "--out", tmp_path / "out"], text=True)
    assert "#covariates = 4" in log
    theirs = pd.read_csv(tmp_path / "out", sep=" ", header=None)
    both = results.nominal().merge(theirs.rename(columns={0: "gene_id", 7: "variant"}))
    assert len(both) == len(results.nominal())
    # QTLtools takes the covariates out of the phenotype alone, so its slopes differ a little.
    assert np.corrcoef(both["beta"], both[13])[0, 1] > 0.99


def test_the_listing_says_which_files_are_about_individuals(joined):
    listing = joined[2]
    assert set(listing.index[~listing["individual_level"]]) == {"sumstats", "mashr"}
    assert len(set(listing.index[listing["individual_level"]])) == 4


def test_a_scan_that_kept_no_samples_takes_them_from_its_genotypes(joined, tmp_path):
    results, vcf, listing = joined
    copy = shutil.copytree(results.path, tmp_path / "copy", ignore=lambda *_: ["export"])
    (copy / "scan" / "donors.parquet").unlink()
    file = varqtl.export(copy, format="tensorqtl", traits="mean")["file"][0]
    assert pd.read_csv(file, sep="\t").equals(pd.read_csv(listing["file"]["tensorqtl"], sep="\t"))
    moved = vcf.rename(tmp_path / "moved")
    blind = varqtl.export(copy, format="tensorqtl", traits="mean", overwrite=True)
    moved.rename(vcf)
    assert "Columns are donors" in blind["note"][0]


@pytest.mark.parametrize("kind", ["bed", "pgen", "bgen"])
def test_chr_is_kept_for_any_genotypes(scanned, small_study, calls, tmp_path, kind):
    variants = calls[0].assign(chromosome="chr1")
    file = writers.GENOTYPE_WRITERS[kind](variants, *calls[1:], folder=tmp_path)
    files = {"genotypes": file, "genes": small_study.genes, "out": tmp_path / "scan"}
    results = varqtl.map(scanned, **files, **QUICK, gene_list="gene04")
    bed = varqtl.export(results, format="tensorqtl", traits="mean")["file"][0]
    assert list(pd.read_csv(bed, sep="\t")["#chr"]) == ["chr1"]


def test_a_sample_that_serves_two_donors_has_one_column(scanned, map_arguments, calls, tmp_path):
    donors = calls[1]
    samples = [donors[0], *donors[:1], *donors[2:]]
    pd.DataFrame({"donor": donors, "sample": samples}).to_csv(tmp_path / "map.csv", index=False)
    results = varqtl.map(
        scanned, **map_arguments, **QUICK, donor_map=tmp_path / "map.csv", out=tmp_path / "scan"
    )
    row = varqtl.export(results, format="tensorqtl", traits="mean").iloc[0]
    bed = pd.read_csv(row["file"], sep="\t")
    assert list(bed)[4:] == samples[1:]
    assert "Left out 1 donor" in row["note"]
    larger = scanned.store.units["n_cells"][:2].argmax()
    assert list(bed[donors[0]]) == pytest.approx(scanned.scan.partition(0)["mean"][:, larger])


@pytest.mark.parametrize(
    ("kind", "alleles"),
    [
        ("SNP", "A>G a>g AC>AT"),
        ("INDEL", "A>AT ATT>A CAG>CG T>GT"),
        ("OTHER", "AC>GT A><DEL> A>* ACG>TT N><INS:ME> G>G]17:198982] I>D"),
    ],
)
def test_variants_have_the_types_of_the_eqtl_catalogue(kind, alleles):
    assert {variant_type(*pair.split(">", 1)) for pair in alleles.split()} == {kind}


def test_an_export_that_finds_no_room_says_so_and_leaves_nothing(scanned, tmp_path):
    script = """
import resource, signal, sys, varqtl
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
for name in ("h5ad", "tensorqtl", "sumstats", "mashr"):
    try:
        varqtl.export(sys.argv[1], format=name, out=sys.argv[2])
    except varqtl.InputError as error:
        print(error)
"""
    done = subprocess.run(
        [sys.executable, "-B", "-c", script, scanned.path, tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert "Traceback" not in done.stderr
    assert done.stdout.count("File too large, so nothing was exported") == 4
    assert not list(tmp_path.iterdir())
