import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import varqtl
from varqtl import InputError

KEY = ["group", "gene_id", "trait", "variant"]


@pytest.fixture
def ours(halves, tmp_path):
    return varqtl.Results(shutil.copytree(halves.first, tmp_path / "ours"))


@pytest.fixture(scope="module")
def theirs(halves):
    return halves.second.nominal()


@pytest.fixture
def blood(theirs):
    """The second cohort's mean in one group, as a study of one tissue."""
    return theirs.query("trait == 'mean' and group == 'B'").reset_index(drop=True)


def as_catalogue(rows):
    return rows[["gene_id", "chromosome", "position", "ref", "alt", "beta", "se", "pvalue"]]


def found_in(ours, study, **options):
    return varqtl.replicate(ours, study=study, threads=1, overwrite=True, **options).replication


def formats(rows):
    """Return the same statistics as each source writes them. Some count REF in every other row."""
    gene, chromosome, position, beta, se, p = (
        rows[name] for name in ("gene_id", "chromosome", "position", "beta", "se", "pvalue")
    )
    site = "chr" + chromosome + "_" + position.astype(str) + "_" + rows["ref"] + "_" + rows["alt"]
    sign = np.where(rows.index % 3, 1, -1)
    counted, other = (
        rows["alt"].where(sign > 0, rows["ref"]),
        rows["ref"].where(sign > 0, rows["alt"]),
    )
    frequency = rows["af"].where(sign > 0, 1 - rows["af"])
    slopes = {"pval_nominal": p, "slope": beta, "slope_se": se}
    maf = {"maf": np.minimum(rows["af"], 1 - rows["af"])}
    catalogue = {"molecular_trait_id": gene, **as_catalogue(rows), "variant": site, **maf}
    qtltools = {"phe_id": gene, "phe_chr": chromosome, "phe_from": 1, "phe_to": 1, "phe_strd": "+"}
    qtltools |= {"n_var_in_cis": 9, "dist_phe_var": -5, "var_id": ".", "var_chr": chromosome}
    qtltools |= {"var_from": position, "var_to": position, "nom_pval": p, "r_squared": 0.1}
    qtltools |= {"slope": beta, "slope_se": se, "best_hit": 0}
    return {
        "QTD1.all.tsv.gz": pd.concat([pd.DataFrame(catalogue).assign(rsid=n) for n in "ab"]),
        "QTD1.all.parquet": catalogue,
        "Blood.allpairs.txt.gz": {"gene_id": gene, "variant_id": site + "_b38", **maf, **slopes},
        "tensor.parquet": {"phenotype_id": gene, "variant_id": rows["variant"], "af": rows["af"]}
        | slopes,
        "qtltools.txt": qtltools,
        "limix.txt": {"feature_id": gene, "snp_id": rows["variant"], "p_value": p}
        | {"beta": sign * beta, "beta_se": se, "feature_chromosome": "9", "n_samples": 70, **maf}
        | {"snp_chromosome": chromosome, "snp_position": position, "assessed_allele": counted},
        "eqtlgen.txt.gz": {"Pvalue": p, "SNP": ".", "SNPChr": chromosome, "SNPPos": position}
        | {"AssessedAllele": counted, "OtherAllele": other, "Zscore": sign * beta / se}
        | {"Gene": "ENSG0" + gene.str[-2:], "GeneSymbol": gene, "GeneChr": 9, "NrSamples": 70},
        "onek1k.tsv.gz": {"CELL_ID": "nk", "CELL_TYPE": "NK", "RSID": ".", "GENE": gene}
        | {"GENE_ID": "ENSG0" + gene.str[-2:], "CHR": chromosome, "POS": position, "A1": other}
        | {"A2": counted, "A2_FREQ_ONEK1K": frequency, "SPEARMANS_RHO": sign * beta / 2}
        | {"P_VALUE": p, "ROUND": 1},
    }


