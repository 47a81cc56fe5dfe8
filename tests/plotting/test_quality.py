import numpy as np
import pytest

import varqtl
from varqtl import plot
from varqtl.plotting import sources


def test_cells_and_depth_are_the_inputs(folders, ax, drawn):
    donors = folders.cohort.cells.groupby("donor", observed=True)["total_molecules"]
    plot.cells_per_donor(folders.fitted, ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_xdata(), np.sort(donors.size()))
    ax.clear()
    plot.depth_per_donor(folders.fitted, ax=ax)
    assert drawn(ax, "medians")[0][0, 0] == donors.median().median()


def test_statuses_are_shares_of_the_fits(folders, ax):
    plot.fit_statuses(folders.fitted, ax=ax)
    names = [label.get_text() for label in ax.get_yticklabels()]
    shown = {name: bar.get_width() for name, bar in zip(names, ax.patches, strict=True)}
    expected = folders.fitted.fits()["status"].value_counts(normalize=True).to_dict()
    assert {name: share for name, share in shown.items() if share} == pytest.approx(expected)


def test_dispersion_against_mean(folders, ax):
    plot.dispersion_against_mean(folders.fitted, ax=ax)
    medians = folders.fitted.fits().groupby("gene_id")["dispersion"].median()
    expected = np.column_stack([folders.cohort.counts.mean(axis=0), medians])
    np.testing.assert_allclose(ax.lines[0].get_xydata(), expected)


def test_confounder_effects(folders, ax):
    plot.confounder_effects(folders.scanned, ax=ax)
    betas = folders.scanned.confounders()["beta"].dropna()
    np.testing.assert_allclose(ax.lines[1].get_xdata(), np.sort(betas))
    ax.clear()
    plot.confounder_effects(folders.fitted, ax=ax)
    assert ax.texts[0].get_text() == "No confounder was named."


def test_goodness_of_fit_is_the_same_with_and_without_stored_diagnostics(folders, ax):
    plot.goodness_of_fit(folders.fit("undiagnosed"), ax=ax)
    stored = folders.fitted.fits()["gof_pvalue"]
    expected = np.histogram(stored, 20, (0, 1))[0] / len(stored)
    np.testing.assert_allclose(ax.patches[0].get_data().values, expected)


def test_large_runs_are_sampled_alike_each_time(folders, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FITS", 3 * len(folders.cohort.covariates))
    first, second = (sources.gene_summaries(varqtl.Results(folders.fitted.path)) for _ in range(2))
    assert str(first) == "a sample of 3 of the 8 genes"
    assert len(first.rows) == 3
    assert first.rows.equals(second.rows)


def test_without_axes_pyplot_gives_a_figure(folders):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    figure = plot.fit_statuses(folders.fitted).figure
    assert figure is plt.gcf()
    plt.close(figure)
