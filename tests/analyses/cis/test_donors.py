"""Relatives, ancestry, donor maps and swaps, through the whole product."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import varqtl
from varqtl.errors import InputError
from varqtl.simulation.files import as_anndata, write_vcf
from verification.mixed_model_peers import gemma_agreement, write_bulk
from verification.related_cohorts import Genomes, bred, hapmap, heritable, with_cells

STATISTICS = ["variant", "beta", "se", "pvalue", "p_beta"]


def bulk_scan(genomes, values, folder, name="out", **options):
    files = write_bulk(genomes, values, folder)
    return varqtl.map(**files, out=folder / name, permutations=100, no_report=True, **options)


@pytest.mark.parametrize(
    ("design", "components", "dense"),
    [
        ("each genome twice", 0, False),
        ("two populations with families", 1, False),
        ("bred from 8 founders", 0, True),
    ],
)
def test_relatives_give_false_hits_only_without_kinship(design, components, dense, tmp_path):
    rng = np.random.default_rng(0)
    genomes = bred(design, 160, rng, loci=400)
    values = heritable(genomes, np.full(60, 0.8), rng)
    found = bulk_scan(genomes, values, tmp_path)
    plain = bulk_scan(genomes, values, tmp_path, "plain", kinship="none", pcs=0)
    squares = [((n["beta"] / n["se"]) ** 2).mean() for n in (found.nominal(), plain.nominal())]
    assert squares[0] == pytest.approx(1, abs=0.15)
    assert squares[1] > 1.4
    record = found.record["map"]
    assert (record["groups"][0]["ancestry"], record["relatedness"]["dense"]) == (components, dense)
    assert "mixed model" in found.summary()
    assert found.donors["used"].all()


def test_a_cohort_without_structure_gets_the_results_of_no_kinship(tmp_path):
    rng = np.random.default_rng(1)
    genomes = bred("unrelated", 100, rng, loci=400)
    values = heritable(genomes, np.full(10, 0.5), rng)
    found, plain = (bulk_scan(genomes, values, tmp_path, str(k), kinship=k) for k in (None, "none"))
    pd.testing.assert_frame_equal(found.qtls, plain.qtls, check_exact=True)
    assert "no relatives" in found.summary()


@pytest.mark.parametrize(
    ("markers", "words", "families"),
    [(900, "not checked: the genotypes hold only", 0), (4000, "Only duplicates", 20)],
)
def test_too_little_of_the_genome_is_said(markers, words, families, tmp_path):
    rng = np.random.default_rng(2)
    genomes = bred("each genome twice", 40, rng, loci=markers // 10)
    genomes.variants["chromosome"], genomes.variants["position"] = (
        "1",
        np.arange(markers) * 5000 + 1,
    )
    results = bulk_scan(genomes, rng.normal(size=(3, 40)), tmp_path)
    assert words in results.summary()
    assert results.donors["family"].nunique() == families


def test_covariates_that_span_ancestry_get_no_component_and_a_matrix_gives_least_squares(tmp_path):
    rng = np.random.default_rng(3)
    genomes = bred("two populations with families", 256, rng, loci=400)
    strangers = np.r_[:64, 128:192]
    genomes = Genomes(genomes.variants, genomes.calls[:, strangers], genomes.populations[strangers])
    values = heritable(genomes, np.full(4, 0.5), rng)
    ids = [f"donor{number:05d}" for number in range(128)]
    table = pd.DataFrame({"donor": ids, "population": np.array(["p", "q"])[genomes.populations]})
    pd.DataFrame(np.eye(128) / 2, ids, ids).to_csv(tmp_path / "kinship.csv")
    results = bulk_scan(
        genomes, values, tmp_path, covariates=table, kinship=tmp_path / "kinship.csv"
    )
    assert "1 genotype component, none added" in results.summary()
    lead = results.qtls.iloc[0]
    dosage = genomes.calls[genomes.variants["variant"] == lead["variant"]][0]
    peer = sm.OLS(values[0], sm.add_constant(np.column_stack([dosage, genomes.populations]))).fit()
    assert lead["pvalue"] == pytest.approx(peer.pvalues[1], rel=1e-6)


def test_the_hapmap_families_are_found(data, tmp_path):
    files = write_bulk(hapmap(data), np.random.default_rng(4).normal(size=(2, 279)), tmp_path)
    folder = data / "hapmap_families"
    populations = pd.read_csv(folder / "populations.tsv", sep="\t", index_col=0).iloc[:, -1]
    samples = pd.read_csv(folder / "hapmap.fam", sep=" ", header=None)[1]
    donor_map = pd.DataFrame({"donor": [f"donor{i:05d}" for i in range(279)], "sample": samples})
    results = varqtl.map(
        **files | {"genotypes": folder / "hapmap.bed"}, donor_map=donor_map, out=tmp_path / "out"
    )
    pairs = results.record["map"]["relatedness"]["pairs"]
    assert (pairs["duplicate"], pairs["first"], pairs["second"]) == (10, 127, 4)
    donors = results.donors
    assert donors["sample"].map(populations).groupby(donors["family"]).nunique().max() == 1


@pytest.mark.skipif(not shutil.which("gemma"), reason="GEMMA is not installed")
def test_the_mixed_model_agrees_with_gemma(data):
    assert gemma_agreement(hapmap(data), [0.3, 0.6], np.random.default_rng(5))[0] > 0.99


@pytest.fixture(scope="module")
def mislabelled(tmp_path_factory):
    """Donors 3 and 40 are swapped, 7 has the cells of a spare sample, and 9 has few cells.

    Even donors are male; the last gene is on Y, and donor 20 expresses it as a female would.
    """
    folder, rng = tmp_path_factory.mktemp("mislabelled"), np.random.default_rng(6)
    genomes = bred("sibships of 4", 64, rng, loci=300)
    cohort = with_cells(genomes, np.full(61, 0.4), rng, (0.9, 0), (20, 30), (3, 5))
    cells, ids = as_anndata(cohort), list(cohort.covariates.index)
    number = cells.obs["donor"].cat.codes.to_numpy()
    cells.X = cells.X.toarray()
    cells.X[(number % 2 == 1) | (number == 20), -1] = 0
    labels = np.arange(64)
    labels[[3, 40, 63]] = [40, 3, 7]
    cells.obs["donor"] = np.array(ids)[labels[number]]
    cells.obs["person"] = np.array(ids)[number]
    cells.obs["sex"] = np.where(number % 2, "F", "M")
    cells = cells[(number != 7) & ((number != 9) | (np.cumsum(number == 9) < 4))]
    write_vcf(folder / "g.vcf.gz", ids, [(cohort.variants, cohort.dosages)])
    genes = cohort.genes.drop(columns="tss")
    genes.loc[60, "chromosome"] = "Y"
    genes.to_csv(folder / "genes.tsv", sep="\t", index=False)
    fits = varqtl.fit(
        cells.copy(), donor="donor", size_factor="total_molecules", out=folder / "fits"
    )
    files = {"genotypes": folder / "g.vcf.gz", "genes": folder / "genes.tsv"}
    return lambda out, **options: varqtl.map(
        fits, **files, out=out, traits="mean", permutations=100, no_report=True, **options
    )


def test_swaps_are_named_with_the_map_that_mends_them(mislabelled, tmp_path):
    results = mislabelled(tmp_path)
    donors = results.donors.set_index("donor")
    assert donors["better_match"].dropna().to_dict() == {
        "donor00003": "donor00040",
        "donor00007": "donor00063",
        "donor00040": "donor00003",
    }
    assert donors["doubt"].dropna().to_dict() == {"donor00020": "sex differs from the column sex"}
    assert donors["used"].all()
    assert list(donors["left_out_of"].dropna().index) == ["donor00009"]
    assert list(donors["sample"]) == list(donors.index)
    assert "donor00003 matches donor00040" in results.summary()

    suggested = re.search(r"--donor-map (\S+\.tsv)", results.summary())[1]
    mended = mislabelled(tmp_path, donor_map=suggested, overwrite=True)
    assert mended.donors["better_match"].isna().all()
    by_column = mislabelled(tmp_path / "column", donor_map="person")
    pd.testing.assert_frame_equal(mended.qtls[STATISTICS], by_column.qtls[STATISTICS])
    assert mislabelled(tmp_path, donor_map=suggested).record == mended.record

    # With another option, the control prepares a scan of its own from what the record names.
    control = varqtl.control(by_column, window=1000, permutations=10, gene_list="gene00001")
    assert control.record["control"]["inputs"]["donor_map"]["given"] == "person"
    assert control.record["control"]["options"]["kinship"] == "auto"


def test_a_donor_whose_x_chromosome_shows_the_other_sex_is_doubted(tmp_path):
    rng = np.random.default_rng(8)
    genomes = bred("unrelated", 40, rng, loci=200)
    male, on_x = np.arange(40) < 18, (genomes.variants["chromosome"] == "22").to_numpy()
    genomes.variants.loc[on_x, "chromosome"] = "X"
    genomes.calls[np.ix_(on_x, male)] = 2 * rng.binomial(1, 0.4, (on_x.sum(), 18))
    values = rng.normal(size=(3, 40))
    values[-1] += 20 * (male == (np.arange(40) == 30))
    files = write_bulk(genomes, values, tmp_path)
    files["phenotypes"].write_text(files["phenotypes"].read_text().replace("gene00002", "XIST"))
    results = varqtl.map(**files, out=tmp_path / "out", permutations=10)
    assert results.donors["doubt"].dropna().to_dict() == {30: "sex differs from the X chromosome"}
    assert "1 donor show the other sex" in results.summary()


def test_donors_that_share_a_sample_are_one_family_even_with_few_markers(tmp_path):
    rng = np.random.default_rng(7)
    genomes = bred("each genome twice", 120, rng, loci=60)
    values = heritable(genomes, np.full(60, 0.8), rng)
    files = write_bulk(genomes, values, tmp_path)
    people = [f"person{number}" for number in range(60)]
    write_vcf(tmp_path / "once.vcf.gz", people, [(genomes.variants, genomes.calls[:, ::2])])
    files |= {"genotypes": tmp_path / "once.vcf.gz", "out": tmp_path / "out", "permutations": 100}
    with pytest.raises(InputError, match="--donor-map"):
        varqtl.map(**files)

    donors = [f"donor{number:05d}" for number in range(120)]
    results = varqtl.map(**files, donor_map=pd.DataFrame({"a": donors, "b": np.repeat(people, 2)}))
    assert list(results.donors["family"]) == list(np.repeat(np.arange(1, 61), 2))
    nominal = results.nominal()
    assert ((nominal["beta"] / nominal["se"]) ** 2).mean() == pytest.approx(1, abs=0.2)


def test_a_kinship_in_another_order_is_refused_before_anything_is_written(tmp_path):
    rng = np.random.default_rng(5)
    genomes, file = bred("sibships of 4", 48, rng, loci=300), tmp_path / "k.txt"
    matrix, values, order = genomes.relationship(), rng.normal(size=(3, 48)), rng.permutation(48)
    np.savetxt(file, matrix[np.ix_(order, order)])
    with pytest.raises(InputError, match=r"k\.txt: the genotypes contradict.*in their order"):
        bulk_scan(genomes, values, tmp_path, kinship=file)
    assert not (tmp_path / "out").exists()
    np.savetxt(file, matrix)
    assert "agree with --kinship" in bulk_scan(genomes, values, tmp_path, kinship=file).summary()
