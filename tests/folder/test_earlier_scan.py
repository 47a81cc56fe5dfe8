import shutil

import pandas as pd
import pytest

import varqtl
from varqtl import InputError

STATISTICS = ["gene_id", "trait", "variant", "beta", "se", "pvalue", "p_beta"]
GENES = ["gene04", "gene05"]


@pytest.fixture
def first(scanned, small_study, map_arguments, tmp_path):
    """A scan of three genes, with covariates and options of its own."""
    covariates = shutil.copy(small_study.covariates, tmp_path / "covariates.tsv")
    options = {"window": 60_000, "permutations": 50, "seed": 3, "gene_list": [*GENES, "gene06"]}
    return varqtl.map(
        scanned, **map_arguments, **options, covariates=covariates, out=tmp_path / "first"
    )


def chosen(results):
    return results.qtls.set_index("gene_id", drop=False).loc[GENES, STATISTICS]


def test_without_genotypes_a_scan_has_the_inputs_and_options_of_the_first(first, tmp_path, command):
    done = command("map", first.path, "--gene-list", ",".join(GENES), "--out", tmp_path / "two")
    assert done.exit_code == 0
    assert "differs" not in done.output
    pd.testing.assert_frame_equal(chosen(varqtl.Results(tmp_path / "two")), chosen(first))


def test_what_is_given_wins_and_a_new_choice_of_genes_replaces_the_old(first, tmp_path):
    second = varqtl.map(first, region="1", seed=0, traits="mean", out=tmp_path / "two")
    assert (second.qtls["status"] == "tested").sum() > 3
    assert second.record["map"]["options"]["window"] == 60_000
    assert "which had --seed 3 (now 0)." in second.summary()
    assert varqtl.map(first, fdr=0.5).record["map"]["id"] == first.record["map"]["id"]


def test_with_genotypes_a_scan_names_what_differs(first, map_arguments, tmp_path):
    second = varqtl.map(first, **map_arguments, gene_list=GENES, seed=3, out=tmp_path / "two")
    for difference in ("--window 60000 (now 100000)", "--permutations 50", "covariates (now none)"):
        assert difference in second.summary()


def test_an_input_that_is_gone_or_edited_is_named(first, tmp_path):
    table = pd.read_csv(file := tmp_path / "covariates.tsv", sep="\t")
    file.unlink()
    with pytest.raises(InputError, match=r"covariates\.tsv: the scan in .*give --covariates"):
        varqtl.map(first, out=tmp_path / "two")
    table.iloc[:, :-1].to_csv(file, sep="\t", index=False)
    assert "other covariates" in varqtl.map(first, out=tmp_path / "two").summary()
    third = varqtl.map(first, covariates=table, out=tmp_path / "three")
    pd.testing.assert_frame_equal(chosen(varqtl.map(third, out=tmp_path / "four")), chosen(third))


def test_later_steps_need_no_input_that_the_folder_can_do_without(scanned, small_study, tmp_path):
    vcf = shutil.copy(small_study.genotypes, tmp_path / "g.vcf.gz")
    frames = {n: pd.read_csv(getattr(small_study, n), sep="\t") for n in ("genes", "covariates")}
    results = varqtl.map(scanned, genotypes=vcf, **frames, permutations=50, out=tmp_path / "out")
    assert varqtl.map(results, window=50_000, trans=True).record["trans"]["variants"]
    vcf.unlink()
    varqtl.map(results, finemap=True, fdr=0.2, conditional=True, context="covariate1")
    assert min(map(len, (results.credible_sets, results.signals, results.interactions)))
    with pytest.raises(InputError, match=r"g\.vcf\.gz: the scan in .* it is gone"):
        varqtl.map(results, trans_pcs=True)


def test_none_asks_for_the_default(first):
    assert varqtl.map(first, pcs=1).record["map"]["options"]["pcs"] == 1
    options = varqtl.map(first, pcs=None, window=None).record["map"]["options"]
    assert (options["pcs"], options["window"], options["seed"]) == (None, 100_000, 3)


def test_a_bulk_scan_is_taken_up_too(first, map_arguments, tmp_path):
    files = varqtl.export(first, format="tensorqtl", traits="mean")
    bulk = varqtl.map(
        phenotypes=files["file"][0], genotypes=map_arguments["genotypes"], out=tmp_path / "bulk"
    )
    second = varqtl.map(bulk, gene_list=GENES, out=tmp_path / "two")
    pd.testing.assert_frame_equal(chosen(second), chosen(bulk))


@pytest.mark.parametrize("kinship", ["none", None])
def test_a_donor_map_and_the_choice_of_kinship_carry_over(first, tmp_path, kinship):
    donors = list(first.donors["donor"])
    pairs = pd.DataFrame({"donor": donors, "sample": donors[1:] + donors[:1]})
    pairs.to_csv(file := tmp_path / "map.csv", index=False)
    mapped = varqtl.map(first, donor_map=file, kinship=kinship, out=tmp_path / "two")
    again = varqtl.map(mapped, out=tmp_path / "three")
    assert again.record["map"]["id"] == mapped.record["map"]["id"] != first.record["map"]["id"]
    assert again.donors.equals(mapped.donors)
