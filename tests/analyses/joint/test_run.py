import json
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest

import varqtl
from varqtl import plot
from varqtl.errors import InputError
from varqtl.simulation.files import write_vcf
from verification.geuvadis import gene_table

DONORS, GENES, VARIANTS = 70, 36, 6
TYPES = {"B": 25, "NK $1$": 4, "T4": 30, "T8": 20}
LYMPHOID = ["T4", "T8"]
# The first genes are special. Then come eQTLs of all types, of T cells, of B cells, and none.
TWO, MARKER, LACKED = "g00", "g01", "g02"
ACTS = [list(TYPES)] * 15 + [LYMPHOID] * 7 + [["B"]] * 5 + [[]] * 9


def write_cohort(folder):
    rng, donors = np.random.default_rng(0), [f"d{n:02d}" for n in range(DONORS)]
    dosages = rng.binomial(2, 0.4, (GENES, VARIANTS, DONORS))
    types = np.tile(np.repeat(list(TYPES), list(TYPES.values())), DONORS)
    owners, columns = np.repeat(np.arange(DONORS), sum(TYPES.values())), []
    for gene, acts in enumerate(ACTS):
        x = dosages[gene][:, owners] - 0.8
        rates = 3 * np.exp(0.35 * x[2] * np.isin(types, acts) + rng.normal(0, 0.1, DONORS)[owners])
        if gene == 0:
            rates = 3 * np.exp(0.5 * (x[1] * (types == "B") - x[4] * np.isin(types, LYMPHOID)))
        elif gene == 1:  # The other types have only what leaks from the donor's own B cells.
            rates = 30 * np.exp(0.5 * x[2]) * np.where(types == "B", 1, 0.015)
        elif gene == 2:
            rates *= types != "T8"
        columns.append(rng.poisson(rates * rng.gamma(5, 0.2, len(owners))))
    ids, starts = [f"g{n:02d}" for n in range(GENES)], 1_000_000 * np.arange(1, GENES + 1)
    obs = pd.DataFrame({"donor": np.array(donors)[owners], "type": types, "total": 5000.5})
    cells = anndata.AnnData(np.array(columns, np.int32).T, obs.rename(index=str))
    cells.var_names = ids
    sites = {"variant": [f"{gene}_{n}" for gene in ids for n in range(VARIANTS)], "chromosome": "1"}
    sites["position"] = np.add.outer(starts, 100 * np.arange(VARIANTS)).ravel()
    write_vcf(folder / "g.vcf.gz", donors, [(pd.DataFrame(sites), dosages.reshape(-1, DONORS))])
    files = {
        "cells": cells,
        "genotypes": folder / "g.vcf.gz",
        "genes": gene_table(ids, "1", starts),
    }
    return files | {"donor": "donor", "by": "type", "size_factor": "total", "min_cells": 3}


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("joint")
    options = {"traits": "mean,dispersion", "permutations": 100, "model": "nb", "no_report": True}
    return varqtl.run(**write_cohort(folder), **options, finemap=True, out=folder / "out")


@pytest.fixture
def copy(joined, tmp_path):
    return varqtl.Results(shutil.copytree(joined.path, tmp_path / "copy"))


def effects(results, gene):
    rows = results.joint.query("trait == 'mean' and gene_id == @gene")
    return rows.pivot(index="variant", columns="group", values="effect")


def test_genes_and_their_sharing_are_found(joined):
    genes = joined.joint_genes.query("trait == 'mean'").iloc[3:]
    truth = np.array([{4: "all", 2: "some", 1: "one", 0: "none"}[len(a)] for a in ACTS[3:]])
    assert (genes["qvalue"][truth != "none"] <= 0.05).all()
    assert (genes["qvalue"][truth == "none"] <= 0.05).sum() <= 1
    assert (genes["sharing"] == truth)[truth != "none"].mean() >= 0.8
    assert (joined.joint_genes.query("trait == 'dispersion'")["qvalue"] > 0.05).all()


def test_a_small_group_gains_from_the_others(joined):
    counts = pd.DataFrame(joined.record["joint"]["groups"]).set_index(["trait", "group"])
    small = counts.loc["mean", "NK $1$"]
    assert small["alone"] <= small["together"]
    assert 12 <= small["together"] <= 15
    rows = joined.joint.query("group == 'NK $1$' and sharing == 'all'")
    assert (rows["posterior_beta"] - 0.35).std() < 0.7 * (rows["beta"] - 0.35).std()


def test_a_lone_signal_shows_the_scans_own_estimates(joined):
    rows = joined.joint.query("gene_id == 'g05' and trait == 'mean'")
    both = rows.merge(joined.nominal(gene="g05"), on=["group", "trait", "variant"])
    assert len(both) == len(TYPES)
    np.testing.assert_allclose(both[["beta_x", "se_x"]], both[["beta_y", "se_y"]], rtol=1e-6)


