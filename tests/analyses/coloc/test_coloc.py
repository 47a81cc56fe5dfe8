"""The command, on four chromosomes whose genes each meet the GWAS in another way."""

import html
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import varqtl
from tests.analyses.coloc.test_stats import P, people
from varqtl.errors import InputError
from varqtl.simulation.files import write_vcf
from varqtl.simulation.gwas import as_catalog, draw_scores

# Each gene's QTL and its effect, by group. Most tests scan the first group alone.
QTLS = {
    "a": [(45, 1)] * 4,
    "b": [(45, 0.8), (20, -1), (45, 1), (45, 1)],
    "c": [(45, 0), (45, 0), (45, 1), (45, 1)],
}
# The GWAS's causal variants and their z.
CAUSES = {"first": {45: 12}, "second": {20: 22, 45: -10}, "apart": {10: 12}, "null": {}}
SITES = pd.DataFrame(
    {
        "variant": [f"rs{number}" for number in range(4 * P)],
        "chromosome": np.repeat(list("1234"), P),
        "position": np.tile(960_000 + 1000 * np.arange(P), 4),
    }
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("coloc"), np.random.default_rng(0)
    donors, cohort = [f"d{number}" for number in range(300)], [people(300, rng) for _ in CAUSES]
    write_vcf(folder / "g.vcf.gz", donors, [(SITES, np.vstack(cohort).astype(np.int8))])
    for group, qtls in QTLS.items():
        genes = [
            [k + 1, 999_999, 1_000_000, gene, *(size * cohort[k][at] + rng.standard_normal(300))]
            for k, (gene, (at, size)) in enumerate(zip(CAUSES, qtls, strict=True))
        ]
        table = pd.DataFrame(genes, columns=["#chr", "start", "end", "id", *donors])
        table.to_csv(folder / f"{group}.bed", sep="\t", index=False)
    inputs = {"phenotypes": folder / "a.bed", "genotypes": folder / "g.vcf.gz"}
    varqtl.map(**inputs, finemap=True, permutations=100, out=folder / "out")
    large = people(3000, rng)
    scores = [
        draw_scores(large, None, 0, rng) + np.corrcoef(large)[:, list(own)] @ [*own.values()]
        for own in CAUSES.values()
    ]
    return folder / "out", as_catalog(SITES, np.tile(large, (4, 1)), np.concatenate(scores))


@pytest.fixture
def folder(study, tmp_path):
    return shutil.copytree(study[0], tmp_path / "out")


@pytest.fixture(scope="module")
def whole(study, tmp_path_factory):
    copy = shutil.copytree(study[0], tmp_path_factory.mktemp("whole") / "out")
    return varqtl.coloc(copy, gwas={"trait": study[1]})


def test_a_data_frame_gives_each_gene_its_verdict(whole):
    rows = whole.coloc.set_index("gene_id")
    assert list(rows.filter(like="pp_h").idxmax(axis=1)) == ["pp_h4", "pp_h4", "pp_h3", "pp_h1"]
    assert list(rows["gwas_signals"]) == [1, 2, 1, 0]
    second = rows.loc["second"]
    assert (second["gwas_signal"], second["variant"]) == (2, f"rs{P + 45}")
    assert second["gwas_conditional_beta"] < min(3 * second["gwas_beta"], 0)
    for words in (
        "trait shares a variant with 2 of 4 genes (pp_h4 over 0.8), at 2 loci",
        "For 1, it is not the GWAS's strongest signal",
        "The effect allele is effect_allele.",
    ):
        assert words in whole.summary()


def test_a_signal_has_one_verdict_with_the_groups_where_it_acts(study, tmp_path):
    inputs = {"phenotypes": [study[0].with_name(f"{group}.bed") for group in QTLS]}
    inputs |= {"genotypes": study[0].with_name("g.vcf.gz"), "permutations": 100}
    # Its alleles are given the other way round, which changes nothing.
    turned = study[1].assign(
        effect_allele="A", other_allele="G", odds_ratio=1 / study[1].odds_ratio
    )
    turned["effect_allele_frequency"] = 1 - turned["effect_allele_frequency"]
    varqtl.coloc(varqtl.map(**inputs, out=tmp_path), gwas={"trait": study[1]})
    found = varqtl.coloc(tmp_path, gwas={"turned": turned})
    rows = found.joint_coloc.query("gwas == 'trait'").set_index(["gene_id", "groups"]).sort_index()
    assert rows.filter(like="pp_h").idxmax(axis=1).to_dict() == {
        ("first", "a,b"): "pp_h4",
        ("second", "a"): "pp_h4",
        ("second", "b"): "pp_h4",
        ("apart", "a,b,c"): "pp_h3",
        ("null", "a,b,c"): "pp_h1",
    }
    second = rows.loc["second"]
    assert list(second["gwas_signal"]) == [2, 1]
    assert list(second["beta"]) == pytest.approx([1, -1], abs=0.25)
    again = found.joint_coloc.query("gwas == 'turned'")["pp_h4"]
    assert sorted(again) == pytest.approx(sorted(rows["pp_h4"]))
    assert len(found.coloc.dropna(subset="joint_signal")) == 2 * 10
    assert (
        "5 credible sets for colocalisation, 5 of them from all groups together" in found.summary()
    )
    ax = varqtl.plot.colocalised_genes(found, ax=Figure().subplots())
    assert [text.get_text() for text in ax.texts] == ["2 of 4", "2 of 4", "0 of 2"] * 2
    for group, n_sets, name in ((None, 2, "Joint set"), ("c", 1, "")):
        ax = varqtl.plot.colocalisation(found, "apart" if group else "second", group=group)
        assert [name in text.get_text() for text in ax.get_legend().texts] == [True] * n_sets


def test_loci_are_counted_beside_a_gene_without_a_verdict(study, folder):
    bare = study[1][: 3 * P].drop(columns=["effect_allele_frequency", "n"], errors="ignore")
    found = varqtl.coloc(folder, gwas={"trait": bare})
    assert list(found.coloc["status"]).count("low_overlap") == 1
    assert "2 of 4 genes (pp_h4 over 0.8), at 2 loci" in found.summary()


def test_each_gwas_keeps_its_own_prior(study, folder, tmp_path, command):
    for name in "xyz":
        study[1].to_csv(tmp_path / name, index=False)
    x, y, z = (tmp_path / name for name in "xyz")
    given = ["coloc", folder, "--gwas", x, "--prior-sd", "0.01", "--gwas", y, "--prior-sd", "2"]
    assert "2 values for 3 of --gwas" in command(*given, "--gwas", z).output
    assert command(*given).exit_code == 0
    found = varqtl.coloc(folder, gwas=z)
    assert [each["prior_sd"] for each in found.record["coloc"]["gwas"]] == [0.01, 2, 0.2]
    # A wider prior takes no association for better evidence of none.
    assert list(found.coloc.query("gene_id == 'null'")["pp_h1"].rank()) == [1, 3, 2]


def test_the_files_of_chromosomes_are_one_gwas(study, whole, folder, tmp_path):
    rows = pd.concat([study[1], study[1][:P].assign(chromosome="9")])
    for name, own in rows.groupby("chromosome"):
        own.to_csv(tmp_path / f"trait_chr{name}.tsv", sep="\t", index=False)
    varqtl.coloc(folder, gwas=tmp_path / "trait_chr9.tsv")
    found = varqtl.coloc(folder, gwas=tmp_path / "trait_chr[1-4].tsv")
    pd.testing.assert_frame_equal(found.coloc, whole.coloc)
    assert len(found.gwas("trait")) == 4 * P

    # Numbers that are not the files' chromosomes tell traits apart.
    for number in (1, 2):
        rows.to_csv(tmp_path / f"trait_{number}.tsv", sep="\t", index=False)
    found = varqtl.coloc(folder, gwas=tmp_path / "trait_?.tsv")
    assert list(found.coloc["gwas"].unique()) == ["trait", "trait_1", "trait_2"]
    pd.testing.assert_frame_equal(found.coloc[:4], whole.coloc)


def test_the_reports_command_lifts_the_gwas_again(
    study, whole, folder, tmp_path, command, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    moved = study[1].assign(base_pair_location=study[1]["base_pair_location"] - 300_500)
    moved.to_csv("trait.tsv", sep="\t", index=False)
    chain = "chain 1 chr{0} 9000000 + 0 2000000 chr{0} 9000000 + 300500 2300500 {0}\n2000000\n\n"
    (tmp_path / "a.chain").write_text("".join(map(chain.format, range(1, 5))))
    with pytest.raises(InputError, match="--chain"):
        varqtl.coloc(folder, gwas="trait.tsv")
    varqtl.report(varqtl.coloc(folder, gwas="trait.tsv", chain="a.chain"))
    page = html.unescape((folder / "report.html").read_text("utf-8"))
    line = re.search(r"varqtl (coloc [^<\n]*)", page)[1]
    assert line == "coloc out --gwas trait.tsv --chain a.chain"
    (folder / "report.html").unlink()
    assert command(*shlex.split(line), "--overwrite").exit_code == 0
    pd.testing.assert_frame_equal(varqtl.map(folder, fdr=0.04).coloc, whole.coloc)


def test_each_row_without_a_verdict_says_why(study, folder):
    rows = study[1]
    rare = rows[45:46].assign(base_pair_location=1_005_500, odds_ratio=2, p_value=0)
    sparse = rows[(rows.index < 3 * P + 10) & (rows.index != P + 45)]
    foreign = rows.assign(effect_allele_frequency=np.tile([0.3, 0.7], 2 * P))
    found = varqtl.coloc(folder, gwas={"a": pd.concat([sparse, rare]), "b": foreign})
    assert list(found.coloc["status"]) == [
        *("gwas_signal_not_tested", "tested", "tested", "low_overlap"),
        *("tested", "ld_mismatch", "ld_mismatch", "tested"),
    ]
    assert list(found.coloc["pp_h4"].isna()) == list(found.coloc["status"] != "tested")
    assert (found.coloc["overlap"][1] < 0.5, found.coloc["pp_h4"][1] > 0.8) == (True, True)
    assert "those of another ancestry" in found.summary()


def test_the_plots_show_linkage_genes_and_counts(whole):
    ax = varqtl.plot.colocalisation(whole, "second", ax=Figure().subplots())
    marks = next(each for each in ax.collections if each.get_gid() == "gwas")
    dosages = whole.scan.genotypes.read("2", 0, 2_000_000).dosages
    r2 = pd.Series(np.corrcoef(dosages)[45] ** 2, SITES["position"][:P] / 1e6)
    assert np.array(marks.get_array()) == pytest.approx(r2[marks.get_offsets()[:, 0]], abs=1e-4)
    assert [text.get_text() for text in ax.texts] == ["second"]
    ax = varqtl.plot.colocalised_genes(whole, ax=Figure().subplots())
    assert [text.get_text() for text in ax.texts] == ["2 of 4"]
