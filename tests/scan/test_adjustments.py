"""Factors of expression and donors with few cells, through a whole scan and what follows it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import varqtl
from tests.stats.regression.test_factors import explained
from varqtl.reporting.page import methods
from varqtl.simulation.files import as_anndata, write_vcf
from verification import factor_cohorts as made
from verification.shared_variant import EFFECT, NEIGHBOURS, neighbours

DONORS, TESTED = 90, 16


def files_of(cohort, folder):
    vcf = folder / "genotypes.vcf.gz"
    write_vcf(vcf, list(cohort.covariates.index), [(cohort.variants, cohort.dosages)])
    genes = {"genes": cohort.genes.drop(columns="tss"), "gene_list": list(cohort.truth["gene_id"])}
    return {"genotypes": vcf, "permutations": 100, "threads": 1} | genes


def fitted(cells, out, **options):
    known = {"donor": "donor", "size_factor": "total_molecules", "model": "nb", "threads": 1}
    return varqtl.fit(cells, **known, out=out, **options)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A third of the donors have under 10 cells of the common type, and all of the rare one."""
    folder, rng = tmp_path_factory.mktemp("factors"), np.random.default_rng(0)
    genetics = made.Genetics.draw(DONORS, 150, TESTED, 0.6, rng)
    genetics.shifts[:] += rng.normal(0, 0.3, (150, 2)) @ rng.normal(size=(2, DONORS))
    n_cells = np.where(np.arange(DONORS) % 3, 44, rng.integers(5, 13, DONORS))
    cohort = made.simulated(genetics, n_cells, rng, 0, (1, 5), batches=3)
    cells = as_anndata(cohort)
    cells.obs["cell_type"] = np.where(
        cells.obs.groupby("donor", observed=True).cumcount() < 4, "rare", "common"
    )
    cells.obs["sex"] = np.array(["f", "m"])[cells.obs["donor"].cat.codes % 2]
    cells.obs["state"] = rng.normal(size=cells.n_obs)
    files = files_of(cohort, folder) | {"contamination": 0}
    results = varqtl.map(fitted(cells, folder / "scan", confounders="batch"), **files, finemap=True)
    return cohort, cells, files, results


def test_factors_are_found_and_lower_the_standard_errors(study, tmp_path):
    *_, files, results = study
    common = results.record["map"]["groups"][0]
    assert common["factors"]["mean"] >= 2 > common["pcs"]["mean"]
    assert "random effects" in methods({"map": results.record["map"]})
    errors = {
        pcs: varqtl.map(results, **files, pcs=pcs, traits="mean", out=tmp_path / str(pcs))
        .nominal(group="common")["se"]
        .mean()
        for pcs in (0, 2)
    }
    ours = results.nominal(group="common", trait="mean")["se"].mean()
    assert ours < min(0.7 * errors[0], 1.03 * errors[2])


def test_the_mean_has_every_donor_and_the_other_traits_those_with_enough_cells(study):
    cohort, *_, results = study
    qtls = results.qtls[results.qtls["status"] != "not_selected"].set_index(["group", "trait"])
    qtls = qtls.sort_index()
    assert set(qtls.xs("mean", level="trait")["n"]) == {DONORS}
    assert set(qtls.loc["common", "variance"]["n"]) == {60}
    assert set(qtls.loc["rare", "dispersion"]["status"]) == {"too_few_donors"}
    assert "90 (60)" in results.summary()
    assert results.donors["left_out_of"].str.contains("common: too few cells for").sum() == 30
    found = made.outcomes(results, cohort.truth).query("trait == 'mean' and effect != 0")
    sizes = (found["true_beta"] / found["effect"]).groupby(found["group"]).mean()
    assert sizes.to_numpy() == pytest.approx([1, 1], abs=0.15)


def test_a_stated_minimum_holds_for_the_mean_too(study, tmp_path):
    _, cells, files, _ = study
    qtls = varqtl.map(fitted(cells, tmp_path, min_cells=10), **files, traits="mean").qtls
    assert set(qtls.dropna(subset="n")[["group", "n"]].itertuples(False)) == {("common", 60)}


