import numpy as np
import pytest
from scipy import stats

from varqtl import plot
from varqtl.plotting.genome import proportion_interval


def test_qq_sets_sorted_pvalues_against_uniform_ones(folders, ax, drawn):
    plot.qq(folders.scanned, "mean", ax=ax)
    pvalues = np.sort(folders.scanned.qtls.query("trait == 'mean'")["p_beta"])
    expected = np.arange(1, len(pvalues) + 1) / (len(pvalues) + 1)
    np.testing.assert_allclose(10 ** -drawn(ax, "tests")[0], np.column_stack([expected, pvalues]))


def test_qq_of_one_group(folders, ax, drawn):
    plot.qq(folders.awkward.path, group="$x^$", ax=ax)
    own = folders.awkward.qtls.query("group == '$x^$'")["p_beta"]
    np.testing.assert_allclose(10 ** -drawn(ax, "tests")[0][:, 1], np.sort(own))


def test_manhattan_colours_and_names_the_hits(folders, ax, drawn):
    plot.manhattan(folders.scanned, ax=ax)
    hits = folders.scanned.hits.query("trait == 'dispersion'").sort_values("position")
    expected = np.column_stack([hits["position"] / 1e6, -np.log10(hits["p_beta"])])
    np.testing.assert_allclose(drawn(ax, "hits")[0], expected)
    assert sum(map(len, drawn(ax, "others"))) == len(folders.cohort.genes) - len(hits)
    assert folders.planted.loc["dispersion", "gene_id"] in [text.get_text() for text in ax.texts]


def test_manhattan_gives_each_group_its_colour(folders, ax):
    plot.manhattan(folders.awkward, ax=ax)
    assert len({line.get_color() for line in ax.lines if line.get_gid() == "hits"}) == 2
    assert len(ax.get_legend().get_texts()) == 2


def test_negative_control_shows_each_methods_rate(folders, ax, drawn):
    plot.negative_control(folders.scanned, ax=ax)
    control = folders.scanned.control
    assert [label.get_text() for label in ax.get_yticklabels()] == [
        "weighted (in use)",
        *control["method"][1:],
    ]
    rates = np.concatenate(drawn(ax, "rate"))[:, 0]
    np.testing.assert_allclose(rates, control["false_positive_rate"])


@pytest.mark.parametrize("successes", [0, 7, 40])
def test_interval_is_scipys_exact_one(successes):
    expected = stats.binomtest(successes, 40).proportion_ci()
    assert proportion_interval(successes, 40) == pytest.approx(tuple(expected))