def test_two_variants_are_two_signals_each_with_its_set(joined):
    found = effects(joined, TWO)[["B", *LYMPHOID]]
    assert found.loc[f"{TWO}_1"].tolist() == ["present", "absent", "absent"]
    assert found.loc[f"{TWO}_4"].tolist() == ["absent", "present", "present"]
    sets = joined.joint_sets.query("gene_id == @TWO").set_index("variant")["groups"]
    assert sets.to_dict() == {f"{TWO}_1": "B", f"{TWO}_4": "T4,T8"}


def test_borrowing_does_not_bring_leakage_back(joined):
    found = effects(joined, MARKER).iloc[0]
    assert list(found.index[found == "present"]) == ["B"]
    assert (joined.joint.query("gene_id == @MARKER and group == 'T4'")["beta"] > 0.3).all()


def test_a_group_without_the_gene_is_undecided(joined):
    row = joined.joint.query("gene_id == @LACKED and group == 'T8'").iloc[0]
    assert (row["effect"], row["sharing"], np.isnan(row["lfsr"])) == ("undecided", "all", True)


def test_the_findings_lead_with_the_study_and_names_a_cautious_prior(joined):
    summary, (mean, _) = joined.summary(), joined.record["joint"]["traits"]
    _, study, groups, *_ = summary.split("\n\n")
    assert study.startswith("Genes with a QTL in any of 4 groups")
    assert f"{mean['hits']} of {GENES}" in study
    assert "{alone} -> {together} of".format_map(joined.record["joint"]["groups"][0]) in groups
    assert "For dispersion, too few genes" in summary


def test_a_new_threshold_and_a_dropped_step_keep_the_folder_whole(joined, copy):
    varqtl.map(copy, fdr=0)
    assert (copy.joint_genes["qvalue"] > 0).sum() == (copy.joint_genes["signals"] == 0).sum()
    varqtl.map(copy, drop="joint")
    with pytest.raises(InputError, match="at least two groups"):
        copy.joint_sets  # noqa: B018
    varqtl.map(copy, fdr=0.05, threads=2)
    for name in ("joint", "joint_genes", "joint_sets"):
        pd.testing.assert_frame_equal(getattr(copy, name), getattr(joined, name))


def test_a_folder_that_did_not_keep_its_score_parts_gives_the_same_calls(joined, copy):
    varqtl.map(copy, drop="joint")
    shutil.rmtree(copy.scan.path / "score_parts")
    record = json.loads((path := copy.path / "run.json").read_text())
    record["map"]["files"] = {k: v for k, v in record["map"]["files"].items() if "score_" not in k}
    path.write_text(json.dumps(record))
    pd.testing.assert_frame_equal(varqtl.map(copy).joint, joined.joint, atol=2e-3)


def test_one_group_has_no_joint_step(scanned):
    assert "joint" not in scanned.record
    with pytest.raises(InputError, match="at least two groups"):
        scanned.joint_genes  # noqa: B018


def test_the_control_and_the_report_cover_the_joint_calls(copy):
    rates = {each["trait"]: each for each in varqtl.control(copy).record["control"]["joint"]}
    assert [rates[trait]["n_tests"] for trait in ("mean", "dispersion")] == [GENES, GENES]
    assert rates["mean"]["called"] <= 4
    assert rates["dispersion"]["called"] <= 1
    page = (varqtl.report(copy).path / "report.html").read_text(encoding="utf-8")
    for words in ("genes with a mean QTL", "The groups together", "of 36 for mean"):
        assert words in page


def test_the_plots_show_the_tables(joined):
    ax = plot.sharing(joined)
    names = [label.get_text() for label in ax.get_xticklabels()]
    shares = pd.DataFrame(np.asarray(ax.images[0].get_array()), names, names)
    assert shares.loc["T4", "T8"] == 100 > 60 > shares.loc["T4", "B"]
    rows = joined.joint.query("trait == 'mean'")
    assert plot.effect_map(joined).images[0].get_array().shape == (len(rows) // 4, 4)
    (dots,) = (ln for ln in plot.genes_against_cells(joined).lines if ln.get_gid() == "together")
    assert list(dots.get_xdata()) == [DONORS * cells for cells in TYPES.values()]
    drawn = [ln.get_xdata() for ln in plot.forest(joined, TWO).lines if ln.get_gid() == "present"]
    present = rows.query("gene_id == @TWO and effect == 'present'")["posterior_beta"]
    np.testing.assert_allclose(np.concatenate(drawn), present)
    for figure in (plot.sharing, plot.effect_map):
        assert "No gene passes" in figure(joined, "dispersion").texts[0].get_text()
