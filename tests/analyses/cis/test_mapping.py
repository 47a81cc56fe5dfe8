import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import varqtl
from varqtl import InputError
from varqtl.analyses.cis.spec import NOMINAL, QTLS
from varqtl.simulation.cohort import simulate_cohort
from varqtl.simulation.files import write_cohort
from varqtl.simulation.recipe import Recipe


def test_planted_qtls_are_found_and_explained(scanned, small_study):
    planted = small_study.truth.merge(scanned.hits, on=["gene_id", "trait"])
    assert len(planted) == 6
    assert (planted["beta"] * planted["effect"] > 0).all()
    assert (planted.query("trait == 'dispersion'")["p_mean_matched"] < 1e-3).all()
    variance = scanned.hits.query("trait == 'variance'").merge(small_study.truth, on="gene_id")
    assert len(variance) >= 4
    assert (variance["driver"] == variance["trait_y"]).all()
    others = scanned.qtls[scanned.qtls["qvalue"] > 0.05]
    assert others[["driver", "p_mean_matched"]].isna().all(axis=None)


def test_the_tables_agree_with_each_other(scanned):
    qtls = pd.read_csv(scanned.path / "qtls.tsv", sep="\t")
    nominal = pd.read_parquet(scanned.path / "nominal.parquet")
    assert list(qtls) == QTLS.schema.names
    assert list(nominal) == NOMINAL.schema.names
    t = (nominal["beta"] / nominal["se"]).abs()
    # The number of cells is a covariate of some genes' mean and dispersion.
    plain, adjusted = (
        np.isclose(nominal["pvalue"], 2 * stats.t.sf(t, nominal["n"] - k), rtol=1e-6, atol=0)
        for k in (2, 3)
    )
    by_test = nominal.assign(plain=plain, adjusted=adjusted & (nominal["trait"] != "variance"))
    assert by_test.groupby(["gene_id", "trait"])[["plain", "adjusted"]].all().any(axis=1).all()
    best = (
        nominal.groupby(["gene_id", "trait"])["pvalue"]
        .agg(["min", "size"])
        .reset_index()
        .merge(qtls)
    )
    assert len(best) == 24 * 3
    np.testing.assert_allclose(best["min"], best["pvalue"])
    assert (best["size"] == best["n_variants"]).all()
    for _, rows in qtls.groupby("trait"):
        np.testing.assert_allclose(rows["qvalue"], stats.false_discovery_control(rows["p_beta"]))
    asked = nominal.query("gene_id == 'gene07' and trait == 'mean'").reset_index(drop=True)
    pd.testing.assert_frame_equal(scanned.nominal(gene="gene07", trait="mean"), asked)


def test_the_window_is_about_the_tss_of_each_strand(scanned, map_arguments, tmp_path):
    narrow = varqtl.map(scanned, **map_arguments, out=tmp_path, window=40_000, traits="mean")
    genes = pd.read_csv(map_arguments["genes"], sep="\t")
    genes["tss"] = genes["start"].where(genes["strand"] == "+", genes["end"])
    wide = scanned.nominal(trait="mean").merge(genes[["gene_id", "tss"]])
    assert list(narrow.nominal()["variant"]) == list(
        wide.query("abs(position - tss) <= 40_000")["variant"]
    )
    leads = narrow.qtls.merge(genes[["gene_id", "tss", "strand"]]).dropna(subset="position")
    assert (
        (leads["position"] - leads["tss"]) * (leads["strand"] + "1").astype(int)
        == leads["tss_distance"]
    ).all()


def test_every_gene_group_and_donor_is_accounted_for(small_study, map_arguments, tmp_path):
    cells = anndata.read_h5ad(small_study.cells)
    cells.X = cells.X.multiply(np.arange(24) != 0).tocsr()
    cells.obs["donor"] = cells.obs["donor"].cat.rename_categories({"donor01": "stranger"})
    cells.obs["cell_type"] = np.where(cells.obs["donor"].cat.codes >= 70, "rare", "common")
    genes = pd.read_csv(small_study.genes, sep="\t").drop(index=1)
    genes.loc[2, "chromosome"] = 7
    covariates = pd.read_csv(small_study.covariates, sep="\t").drop(index=1)
    covariates.loc[2, "covariate2"] = np.nan
    fits = varqtl.fit(cells, donor="donor", size_factor="total_molecules", out=tmp_path)
    results = varqtl.map(fits, **map_arguments | {"genes": genes}, covariates=covariates, maf=0.2)

    status = results.qtls.query("trait == 'mean'").set_index(["group", "gene_id"])["status"]
    assert len(results.qtls) == 2 * 24 * 3
    assert list(status["common"].sort_index()[:4]) == [
        "not_expressed",
        "not_in_annotation",
        "no_variants",
        "tested",
    ]
    assert status["rare", "gene04"] == "too_few_donors"
    assert (
        results.qtls.query("status != 'tested'")[["beta", "p_beta", "qvalue"]].isna().all(axis=None)
    )
    assert {
        each["donor"]: each["reason"] for each in results.record["map"]["dropped"]["donors"]
    } == {
        "stranger": "no genotypes",
        "donor02": "no covariates",
        "donor03": "no value of covariate covariate2",
    }
    assert set(results.nominal(trait="mean")["n"]) == {67}
    dropped = pd.read_parquet(tmp_path / "dropped_variants.parquet")
    assert len(dropped) + results.record["map"]["used"]["variants"] == 22 * 12
    assert set(dropped["reason"]) == {"below_maf"}