def test_another_folder_gives_its_own_rows_for_every_trait(ours, halves, theirs, command):
    outcome = command("replicate", ours.path, "--study", halves.second.path, "--threads", 1)
    assert "hits up in second" in outcome.output
    rows = ours.replication
    assert len(rows) == len(ours.hits)
    both = rows.merge(theirs, on=KEY, suffixes=("", "_theirs"))
    assert set(both["trait"]) == {"mean", "variance", "dispersion"}
    assert len(both) > 0.9 * len(rows)
    assert both["study_beta"].to_numpy() == pytest.approx(both["beta_theirs"])
    assert both["study_pvalue"].to_numpy() == pytest.approx(both["pvalue"])
    mean = rows.query("trait == 'mean'").dropna(subset="study_pvalue")
    adjusted = stats.false_discovery_control(mean["study_pvalue"])
    assert mean["study_qvalue"].to_numpy() == pytest.approx(adjusted)
    rates = ours.replication_rates.query("trait == 'mean'")
    assert list(rates["group"].fillna("")) == ["", "B", "CD4 T"]
    assert rates.iloc[0]["n_replicated"] == (mean["status"] == "replicated").sum() > 15
    assert rates.iloc[0]["rb"] > 0.9
    dots = varqtl.plot.replication(ours, trait="mean").findobj(
        lambda a: a.get_gid() == "replicated"
    )
    assert sum(len(each.get_xdata()) for each in dots) == rates.iloc[0]["n_replicated"]
    page = (varqtl.report(ours).path / "report.html").read_text(encoding="utf-8")
    assert 'id="replication"' in page
    assert "varqtl replicate ours --study second" in page

    varqtl.export(halves.second, format="sumstats", out=ours.path / "exported")
    exported = found_in(ours, ours.path / "exported")
    for name in ("study_beta", "study_pvalue"):
        assert exported[name].to_numpy() == pytest.approx(rows[name], nan_ok=True)


def test_every_format_gives_the_same_signs_and_pvalues(ours, blood, tmp_path):
    for name, columns in formats(blood).items():
        if name.endswith("parquet"):
            pd.DataFrame(columns).to_parquet(tmp_path / name)
        else:
            bare = name == "qtltools.txt"
            layout = {"sep": " " if bare else "\t", "header": not bare, "index": False}
            pd.DataFrame(columns).to_csv(tmp_path / name, **layout)
    rows = found_in(ours, [tmp_path / name for name in formats(blood)])
    assert set(rows.query("trait != 'mean'")["reason"]) == {"trait"}
    wanted = ours.hits.query("trait == 'mean'")[KEY].merge(blood.drop(columns="group"))
    assert set(wanted["group"]) == {"B", "CD4 T"}
    assert rows["study"].nunique() == len(formats(blood))
    for study, own in rows.groupby("study"):
        own = wanted[KEY].merge(own)
        assert own["study_pvalue"].to_numpy() == pytest.approx(wanted["pvalue"]), study
        assert (own["study_beta"] * wanted["beta"] > 0).all(), study
        if study not in ("eqtlgen", "onek1k"):
            assert own["study_beta"].to_numpy() == pytest.approx(wanted["beta"]), study


def test_a_proxy_stands_in_with_the_sign_of_the_lead(ours, blood):
    hits = ours.hits.query("trait == 'mean'")[KEY].merge(blood.drop(columns="group"))
    rows = hits[KEY].merge(found_in(ours, as_catalogue(blood[blood["variant"].str[-1] == "b"])))
    assert list(rows["proxy"]) == list(hits["variant"] + "b")
    assert rows["proxy_r2"].to_numpy() == pytest.approx(1, abs=1e-5)
    assert rows["study_beta"].to_numpy() == pytest.approx(hits["beta"], rel=1e-4)
    assert "a proxy with r²" in ours.summary()


def test_untested_unlisted_and_failed_hits_differ(ours, blood):
    genes = ours.hits.query("trait == 'mean' and group == 'B'")["gene_id"].tolist()
    study = as_catalogue(blood[blood["gene_id"] != genes[0]]).copy()
    study.loc[study["gene_id"] == genes[1], "position"] += 5
    study.loc[study["gene_id"] == genes[2], ["beta", "se", "pvalue"]] = 0.01, 0.1, 0.92
    study.loc[study["gene_id"] == genes[3], "beta"] *= -1
    study.loc[study["gene_id"] == genes[4], "alt"] = "C"

    def verdicts(study):
        rows = found_in(ours, study).query("trait == 'mean' and group == 'B'").set_index("gene_id")
        return list((rows["status"] + " " + rows["reason"].fillna(""))[genes[:6]].str.strip())

    rest = ["opposite", "not_tested alleles", "replicated"]
    assert verdicts(study) == ["not_tested gene", "not_tested variant", "not_replicated", *rest]
    unlisted = ["not_listed gene", "not_listed variant", "not_listed gene"]
    assert verdicts(study[study["pvalue"] < 0.01]) == [*unlisted, *rest]
    assert ours.replication_rates[["pi1", "rb"]].isna().all(axis=None)


