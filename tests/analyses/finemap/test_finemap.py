import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import varqtl
from tests.executors import Scripted, interrupt
from varqtl.errors import InputError
from varqtl.stats.susie import fit_single_effects
from verification.findings import Settings
from verification.geuvadis import Genomes, fit_cells, gene_table


@pytest.fixture(scope="module")
def mapped(scanned, map_arguments, tmp_path_factory):
    out = tmp_path_factory.mktemp("finemapped")
    return varqtl.map(scanned, **map_arguments, finemap=True, out=out)


@pytest.fixture
def copy(mapped, tmp_path):
    return varqtl.Results(shutil.copytree(mapped.path, tmp_path / "copy"))


@pytest.fixture(scope="module")
def colocalised(mapped, small_study, tmp_path_factory):
    folder = shutil.copytree(mapped.path, tmp_path_factory.mktemp("coloc") / "copy")
    return varqtl.coloc(folder, gwas=small_study.gwas)


def test_the_sets_hold_the_planted_variants(mapped, small_study):
    found = mapped.credible_sets.merge(small_study.truth, on=["gene_id", "trait", "variant"])
    assert len(found) == len(small_study.truth)
    assert (found["beta"] * found["effect"] > 0).all()
    assert found[["context", "level"]].isna().all(axis=None)
    key = ["gene_id", "trait"]
    assert len(mapped.finemapped.merge(mapped.hits, on=key)) == len(mapped.hits)
    both = mapped.pips().merge(mapped.nominal(), on=[*key, "variant"])
    assert len(both) == mapped.hits["n_variants"].sum()
    for name in ("beta", "se", "neg_log_pvalue"):
        assert both[f"{name}_x"].to_numpy() == pytest.approx(both[f"{name}_y"].to_numpy())


def test_a_finished_scan_gains_sets_without_a_new_scan(mapped, scanned, map_arguments, tmp_path):
    plain = varqtl.map(scanned, **map_arguments, out=tmp_path)
    with pytest.raises(InputError, match="--finemap"):
        _ = plain.credible_sets
    stamps = [file.stat().st_mtime_ns for file in sorted(tmp_path.glob("nominal.parquet/*"))]
    later = varqtl.map(tmp_path, **map_arguments, finemap=True)
    assert stamps == [f.stat().st_mtime_ns for f in sorted(tmp_path.glob("nominal.parquet/*"))]
    pd.testing.assert_frame_equal(later.credible_sets, mapped.credible_sets)


def test_an_interrupted_run_continues(mapped, scanned, tmp_path):
    copy, rest = shutil.copytree(scanned.path, tmp_path / "copy"), Scripted()
    with pytest.raises(KeyboardInterrupt):
        varqtl.map(copy, finemap=True, scheduler=Scripted(1, interrupt))
    resumed = varqtl.map(copy, finemap=True, scheduler=rest)
    assert rest.tasks == len(mapped.scan.by_part(mapped.hits)) - 1 > 0
    pd.testing.assert_frame_equal(resumed.credible_sets, mapped.credible_sets)


def test_coloc_tells_shared_variants_from_others(colocalised, small_study):
    pairs = colocalised.coloc.merge(small_study.truth[["gene_id", "trait"]])
    pairs = pairs.merge(small_study.gwas_truth, on="gene_id", how="left")
    assert pairs.filter(like="pp_h").sum(axis=1).to_numpy() == pytest.approx(1)
    expected = pairs["shared"].map({True: "pp_h4", False: "pp_h3"}).fillna("pp_h1")
    assert list(pairs.filter(like="pp_h").idxmax(axis=1)) == list(expected)
    assert expected.nunique() == 3
    n = small_study.gwas_truth["shared"].sum()
    assert f"gwas shares a variant with {n} of " in colocalised.summary()


def test_each_gwas_joins_the_others_and_alleles_may_be_swapped(
    copy, small_study, tmp_path, command
):
    gwas = pd.read_csv(small_study.gwas, sep="\t")
    swapped = gwas.assign(effect_allele="A", other_allele="G", odds_ratio=1 / gwas["odds_ratio"])
    swapped["effect_allele_frequency"] = 1 - gwas["effect_allele_frequency"]
    swapped.to_csv(other := tmp_path / "gwas.tsv.gz", sep="\t", index=False)
    varqtl.coloc(copy, gwas=small_study.gwas)
    assert command("coloc", copy.path, "--gwas", other).exit_code == 0
    first, second = (rows.drop(columns="gwas") for _, rows in copy.coloc.groupby("gwas"))
    pd.testing.assert_frame_equal(first.reset_index(drop=True), second.reset_index(drop=True))

    before = copy.coloc
    gwas["base_pair_location"] += 1234
    gwas.to_csv(tmp_path / "lifted.tsv", sep="\t", index=False)
    for overwrite in (False, True):
        with pytest.raises(InputError, match="another genome build"):
            varqtl.coloc(copy, gwas=tmp_path / "lifted.tsv", overwrite=overwrite)
        pd.testing.assert_frame_equal(copy.coloc, before)
    assert varqtl.coloc(copy, gwas=other, overwrite=True).coloc["gwas"].nunique() == 1


