from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numba.core import event

from tests.reference.cohorts import Cohort, draw_counts, real_cohort, varied_cohort
from tests.stats.model.comparison import assert_optimal, design_of, fit, shortfalls
from varqtl.stats.model import STATUSES, fit_genes
from varqtl.stats.model.fit import ESTIMATES

REAL = {
    "onek1k_cells/counts.h5ad": ["batch"],
    "hsiao2020_ipsc/counts.h5ad": ["chip"],
    "cellbench/celseq2_5lines.h5ad": ["batch"],
    "tung2017/counts.h5ad": ["chip"],
    "kang2018/ctrl_8donors.h5ad": [],
    "kang2018/ctrl_stim_2donors.h5ad": ["condition"],
    "droplet_controls/zheng2017_ercc.h5ad": [],
}


def one_donor(counts, sizes=None):
    counts = np.atleast_2d(counts)
    n = counts.shape[1]
    return Cohort(counts, np.ones(n) if sizes is None else sizes, np.zeros(n, int))


def statuses(fits):
    return np.array(STATUSES)[fits.status]


@pytest.mark.parametrize("model", ["zinb", "nb"])
def test_simulated_fits_are_optimal(model):
    cohort = varied_cohort(np.random.default_rng(1), 25, [12, 50, 200])
    assert_optimal(shortfalls(cohort, model))


def test_fits_are_optimal_when_sizes_span_a_thousandfold_range():
    rng = np.random.default_rng(2)
    log_sizes = np.log(1e5) + rng.uniform(0, np.log(1000), 162)
    assert_optimal(shortfalls(varied_cohort(rng, 25, [12, 30, 120], log_sizes)))


def test_large_cells_that_agree_do_not_trap_the_fit_at_poisson():
    sizes = np.array([1000, 1000, 1000, 10, 10, 10, 10, 10, 10, 10.0])
    cohort = one_donor([500, 500, 500, 0, 1, 22, 0, 15, 1, 18], sizes)
    assert_optimal(shortfalls(cohort, "nb"))
    assert fit(cohort, "nb").phi.item() > 0.3


@pytest.mark.parametrize("path", REAL)
def test_real_fits_are_optimal(data, path):
    n_genes = 2 if path.startswith(("onek1k", "kang2018/ctrl_8")) else 6
    cohort = real_cohort(data / path, (), n_genes, np.random.default_rng(3))
    assert_optimal(shortfalls(cohort))


@pytest.mark.parametrize(("path", "confounders"), REAL.items())
def test_real_fits_converge(data, path, confounders):
    cohort = real_cohort(data / path, confounders)
    fits = fit(cohort)
    assert (statuses(fits) == "not_converged").mean() < 0.001
    for name in ESTIMATES:
        assert np.isfinite(getattr(fits, name)[fits.n_molecules > 0]).all()


@pytest.mark.parametrize("model", ["zinb", "nb"])
def test_edge_cases_are_optimal(model):
    rng = np.random.default_rng(4)
    sizes = rng.lognormal(0, 0.4, 80)
    lone = np.eye(80, dtype=int)
    counts = [
        lone[sizes.argmin()],
        lone[sizes.argmax()],
        2 * lone[0],
        100_000 * lone[0],
        np.ones(80, int),
        1 + draw_counts(rng, 5 * sizes, 0.5, 0.0),
        rng.poisson(2 * sizes),
        rng.poisson(1e5 * sizes),
        rng.poisson(1e5 * sizes) * (1 - lone[0]),
        draw_counts(rng, 1e5 * sizes, 1e-4, 0.0),
        draw_counts(rng, 1e5 * sizes, 0.3, 0.3),
        rng.poisson(0.1 * sizes) + 5000 * lone[0],
    ]
    cohort = one_donor(counts, sizes)
    assert_optimal(shortfalls(cohort, model))
    assert set(statuses(fit(cohort, model)).ravel()) == {"converged", "boundary"}


def test_the_largest_counts_that_fit_in_32_bits_converge():
    counts = np.random.default_rng(5).integers(2**30, 2**31, 50)
    fits = fit(one_donor(counts))
    assert fits.n_molecules.item() == counts.sum()
    assert statuses(fits).item() == "boundary"
    assert fits.mean.item() == pytest.approx(counts.mean(), rel=1e-4)


def test_counts_tighter_than_poisson_end_exactly_on_both_bounds():
    fits = fit(one_donor([2, 3, 4] * 10))
    assert (fits.phi.item(), fits.pi.item(), fits.variance.item()) == (0, 0, 0)
    assert statuses(fits).item() == "boundary"
    assert fits.mean.item() == pytest.approx(3)
    assert fits.mean_se.item() == pytest.approx(np.sqrt(3 / 30))
    assert fits.dispersion_se.item() == pytest.approx(np.sqrt(2 / 30) / 3)


def test_what_cannot_be_estimated_is_nan():
    counts = np.array([[0] * 10 + [4] * 9 + [0, 0, 0, 0, 1, 3, 8, 9, 20, 30]])
    fits = fit(Cohort(counts, np.ones(29), np.repeat([0, 1, 2], [10, 9, 10])), "nb")
    assert statuses(fits).tolist() == [["all_zero", "too_few_cells", "converged"]]
    assert fits.n_molecules.tolist() == [[0, 36, 71]]
    assert fits.pi[0, 2] == 0
    for name in ESTIMATES:
        empty, few, _ = getattr(fits, name)[0]
        assert np.isnan(few)
        assert empty == 0 if name in ("mu", "mean", "variance", "loglik") else np.isnan(empty)


