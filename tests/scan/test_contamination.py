"""Ambient RNA and doublets turn no mean effect into one of dispersion, in any step."""

import dataclasses

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import varqtl
from varqtl.simulation.files import as_anndata, write_vcf
from verification.cohorts import PLAIN, cohorts, fitted
from verification.findings import Settings
from verification.foreign_conditions import batches
from verification.pooled import Design, studies

ONE_THREAD = Settings(tiny=False, threads=1, data=None, figures=None)
QUICK = {"permutations": 200, "conditional": True}


@pytest.fixture(scope="module", params=[{"soup": (0.08, 0.08)}, {"doublets": (0.04, 0.04)}])
def scans(request):
    """Pure eQTLs in pooled droplets, scanned by default and with no allowance."""
    genes = {"molecules": (10, 10), "dispersion": (0.2, 0.2), "mean_effects": (1.2, -1.2)}
    source = studies(Design(200, **genes, **request.param), 6, ONE_THREAD)
    study = next(source)
    yield study.scan(**QUICK), study.scan(**QUICK, contamination=0)
    source.close()


def test_only_a_test_that_ignores_foreign_rna_finds_dispersion_qtls(scans):
    default, plain = (each.hits.groupby("trait").size() for each in scans)
    assert default.to_dict() == {"mean": 6, "variance": 6}
    assert plain["dispersion"] >= 4


def test_the_driver_of_a_variance_hit_is_the_mean(scans):
    default, plain = (each.hits["driver"].dropna() for each in scans)
    assert set(default) == {"mean"}
    assert (plain == "both").sum() >= 4


def test_beta_and_se_say_no_more_than_the_pvalue(scans):
    default, plain = (each.nominal(trait="dispersion") for each in scans)
    t = default["beta"] / default["se"]
    # The models have 1 or 2 terms besides the variant.
    assert 2 * stats.t.sf(t.abs(), 198) == pytest.approx(default["pvalue"].to_numpy(), rel=0.01)
    assert (default["beta"] / plain["beta"]).between(0, 1 + 1e-6).all()


def test_the_record_the_summary_and_the_methods_say_what_was_allowed_for(scans):
    default, plain = scans
    assert default.record["map"]["contamination"]["source"] == "assumed"
    assert "up to 8% (assumed" in default.summary()
    assert "The cells are one group" in default.summary()
    assert "No ambient RNA or doublets are allowed for" in plain.summary()


def test_the_control_fails_a_scan_that_ignores_foreign_rna():
    design = {"donors": 1500, "cells": (40, 40), "molecules": (20, 20), "dispersion": (0.1, 0.1)}
    with fitted(next(cohorts(PLAIN, genes=12, **design)), ONE_THREAD, model="nb") as study:
        scans = (study.scan(traits="dispersion", contamination=each) for each in (None, 0))
        default, plain = (varqtl.control(each, permutations=100) for each in scans)
        rates = [each.control["false_positive_rate"].iloc[0] for each in (default, plain)]
        assert rates[0] < 0.1 < 0.4 < rates[1]
        assert "so `weighted` may fail" in plain.summary()


def test_a_variance_that_doublets_made_is_no_hit():
    constant = {"molecules": (5, 5), "dispersion": (1e-6, 1e-6), "mean_effects": (1.5, -1.5)}
    source = studies(Design(800, doublets=(0.04, 0.04), **constant), 6, ONE_THREAD)
    study = next(source)
    assert len(study.scan(traits="variance").hits) == 0
    assert len(study.scan(traits="variance", contamination=0).hits) >= 3
    source.close()


def test_a_measured_share_holds_where_soup_is_most_of_the_rna():
    design = Design(400, 30, (0.8, 0.8), molecules=(5, 5), mean_effects=(1.5,), sex_genes=True)
    source = studies(design, 6, ONE_THREAD)
    study, options = next(source), {"traits": "dispersion", "permutations": 100, "fdr": 0}
    false_leads = study.scan(**options, contamination=0).qtls.query("p_beta < 0.001")
    default = study.scan(**options).nominal().merge(false_leads[["gene_id", "variant"]])
    assert default["pvalue"].tolist() == [1] * 6
    source.close()


@pytest.mark.parametrize("named_by", ["symbol", "id", "chromosome"])
def test_the_share_is_measured_from_a_gene_that_women_lack(named_by):
    cohort = next(cohorts(PLAIN, genes=2, donors=60, cells=(30, 30)))
    cells, rng = as_anndata(cohort), np.random.default_rng(0)
    men = cells.obs["donor"].cat.codes.to_numpy() % 2
    counts = cells.X.toarray()
    counts[:, 1] = rng.poisson(cells.obs["total_molecules"] / 5000 * (0.2 + 1.6 * men))
    cells.X, genes = counts, cohort.genes.copy()
    if named_by == "symbol":
        cells.var["symbol"] = ["Actb", "Ddx3y"]
    elif named_by == "id":
        cells.var_names = genes["gene_id"] = ["gene1", "ENSG00000129824.16"]
    else:
        genes.loc[1, "chromosome"] = "chrY"
    with fitted(dataclasses.replace(cohort, genes=genes), ONE_THREAD, cells) as study:
        found = study.scan(traits="dispersion", permutations=10).record["map"]["contamination"]
    assert (found["source"], found["witnesses"]) == ("measured", ["Y genes"])
    depths = cells.obs["total_molecules"].to_numpy()
    rates = [counts[own, 1].sum() / depths[own].sum() for own in (men == 0, men >= 0)]
    assert found["seen"] == pytest.approx(rates[0] / rates[1], abs=0.005)


def test_rps26_keeps_its_mean_qtl_and_has_none_of_dispersion(data, tmp_path):
    cells = anndata.read_h5ad(data / "onek1k_cells" / "counts.h5ad")
    cells = cells[:, cells.var["symbol"].isin(["RPS26", "HLA-DRB5"])].copy()
    own = cells.obs.assign(y=cells[:, "ENSG00000197728"].X.toarray()).query("cell_type == 'cd4nc'")
    sums = own.groupby("donor", observed=True)[["y", "total_molecules"]].sum()
    calls = np.digitize(1e4 * sums["y"] / sums["total_molecules"], [15, 40])
    site = pd.DataFrame({"variant": ["eqtl"], "chromosome": "12", "position": 56_435_929})
    write_vcf(tmp_path / "g.vcf.gz", list(sums.index), [(site, calls[None])])
    fits = varqtl.fit(cells, donor="donor", size_factor="total_molecules", out=tmp_path / "fits")
    files = {"genotypes": tmp_path / "g.vcf.gz", "genes": data / "gene_coords/genes.GRCh37.tsv.gz"}
    default, plain = (
        varqtl.map(fits, **files, contamination=share, out=tmp_path / str(share))
        .qtls.query("group == 'cd4nc' and status == 'tested'")
        .set_index("trait")["p_beta"]
        for share in (None, 0)
    )
    assert default["mean"] == plain["mean"] < 1e-6
    assert plain["dispersion"] < 0.01 < 0.5 < default["dispersion"]


def test_conditions_in_one_pool_differ_in_mean_alone():
    rates = (next(batches("paired", 40, 0.08, 0, genes=60)) <= 0.05).mean()
    assert rates["default"] < 0.07 < 0.15 < rates["plain"]


def test_a_share_must_be_a_share(scanned, map_arguments, tmp_path):
    with pytest.raises(varqtl.InputError, match=r"--contamination is 5\. Give a value from 0"):
        varqtl.map(scanned, **map_arguments, contamination=5, out=tmp_path)