def test_a_gwas_that_lacks_a_signals_window_gives_no_verdict(copy, small_study, tmp_path):
    gene = copy.credible_sets["gene_id"].iloc[0]
    gwas, lost = (
        pd.read_csv(small_study.gwas, sep="\t"),
        copy.pips(gene=gene),
    )
    gwas[~gwas["base_pair_location"].isin(lost["position"])].to_csv(tmp_path / "a.csv", index=False)
    pairs = varqtl.coloc(copy, gwas=tmp_path / "a.csv").coloc
    assert list(pairs["status"] == "low_overlap") == list(pairs["gene_id"] == gene)
    assert list(pairs["pp_h4"].isna()) == list(pairs["gene_id"] == gene)


def test_sets_and_coloc_follow_the_false_discovery_rate(
    copy, colocalised, small_study, map_arguments, tmp_path
):
    varqtl.coloc(copy, gwas=(gwas := shutil.copy(small_study.gwas, tmp_path)))
    none = varqtl.map(copy, **map_arguments, fdr=0)
    assert (len(none.credible_sets), len(none.coloc), len(none.pips())) == (0, 0, 0)
    assert "Fine-mapped 0 hits" in none.summary()
    pd.testing.assert_frame_equal(
        varqtl.map(copy, **map_arguments, fdr=0.05).coloc, colocalised.coloc
    )
    shutil.move(gwas, tmp_path / "elsewhere")
    assert "has moved or changed" in varqtl.map(copy, **map_arguments, fdr=0.06).summary()
    assert len(copy.coloc.merge(colocalised.coloc)) == len(colocalised.coloc)


def test_the_exported_ld_gives_the_same_pips(mapped, small_study, tmp_path):
    gene = small_study.truth.query("trait == 'dispersion'")["gene_id"].iloc[0]
    files = varqtl.export(mapped, format="ld", gene=gene, traits="dispersion", out=tmp_path)["file"]
    scores, matrix = pd.read_csv(files[0], sep="\t"), np.loadtxt(files[1])
    n, z = scores["n"][0], scores["z"].to_numpy()
    r = z / np.sqrt(z**2 + n - 2)
    *units, trait = np.linalg.cholesky(np.block([[matrix, r[:, None]], [r, 1]]))
    fit = fit_single_effects(np.array(units), np.arange(len(z)), trait, n)
    expected = mapped.pips(gene=gene, trait="dispersion")
    assert list(scores["variant"]) == list(expected["variant"])
    assert fit.pips() == pytest.approx(expected["pip"].to_numpy(), abs=1e-3)


def test_the_plots_show_the_sets(colocalised, small_study):
    gene = small_study.gwas_truth.query("shared")["gene_id"].iloc[0]
    planted = small_study.truth.query("gene_id == @gene")[["gene_id", "trait"]]
    members = colocalised.credible_sets.merge(planted)
    for draw, gid in ((varqtl.plot.credible_sets, "qtl"), (varqtl.plot.colocalisation, "gwas")):
        ax = draw(colocalised, gene, ax=Figure().subplots())
        (marks,) = (each for each in ax.collections if each.get_gid() == f"{gid}-set")
        assert sorted(marks.get_offsets()[:, 0]) == sorted(members["position"] / 1e6)
    other = next(g for g in colocalised.gene_ids() if g not in set(colocalised.hits["gene_id"]))
    with pytest.raises(InputError, match="has no hit"):
        varqtl.plot.credible_sets(colocalised, other)


def test_a_dispersion_hit_says_whether_the_mean_shares_its_variant(tmp_path):
    rng = np.random.default_rng(0)
    people = (rng.random((200, 2, 12)) < 0.4).astype(np.int8)
    genomes = Genomes.of(np.full(12, "1"), 1000 * np.arange(1, 13), people, 1, rng)
    causal = {"apart": (2, 9), "same": (5, 5), "soup": (7, None)}
    shifts = {
        gene: {"mean": genomes.effect([mean], [9 if spread else 70], "mean")}
        | {"dispersion": genomes.effect([spread or 0], [-16 if spread else -10], "dispersion")}
        for gene, (mean, spread) in causal.items()
    }
    settings = Settings(True, 1, None, None)
    fits = fit_cells(genomes, shifts, tmp_path / "fits", settings, rng, (0.08, 0), (8, 10))
    inputs = {"genotypes": genomes.write(tmp_path / "g.vcf.gz"), "finemap": True}
    inputs["genes"] = gene_table(list(causal), "1", 5000)
    results = varqtl.map(fits, **inputs)
    written = results.qtls.query("trait == 'dispersion'")
    shared = written.set_index("gene_id")["pp_shared_with_mean"]
    assert (shared["same"] > 0.95, shared["apart"] < 0.05, shared["soup"] < 0.05) == (True,) * 3

    # Foreign RNA turns the strong eQTL into a second signal, which only the plain test keeps.
    plain = varqtl.map(fits, **inputs, contamination=0, out=tmp_path / "plain")
    own = "gene_id == 'soup' and trait == 'dispersion'"
    assert set(plain.credible_sets.query(own)["variant"]) == {"v0", "v7"}
    assert set(results.credible_sets.query(own)["variant"]) == {"v0"}
    assert results.pips().query(own).set_index("variant")["pip"]["v7"] < 0.2
