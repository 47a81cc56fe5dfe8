import numpy as np
import pytest

import varqtl
from varqtl import plot
from verification.composition import responding


def test_the_volcano_colours_the_hits(folders, ax, drawn):
    tests = folders.compared.comparison.query("trait == 'mean' and qvalue <= 0.05")
    plot.volcano(folders.compared, "mean", ax=ax)
    assert len(tests)
    np.testing.assert_allclose(
        drawn(ax, "hits")[0], np.c_[tests["beta"], -np.log10(tests["pvalue"])]
    )


def test_each_donor_rises_in_the_doubled_gene(folders, ax, drawn):
    plot.by_condition(folders.compared, "gene1", ax=ax)
    folds = [np.exp(line[1, 1] - line[0, 1]) for line in drawn(ax, "donor")]
    assert len(folds) == 12
    assert 1.6 < np.median(folds) < 2.5


def _shown_difference(results, gene):
    lines = plot.by_condition(results, gene).lines
    first, second = (line.get_ydata()[0] for line in lines if line.get_gid() == "average")
    return second - first


def test_the_plot_of_a_scaled_and_adjusted_comparison_shows_its_beta(tmp_path):
    cells = responding("unpaired", 24, 150, np.random.default_rng(0))
    old = cells.obs["donor"].astype(int) < np.where(cells.obs["condition"] == "a", 6, 18)
    cells.obs["age"] = np.where(old, "old", "young")
    counts, gene = cells.X.toarray(), np.argmax(cells.X.sum(axis=0)[30:]) + 30
    counts[old, gene] = np.random.default_rng(1).binomial(counts[old, gene], 0.2)
    cells.X, name = counts, cells.var_names[gene]
    study = {"donor": "donor", "condition": "condition", "reference": "a", "size_factor": "total"}
    betas = []
    for options in ({}, {"donor_covariates": "age"}):
        out = tmp_path / str(len(options))
        results = varqtl.compare(cells, out=out, traits="mean", no_report=True, **study, **options)
        betas.append(results.comparison.set_index("gene_id")["beta"][name])
        assert _shown_difference(results, name) == pytest.approx(betas[-1], abs=0.04)
    assert betas[0] < betas[1] - 0.5
