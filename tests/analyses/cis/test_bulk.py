import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import varqtl
from varqtl.simulation.files import write_vcf
from varqtl.simulation.linkage import linked_dosages


def scan(folder, values, dosages, **options):
    """Scan phenotypes (genes, donors), each with its own variants (genes, variants, donors)."""
    n_genes, n_variants, n_donors = dosages.shape
    donors = [f"d{number}" for number in range(n_donors)]
    tss = 1_000_000 * np.arange(1, n_genes + 1)
    positions = (tss[:, None] + np.arange(n_variants)).ravel()
    ids = [f"g{gene}v{variant}" for gene in range(n_genes) for variant in range(n_variants)]
    variants = pd.DataFrame({"variant": ids, "chromosome": 1, "position": positions})
    write_vcf(folder / "g.vcf.gz", donors, [(variants, dosages.reshape(-1, n_donors))])
    sites = pd.DataFrame(
        {"#chr": "chr1", "start": tss - 1, "end": tss, "id": [f"g{g}" for g in range(n_genes)]}
    )
    table = pd.concat([sites, pd.DataFrame(values, columns=donors)], axis=1)
    table.to_csv(folder / "p.bed", sep="\t", index=False, na_rep="NA")
    if "covariates" in options:
        options["covariates"] = pd.DataFrame({"id": donors, "c": options["covariates"] + 0.5})
    return varqtl.map(
        phenotypes=folder / "p.bed", genotypes=folder / "g.vcf.gz", out=folder / "out", **options
    )


def test_the_summed_test_survives_a_wild_value(tmp_path):
    rng = np.random.default_rng(0)
    dosages = rng.binomial(2, 0.4, (20, 6, 400))
    values = rng.normal(size=(20, 400)) + 0.4 * dosages[:, 0]
    values[:, 0] = 60
    for test in ("summed", "best"):
        (tmp_path / test).mkdir()
    summed, best = (scan(tmp_path / t, values, dosages, test=t).qtls for t in ("summed", "best"))
    assert list(summed["pvalue"]) == list(best["pvalue"])
    for qtls in (summed, best):
        assert (qtls["p_beta"] >= qtls["pvalue"]).all()
    assert (summed["p_perm"] <= 0.01).mean() > 0.8 > 0.5 > (best["p_perm"] <= 0.01).mean()


def test_awkward_variants_and_traits_give_a_right_result_or_a_reason(tmp_path):
    rng = np.random.default_rng(0)
    dosages = rng.binomial(2, 0.4, (4, 6, 400))
    dosages[0, 1], dosages[0, 2], dosages[0, 3, 100:], dosages[0, 5, :30] = 0, 1, -1, -1
    values = rng.normal(size=(4, 400))
    values[0, -50:], values[1], values[3] = np.nan, 7, np.nan
    values[2] = dosages[2, 0] + 1e-3 * values[2]
    results = scan(tmp_path, values, dosages, covariates=dosages[0, 4])

    assert list(results.qtls["status"]) == ["tested", "constant_trait", "tested", "too_few_donors"]
    dropped = pd.read_parquet(results.path / "dropped_variants.parquet")
    assert dict(zip(dropped["variant"], dropped["reason"], strict=True)) == {
        "g0v1": "one_genotype",
        "g0v2": "one_genotype",
        "g0v3": "mostly_missing",
        "g0v4": "collinear",
    }
    filled = np.where(dosages[0, 5] < 0, dosages[0, 5, 30:].mean(), dosages[0, 5])
    peer = sm.OLS(
        values[0], sm.add_constant(np.column_stack([filled, dosages[0, 4]])), missing="drop"
    ).fit()
    row = results.nominal(gene="g0").set_index("variant").loc["g0v5"]
    assert [row["n"], row["beta"], row["se"]] == pytest.approx([350, peer.params[1], peer.bse[1]])
    extreme = results.qtls.iloc[2]
    assert 1000 < extreme["neg_log_pvalue"] < 1300
    assert 0 < extreme["pvalue"] <= extreme["p_beta"] < 1e-100


