import dataclasses

import numpy as np
import scipy.sparse

import varqtl
from varqtl.simulation.cohort import simulate_cohort
from varqtl.simulation.files import write_cohort
from varqtl.simulation.recipe import Recipe


def scan(cohort, folder, **options):
    write_cohort(cohort, folder)
    fits = varqtl.fit(
        folder / "counts.h5ad", donor="donor", size_factor="total_molecules", out=folder / "out"
    )
    return varqtl.map(
        fits, genotypes=folder / "genotypes.vcf.gz", genes=folder / "genes.tsv", **options
    )


def test_mean_matching_removes_the_false_hits_of_a_naive_method(tmp_path):
    cohort = simulate_cohort(
        Recipe(donors=100, genes=12, mean_qtls=12, dispersion_qtls=0, mean_effect=0.6)
    )
    hits = scan(cohort, tmp_path, method="counts", traits="dispersion").hits
    assert len(hits) >= 10
    assert hits["pvalue"].median() < 1e-6
    assert hits["p_mean_matched"].median() > 0.2


def test_a_dispersion_hit_is_tested_given_the_lead_mean_variant(tmp_path):
    recipe = Recipe(
        genes=4, mean_qtls=0, dispersion_qtls=4, dispersion_effect=0.8, molecules=(4, 4)
    )
    cohort = simulate_cohort(recipe)
    causal = np.flatnonzero(cohort.variants["variant"].isin(cohort.truth["variant"]))
    # The mean follows the same variant in the first gene, and a far one in the others.
    eqtls = np.append(causal[0], causal[1:] // 20 * 20 + (causal[1:] + 10) % 20)
    keep = np.exp(-0.5 * cohort.dosages[eqtls].T)[cohort.cells["donor"].cat.codes]
    counts = scipy.sparse.csr_array(
        np.random.default_rng(0).binomial(cohort.counts.toarray(), keep)
    )
    results = scan(
        dataclasses.replace(cohort, counts=counts), tmp_path, traits="dispersion", conditional=True
    )
    assert list(results.qtls["mean_variant"]) == list(cohort.variants["variant"][eqtls])
    assert np.isnan(results.qtls["p_given_mean_variant"][0])
    assert (results.qtls["p_given_mean_variant"][1:] < 1e-6).all()
    assert (results.qtls["p_mean_matched"] < 1e-6).all()
    assert list(results.signals.query("rank == 1")["variant"]) == list(cohort.truth["variant"])
