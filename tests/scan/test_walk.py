"""The walk serves any phenotype, and gives the scores of the scan."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

import varqtl
from varqtl.scan.scores import scores_given, scores_of, stored_scores
from varqtl.scan.walk import MainTraits, walk
from varqtl.stats.regression.prepared import Adjustment, prepare_traits
from varqtl.stats.traits.kinds import BULK
from varqtl.stats.traits.records import pack


class Pair(NamedTuple):
    labels: tuple
    chromosome: str
    tss: int
    span: int
    strand = None


class Noise:
    def __init__(self, n_donors):
        self.values = np.random.default_rng(0).normal(size=(1, n_donors))

    def records_of(self, phenotypes):
        return pack({BULK.name: self.values}, np.float64)

    def keys(self, group):
        return [{"trait": "noise"}]

    def prepare(self, some, key, given=()):
        return prepare_traits(some.records, BULK, Adjustment(some.group.covariates))


def test_a_phenotype_need_not_be_one_gene(scanned):
    scan, (first, second, *_) = scanned.scan, scanned.scan.parts[0]
    pair, noise = Pair((), first.chromosome, first.tss, second.tss - first.tss), Noise(80)
    (scores,) = scores_of(scan, noise, [pair])
    both = scanned.nominal(gene=[first.gene_id, second.gene_id])["variant"]
    assert set(scores.stretch.variants.take(scores.rows)["variant"].to_pylist()) == set(both)
    lines = [
        stats.linregress(each, noise.values[0]) for each in scores.stretch.dosages[scores.rows]
    ]
    assert list(scores.beta[0]) == pytest.approx([line.slope for line in lines], 1e-4)


def test_scores_come_as_groups_by_variants(fit_arguments, map_arguments, tmp_path):
    options = {"by": "batch", "traits": "mean", "permutations": 10, "gene_list": "gene04"}
    results = varqtl.run(**fit_arguments, **map_arguments, **options, no_report=True, out=tmp_path)
    (scores,) = scores_of(results.scan, MainTraits(results.scan, ("mean",)), results.scan.parts[0])
    rows = results.nominal().assign(
        z=lambda r: stats.norm.isf(r["pvalue"] / 2) * np.sign(r["beta"])
    )
    expected = rows.pivot(index="group", columns="position", values="z")
    assert len(expected) > 1
    np.testing.assert_allclose(scores.z, expected, rtol=1e-3, atol=1e-4)

    scan, stretch = results.scan, scores.stretch
    traits, genes = MainTraits(scan, ("mean",)), scan.parts[0]
    (read,) = stored_scores(scan, 0, ["mean"], genes)
    np.testing.assert_allclose([read.z, read.beta], [scores.z, scores.beta], rtol=1e-3, atol=1e-4)
    for parts, beta in zip(scores.parts, scores.beta, strict=True):
        assert (np.sign(stretch.dosages[scores.rows] @ parts) == np.sign(beta)).all()

    given = scores_given(scan, traits, scores, walk(scan, traits, genes), [scores.rows[3]])
    assert np.isnan(given.z[:, 3]).all()
    np.testing.assert_allclose(given.parts @ stretch.dosages[scores.rows[3]], 0, atol=1e-3)