def test_conditional_scans_find_two_signals_and_do_not_split_one(tmp_path):
    rng = np.random.default_rng(1)
    dosages = np.array([linked_dosages(np.full(20, 0.3), 500, rng) for _ in range(80)])
    two = np.arange(80) < 40
    values = 0.7 * dosages[:, 5] - 0.6 * dosages[:, 12] * two[:, None] + rng.normal(size=(80, 500))
    signals = scan(tmp_path, values, dosages, conditional=True).signals
    found = signals.groupby("gene_id")["variant"].agg(set)
    exact = [
        found[f"g{g}"] == ({f"g{g}v5", f"g{g}v12"} if two[g] else {f"g{g}v5"}) for g in range(80)
    ]
    assert np.mean(exact[:40]) >= 0.85
    assert sum(len(found[f"g{g}"]) > 1 for g in range(40, 80)) <= 2
    assert signals[signals["variant"].str.endswith("v12")]["beta"].mean() == pytest.approx(
        -0.6, abs=0.05
    )


def test_one_gene_is_enough(tmp_path):
    rng = np.random.default_rng(2)
    qtls = scan(tmp_path, rng.normal(size=(1, 30)), rng.binomial(2, 0.5, (1, 1, 30))).qtls
    assert qtls["qvalue"].item() == qtls["p_beta"].item()
    assert qtls["p_beta"].item() == pytest.approx(qtls["pvalue"].item(), abs=0.12)


def tissues(folder):
    """Three files with different donors and genes. Every eQTL is in all but the third."""
    rng = np.random.default_rng(0)
    dosages = rng.binomial(2, 0.4, (6, 4, 120))
    scan(folder, rng.normal(size=(6, 120)), dosages, permutations=100)
    table, paths = pd.read_csv(folder / "p.bed", sep="\t"), []
    for name, effect, genes, donors in (
        ("liver", 1.5, range(6), range(90)),
        ("blood", 1.5, [4, 3, 2, 1, 0], range(119, 20, -1)),
        ("skin", 0, range(1, 6), range(60, 120)),
    ):
        table.iloc[:, 4:] = rng.normal(size=(6, 120)) + effect * dosages[:, 0]
        paths.append(folder / f"{name}.v8.bed.gz")
        own = table.iloc[list(genes), [0, 1, 2, 3, *(4 + each for each in donors)]]
        own.to_csv(paths[-1], sep="\t", index=False)
    return paths


def test_several_files_are_groups_that_each_give_what_they_give_alone(tmp_path, command):
    paths, genotypes, out = tissues(tmp_path), tmp_path / "g.vcf.gz", tmp_path / "tissues"
    ages = pd.DataFrame({"id": [f"d{n}" for n in range(120)], "age": np.arange(120) % 7 + 0.5})
    ages.to_csv(table := tmp_path / "ages.csv", index=False)
    words = ["--genotypes", genotypes, "--covariates", table, "--out", out]
    assert command("map", "--phenotypes", *paths, *words).exit_code == 0
    results = varqtl.map(out, context="age", finemap=True)
    qtls = results.qtls.set_index(["group", "gene_id"])
    assert qtls.loc[qtls["status"] != "tested", "status"].to_dict() == dict.fromkeys(
        [("blood", "g5"), ("skin", "g0")], "not_in_file"
    )
    assert results.interactions.groupby("group")["n"].max().to_dict() == (
        {"blood": 99, "liver": 90, "skin": 60}
    )
    alone = varqtl.map(phenotypes=paths[1], genotypes=genotypes, covariates=table, out=out / "b")
    for name in ("beta", "se", "n"):
        np.testing.assert_allclose(results.nominal("blood")[name], alone.nominal()[name], rtol=1e-5)
    present = results.joint.query("effect == 'present'").groupby("group").size()
    assert present.to_dict() == {"blood": 5, "liver": 6}
    varqtl.report(out)
    assert "liver" in (out / "report.html").read_text(encoding="utf-8")