def test_a_file_of_significant_rows_is_known_though_it_has_nearly_every_hit(ours, blood):
    gene = ours.hits.query("trait == 'mean'")["gene_id"].iloc[0]
    rows = found_in(ours, as_catalogue(blood[blood["gene_id"] != gene]).assign(pvalue=1e-6))
    assert set(rows.query("trait == 'mean' and gene_id == @gene")["status"]) == {"not_listed"}
    assert ours.replication_rates["pi1"].isna().all()


def test_groups_pair_by_name_or_by_a_table(ours, theirs):
    mean = theirs.query("trait == 'mean'")

    def pairs(names, **options):
        rows = found_in(
            ours, as_catalogue(mean).assign(cell_type=mean["group"].map(names)), **options
        )
        return set(rows["group"] + "=" + rows["study_group"].fillna(""))

    assert pairs({"B": "b", "CD4 T": "CD4_T"}) == {"B=b", "CD4 T=CD4_T"}
    assert pairs({"B": "b", "CD4 T": "CD4+ T"}) == {"B=b", "CD4 T="}
    with pytest.raises(InputError, match="Pair them with --groups"):
        pairs({"B": "x", "CD4 T": "y"})
    table = pd.DataFrame({"group": ["B", "B", "CD4 T"], "study_group": ["x", "y", "y"]})
    assert pairs({"B": "x", "CD4 T": "y"}, groups=table) == {"B=x", "B=y", "CD4 T=y"}
    with pytest.raises(InputError, match="several effects for one gene and variant"):
        found_in(ours, as_catalogue(mean))


def test_another_build_is_refused_until_a_chain_lifts_it(ours, blood, tmp_path):
    wanted = found_in(ours, as_catalogue(blood))
    moved = as_catalogue(blood).assign(position=blood["position"] + 777)
    with pytest.raises(InputError, match="another genome build"):
        found_in(ours, moved)
    size = 10**8
    chains = (
        f"chain 9 chr{name} {2 * size} + 777 {size + 777} chr{name} {2 * size} + 0 {size} {name}\n"
        f"{size}\n\n"
        for name in blood["chromosome"].unique()
    )
    (tmp_path / "a.chain").write_text("".join(chains))
    pd.testing.assert_frame_equal(found_in(ours, moved, chain=tmp_path / "a.chain"), wanted)


def test_studies_add_up_and_follow_the_scan(ours, blood, tmp_path):
    for chromosome, rows in blood.groupby(blood["position"] % 2):
        as_catalogue(rows).to_csv(tmp_path / f"lab.chr{chromosome + 1}.csv", index=False)
    varqtl.replicate(ours, study=sorted(tmp_path.glob("lab.*")), threads=1)
    before = varqtl.replicate(ours, study={"frame": as_catalogue(blood)}, threads=1).replication
    assert before["study"].value_counts().to_dict() == dict.fromkeys(
        ["lab", "frame"], len(ours.hits)
    )
    after = varqtl.map(ours, fdr=0.5, threads=1).replication
    assert len(after) == 2 * len(ours.hits) > len(before)
    unread = after[after["reason"] == "not_read"]
    assert (set(unread["study"]), 2 * len(unread)) == ({"frame"}, len(after) - len(before))


def test_what_cannot_be_a_study_is_refused(ours, halves, blood, tmp_path):
    (tmp_path / "empty").mkdir()
    for study, message in (
        (halves.first, "the scan itself"),
        (tmp_path / "empty", "neither results of varqtl nor tables"),
        (tmp_path / "absent.tsv", "no such file"),
        (as_catalogue(blood).drop(columns="gene_id"), "no column of genes"),
        (as_catalogue(blood).assign(gene_id="other"), "none of our genes"),
    ):
        with pytest.raises(InputError, match=message):
            found_in(ours, study)
    assert "replicate" not in ours.record


def test_nominal_finds_a_variant_by_id_or_site(halves, theirs):
    row = theirs.iloc[40]
    wanted = theirs[theirs["variant"] == row["variant"]].reset_index(drop=True)
    site = f"chr{row['chromosome']}:{row['position']:,}"
    for name in (row["variant"], site, f"{site}:A:G", [site, "rs0"]):
        pd.testing.assert_frame_equal(halves.second.nominal(variant=name), wanted)
    with pytest.raises(InputError, match="none of these tests is of the variant"):
        halves.second.nominal(variant=f"{site}:A:C")