def test_latent_moments_follow_from_the_parameters():
    fits = fit(varied_cohort(np.random.default_rng(6), 50, [100], depths=(1, 50)))
    mu, phi, pi = fits.mu, fits.phi, fits.pi
    np.testing.assert_allclose(fits.mean, (1 - pi) * mu)
    np.testing.assert_allclose(fits.variance, (1 - pi) * mu**2 * (phi + pi))
    np.testing.assert_allclose(fits.dispersion, fits.variance / fits.mean**2)
    assert np.array_equal(statuses(fits) == "boundary", (phi == 0) | (pi == 0))


def test_droplets_without_cells_show_no_excess_zeros_and_no_invented_dispersion(data):
    cohort = real_cohort(data / "droplet_controls" / "zheng2017_ercc.h5ad")
    cohort.counts = y = cohort.counts[cohort.counts.mean(axis=1) > 1]
    fits = fit(cohort)
    assert (fits.pi == 0).mean() > 0.9
    assert fits.pi.max() < 0.05
    # These counts are somewhat wider than Poisson, as moments show without any model.
    expected = y.sum(axis=1, keepdims=True) * cohort.sizes / cohort.sizes.sum()
    moments = np.median((((y - expected) ** 2 - y) / expected**2).mean(axis=1))
    assert moments / 2 < np.median(fits.dispersion) < moments


@pytest.mark.parametrize("name", ["chromium1_gene", "chromium2_ERCC-00031"])
def test_features_with_a_few_molecules_in_many_droplets(data, name):
    table = pd.read_csv(data / "droplet_controls" / f"svensson2017_{name}.tsv", sep="\t")
    cohort = one_donor(table["count"].to_numpy(), table["total_molecules"].to_numpy(float))
    assert_optimal(shortfalls(cohort))
    if name == "chromium1_gene":
        assert fit(cohort).dispersion.item() == 0


@pytest.fixture(params=[False, True], ids=["separate", "joint"])
def cohort(request):
    rng = np.random.default_rng(7)
    cohort = varied_cohort(rng, 40, [30, 5, 150, 61])
    if request.param:
        cohort.confounders = {"batch": rng.integers(0, 3, 246), "cycle": rng.normal(size=246)}
    return cohort


def test_a_gene_is_fitted_alike_alone_with_others_and_on_threads(cohort):
    design, (indptr, cells, counts) = design_of(cohort), cohort.sparse
    together = fit_genes(design, indptr, cells, counts)
    with ThreadPoolExecutor(2) as pool:
        alone = list(
            pool.map(lambda g: fit_genes(design, indptr[g : g + 2], cells, counts), range(40))
        )
    for name in (*ESTIMATES, "status", "beta"):
        stacked = np.vstack([getattr(fits, name) for fits in alone])
        np.testing.assert_array_equal(stacked, getattr(together, name))


@pytest.mark.parametrize("scale", [1e-5, 1e5])
def test_the_scale_of_size_factors_changes_only_the_units(cohort, scale):
    plain, scaled = fit(cohort), fit(replace(cohort, sizes=cohort.sizes * scale))
    np.testing.assert_allclose(scaled.mean * scale, plain.mean, rtol=1e-6)
    np.testing.assert_allclose(scaled.mean_se * scale, plain.mean_se, rtol=1e-6)
    np.testing.assert_allclose(scaled.dispersion, plain.dispersion, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(scaled.loglik, plain.loglik, rtol=1e-9)


def test_no_genes(cohort):
    fits = fit(replace(cohort, counts=cohort.counts[:0]))
    assert fits.mean.shape == (0, 4)
    assert fits.beta.shape == (0, len(design_of(cohort).terms))


def test_other_array_types_compile_nothing_more():
    design = design_of(one_donor(np.zeros(10)))
    frozen = np.array([1, 2], np.int32)
    frozen.flags.writeable = False
    fit_genes(design, np.array([0, 2]), frozen.copy(), frozen.copy())
    with event.install_recorder("numba:compiler_lock") as compiled:
        for entries in (frozen, frozen.astype(np.int64), np.arange(1, 5)[::2]):
            fit_genes(design, np.array([0, 2]), entries, entries)
    assert not compiled.buffer


@pytest.mark.parametrize(
    ("indptr", "cells", "counts"),
    [
        ([0, 3], [1, 2], [1, 1]),
        ([2, 0], [1, 2], [1, 1]),
        ([0, 2], [2, 2], [1, 1]),
        ([0, 2], [-1, 2], [1, 1]),
        ([0, 2], [1, 10], [1, 1]),
        ([0, 2], [1, 2], [1, 0]),
    ],
)
def test_malformed_counts_are_refused(indptr, cells, counts):
    with pytest.raises(ValueError, match="must"):
        fit_genes(design_of(one_donor(np.zeros(10))), *map(np.array, (indptr, cells, counts)))


def test_an_unknown_model_is_refused():
    with pytest.raises(ValueError, match="poisson"):
        fit(one_donor(np.ones(10)), "poisson")