def test_methods_without_weights_keep_the_minimum(study, tmp_path):
    *_, files, results = study
    own = {"method": "log-counts", "traits": "mean", "out": tmp_path}
    assert set(varqtl.map(results, **files, **own).qtls["n"].dropna()) == {60}


def test_one_gene_alone_gets_the_numbers_of_the_whole_scan(study, tmp_path):
    *_, files, results = study
    alone = varqtl.map(results, **files | {"gene_list": "gene00006"}, out=tmp_path)
    pd.testing.assert_frame_equal(alone.nominal(), results.nominal(gene="gene00006"))


def test_fine_mapping_sees_what_the_scan_saw(study):
    results = study[-1]
    both = results.pips().merge(results.nominal(), on=["group", "gene_id", "trait", "variant"])
    assert len(both) > 100
    np.testing.assert_allclose(both["se_x"], both["se_y"], rtol=1e-4)


def test_contexts_keep_to_the_donors_with_enough_cells(study, tmp_path):
    *_, files, results = study
    own = {"traits": "mean", "context": "sex,state", "out": tmp_path}
    rows = varqtl.map(results, **files, **own).interactions.query("status == 'tested'")
    assert rows.groupby(["group", "context", "n"]).size().to_dict() == {
        ("common", "sex", 60): TESTED,
        ("common", "state", 60): TESTED,
    }
    assert stats.kstest(rows["p_beta"], "uniform", alternative="greater").pvalue > 0.01


def test_other_tools_get_components_and_the_donors_with_enough_cells(study, tmp_path):
    varqtl.export(study[-1], format="tensorqtl", out=tmp_path)
    (file,) = tmp_path.glob("common.mean.covariates.tsv")
    covariates = pd.read_csv(file, sep="\t", index_col=0)
    assert covariates.shape[1] == 60
    shifts = pd.DataFrame(np.log(study[0].means[TESTED:]), columns=study[0].covariates.index)
    assert explained(shifts[covariates.columns].to_numpy(), covariates.to_numpy().T).mean() > 0.9


@pytest.mark.parametrize("chromosomes", [1, 22])
def test_neighbours_that_share_a_variant_keep_their_effect(chromosomes, tmp_path):
    cohort = neighbours(120, chromosomes, np.random.default_rng(0), 100)
    fits = fitted(as_anndata(cohort), tmp_path / "fits")
    results = varqtl.map(fits, **files_of(cohort, tmp_path), traits="mean")
    assert len(results.hits) == NEIGHBOURS
    assert made.outcomes(results, cohort.truth)["true_beta"].mean() == pytest.approx(EFFECT, 0.1)


def test_a_bulk_file_gets_factors_unless_its_covariates_hold_some(study, tmp_path):
    cohort, _, files, _ = study
    rng, genes = np.random.default_rng(1), cohort.genes
    hidden = pd.DataFrame(rng.normal(size=(DONORS, 3)), cohort.covariates.index, [*"abc"])
    values = rng.normal(0, [2, 1, 0], (len(genes), 3)) @ hidden.T + rng.normal(size=(150, DONORS))
    bed = {"#chr": genes["chromosome"], "start": genes["tss"] - 1, "end": genes["tss"]}
    bed = pd.DataFrame(bed | {"id": genes["gene_id"]}).join(values)
    bed.to_csv(tmp_path / "genes.bed", sep="\t", index=False)
    own = {name: files[name] for name in ("genotypes", "gene_list", "permutations")}
    for name, factors in (("c", True), ("a", False)):
        given = {"phenotypes": tmp_path / "genes.bed", "covariates": hidden[[name]].reset_index()}
        results = varqtl.map(**own, **given, out=tmp_path / name)
        assert bool(results.record["map"]["groups"][0]["factors"]["phenotype"]) == factors
