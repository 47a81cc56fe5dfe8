"""The prior on the distance to the TSS, as a scan learns it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import varqtl
from varqtl.analyses.cis.distances import fitted_priors
from varqtl.simulation.files import write_vcf
from varqtl.stats.distance_prior import DistancePrior
from verification.factor_cohorts import Genetics

DONORS, GENES, VARIANTS = 80, 240, 11


@pytest.mark.parametrize(("place", "low", "high"), [(5, 1.6, 2), (0, 0, 0.3), (None, 0.6, 1.4)])
def test_the_decay_follows_where_the_eqtls_lie(place, low, high, tmp_path):
    rng = np.random.default_rng(0)
    genetics = Genetics.draw(DONORS, GENES, GENES, 0, rng, VARIANTS)
    values = rng.normal(size=(GENES, DONORS))
    if place is not None:
        values[::2] += 0.7 * genetics.dosages[place :: 2 * VARIANTS]
    cohort, genes = (
        genetics.cohort(np.ones((1, GENES)), pd.DataFrame({"donor": [0]})),
        genetics.genes,
    )
    ids = list(cohort.covariates.index)
    write_vcf(tmp_path / "g.vcf.gz", ids, [(cohort.variants, cohort.dosages)])
    bed = {"#chr": genes["chromosome"], "start": genes["tss"] - 1, "end": genes["tss"]}
    bed = pd.DataFrame(bed | {"id": genes["gene_id"]}).join(pd.DataFrame(values, columns=ids))
    bed.to_csv(tmp_path / "genes.bed", sep="\t", index=False)
    files = {"phenotypes": tmp_path / "genes.bed", "genotypes": tmp_path / "g.vcf.gz"}
    whole = varqtl.map(**files, out=tmp_path / "whole", threads=1, no_report=True)
    assert low <= whole.record["map"]["prior"]["decay"] <= high
    pvalues = whole.qtls.set_index("gene_id")["p_beta"].sort_index()
    assert stats.kstest(pvalues[1::2], "uniform").pvalue > 0.01
    if place is not None:
        # Too few genes to learn from, so these have the fixed prior.
        some = list(pvalues.index[::2])
        fixed = varqtl.map(**files, gene_list=some, out=tmp_path / "some", no_report=True)
        assert fixed.record["map"]["prior"] is None
        assert np.log(fixed.qtls.set_index("gene_id")["p_beta"] / pvalues).mean() > 0.2


def test_no_gene_informs_its_own_prior():
    distant, evidence = np.array([[False] * 30, [True] * 30]), np.tile(np.arange(9.0), (30, 1))
    assert fitted_priors(evidence, distant).tolist() == [[1, 0], [2, 0]]


@pytest.mark.parametrize("far", [0, 0.2, 0.5])
def test_eqtls_at_the_tss_leave_those_at_the_edge_their_weight(far):
    distances, rng = np.arange(0, 100_001, 500), np.random.default_rng(0)
    weights = np.array([DistancePrior(d).nearness(distances) for d in np.linspace(0, 2, 9)])
    weights /= weights.sum(axis=1, keepdims=True)
    # Each gene's evidence is all on its causal variant.
    causal = rng.choice(len(distances), 2000, p=(1 - far) * weights[-1] + far * weights[0])
    evidence = 20 + np.log(weights[:, causal].T)
    ((decay, anywhere),) = fitted_priors(evidence, np.ones((1, len(causal)), bool))
    assert decay >= 1.7
    assert anywhere == pytest.approx(far, abs=0.11)
    learned = DistancePrior(decay, anywhere).nearness(distances)
    assert learned[-1] / learned.mean() >= 0.7 * far