@pytest.mark.parametrize(("pools", "used"), [(8, True), (40, False)])
def test_pools_of_whole_donors_become_covariates_unless_they_are_too_many(
    small_study, map_arguments, tmp_path, pools, used
):
    cells = anndata.read_h5ad(small_study.cells)
    cells.obs["pool"] = [f"pool{code % pools}" for code in cells.obs["donor"].cat.codes]
    arguments = {"donor": "donor", "size_factor": "total_molecules"}
    fits = varqtl.fit(cells, **arguments, confounders="pool", out=tmp_path / "a")
    results = varqtl.map(fits, **map_arguments)
    fits = varqtl.fit(cells, **arguments, out=tmp_path / "b")
    stated = varqtl.map(fits, **map_arguments, donor_covariates="pool" if used else None)
    np.testing.assert_allclose(results.nominal()["pvalue"], stated.nominal()["pvalue"], rtol=1e-6)
    assert ("not adjusted for" in results.summary()) != used
    assert results.confounders()["beta"].isna().all()


def test_a_few_genes_get_the_statistics_of_the_whole_scan(scanned, map_arguments, tmp_path):
    (tmp_path / "genes.txt").write_bytes(b"\xef\xbb\xbfgene05\r\n\r\ngene06\r\n")
    columns = ["gene_id", "trait", "variant", "beta", "p_beta"]
    expected = scanned.qtls.query("gene_id in ['gene05', 'gene06']")[columns]
    choices = {"gene_list": tmp_path / "genes.txt", "region": "chr1:2,000,000-2,250,000"}
    for name, choice in choices.items():
        qtls = varqtl.map(scanned, **map_arguments, out=tmp_path / name, **{name: choice}).qtls
        pd.testing.assert_frame_equal(qtls.query("status != 'not_selected'")[columns], expected)
        (traits,) = (tmp_path / name / "scan" / "traits").glob("part-00000*")
        assert traits.samefile(scanned.scan.traits / traits.name)


def test_principal_components_absorb_a_hidden_factor(tmp_path):
    sizes = {"donors": 60, "cells": (15, 15), "genes": 250, "variants": 3}
    recipe = Recipe(**sizes, covariate_sd=0.3, mean_qtls=20, mean_effect=0.3)
    write_cohort(simulate_cohort(recipe), tmp_path)
    fits = varqtl.fit(
        tmp_path / "counts.h5ad",
        donor="donor",
        size_factor="total_molecules",
        out=tmp_path / "fits",
    )
    files = {
        "genotypes": tmp_path / "genotypes.vcf.gz",
        "genes": tmp_path / "genes.tsv",
        "traits": "mean",
        "permutations": 100,
    }
    chosen, none = (
        varqtl.map(fits, **files, pcs=pcs, out=tmp_path / str(pcs)) for pcs in (None, 0)
    )
    assert chosen.record["map"]["groups"][0]["factors"]["mean"] == 4
    assert chosen.qtls["se"].mean() < 0.7 * none.qtls["se"].mean()


@pytest.mark.parametrize("method", ["two-stage", "counts", "log-counts"])
def test_other_methods_say_what_they_are_for(scanned, small_study, map_arguments, tmp_path, method):
    results = varqtl.map(scanned, **map_arguments, out=tmp_path, method=method)
    assert f"--method {method} is " in results.summary()
    assert set(results.qtls["method"]) == {method}
    assert (
        len(small_study.truth.query("trait == 'mean'").merge(results.hits, on=["gene_id", "trait"]))
        == 3
    )
    assert results.hits.query("trait == 'dispersion'")["p_mean_matched"].between(0, 1).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": 0}, r"genotypes\.vcf\.gz: no variant lies within 0 bases"),
        ({"donor": "batch"}, r"only 0 of the 4 donors"),
        ({"donor": "Donr"}, "Donr.*donor"),
        ({"donor_covariates": "batch"}, "constant within donors"),
        ({"pcs": 79}, "more than 80 donors can bear"),
        ({"gene_list": "gene5"}, "Did you mean gene"),
        ({"region": "1:5"}, "write it as"),
        ({"region": "9"}, "none of the genes"),
        ({"traits": "mean,dispresion"}, "cannot be 'dispresion'"),
        ({"maf": 5}, "--maf is 5"),
        ({"genes": None}, "--genes is missing"),
    ],
)
def test_run_refuses_before_it_fits(fit_arguments, map_arguments, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        varqtl.run(**fit_arguments | map_arguments | change, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_what_one_file_of_counts_lacks_has_its_rows_or_is_refused(
    fit_arguments, map_arguments, tmp_path
):
    cells = anndata.read_h5ad(fit_arguments["cells"])
    pools = [cells[::2].copy(), cells[1::2, 1:].copy()]
    pools[0].obs["age"] = 30
    arguments = fit_arguments | map_arguments | {"cells": pools, "out": tmp_path / "out"}
    with pytest.raises(InputError, match="has no column 'age' for --donor-covariates"):
        varqtl.run(**arguments, donor_covariates="age")
    results = varqtl.run(**arguments, traits="mean", permutations=100)
    statuses = results.qtls.set_index("gene_id")["status"]
    assert statuses.pop("gene01") == "not_in_every_file"
    assert list(statuses) == ["tested"] * 23
    assert len(varqtl.export(results))
