import numpy as np

from varqtl import plot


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
