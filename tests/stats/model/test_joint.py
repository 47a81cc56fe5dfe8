from dataclasses import replace

import numpy as np
import pytest

from tests.reference.cohorts import Cohort, draw_counts, real_cohort, varied_cohort
from tests.reference.likelihood import loglik, zinb_logpmf
from tests.stats.model.comparison import assert_optimal, design_of, fit, joint_shortfalls
from varqtl.stats.model import STATUSES
from varqtl.stats.model.joint import RIDGE


def confounded(rng, names, n_genes=10, depths=(0.05, 200)):
    cohort = varied_cohort(rng, n_genes, [30, 45, 80, 45], depths=depths)
    batch = rng.integers(0, 4, 200)
    columns = {
        "batch": batch,
        "cycle": rng.normal(30, 5, 200),
        "lane": rng.integers(0, 2, 200) + 2 * (cohort.donors // 2),  # two sets that share no donor
        "day": batch // 2,  # nested with batch
        "sex": cohort.donors % 2,
    }
    cohort.confounders = {name: columns[name] for name in names}
    x, scales = cohort.dense_design()
    effects = np.exp(rng.normal(0, 0.4, (n_genes, len(scales))) / scales @ x.T)
    cohort.counts = rng.poisson(cohort.counts * effects)
    return cohort


@pytest.mark.parametrize(
    ("names", "model"),
    [
        (["batch"], "zinb"),
        (["cycle"], "zinb"),
        (["lane"], "zinb"),
        (["batch", "cycle", "lane", "day", "sex"], "zinb"),
        (["cycle", "batch"], "nb"),
    ],
    ids=str,
)
def test_simulated_fits_are_optimal(names, model):
    assert_optimal(joint_shortfalls(confounded(np.random.default_rng(1), names), model))


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("hsiao2020_ipsc/counts.h5ad", ["chip", "cell_cycle_theta"]),
        ("cellbench/celseq2_5lines.h5ad", ["batch"]),
    ],
)
def test_real_fits_are_optimal(data, path, names):
    assert_optimal(joint_shortfalls(real_cohort(data / path, names, 6, np.random.default_rng(2))))


def numerical_hessian(function, point, step):
    axes = step * np.eye(len(point))
    return np.array(
        [
            [
                sum(i * j * function(point + i * u + j * v) for i in (1, -1) for j in (1, -1))
                for v in axes
            ]
            for u in axes
        ]
    ) / (4 * step**2)


@pytest.mark.parametrize("with_confounders", [False, True])
def test_standard_errors_match_the_numerical_hessian(with_confounders):
    rng = np.random.default_rng(3)
    donors, sizes = np.repeat([0, 1, 2], 150), rng.lognormal(0, 0.3, 450)
    cohort = Cohort(draw_counts(rng, 6 * sizes[None], 0.4, 0.25), sizes, donors)
    if with_confounders:
        # Batches and the number both follow donor in part, so that the error of β matters.
        batch = np.where(rng.random(450) < 0.85, donors, rng.integers(0, 3, 450))
        cohort.confounders = {"batch": batch, "cycle": 4.0 * donors + rng.normal(size=450)}
    fits, (x, scales) = fit(cohort), cohort.dense_design()
    assert (fits.status == STATUSES.index("converged")).all()

    def objective(theta):
        mu, phi, pi = theta[:9].reshape(3, 3)[:, donors]
        effects = np.exp(x / scales @ theta[9:])
        return (
            loglik(cohort.counts[0], sizes * effects, mu, phi, pi)
            - RIDGE / 2 * theta[9:] @ theta[9:]
        )

    def moments(theta):
        mu, phi, pi = theta[:9].reshape(3, 3)
        return np.r_[(1 - pi) * mu, (1 - pi) * mu**2 * (phi + pi), (phi + pi) / (1 - pi)]

    theta = np.r_[fits.mu[0], fits.phi[0], fits.pi[0], fits.beta[0] * scales]
    slopes = np.array([moments(theta + 1e-20j * axis).imag / 1e-20 for axis in np.eye(len(theta))])
    covariance = slopes.T @ np.linalg.solve(-numerical_hessian(objective, theta, 3e-4), slopes)
    reported = np.r_[fits.mean_se[0], fits.variance_se[0], fits.dispersion_se[0]]
    np.testing.assert_allclose(reported, np.sqrt(np.diag(covariance)), rtol=1e-3)


def sparsely_linked(rng, n_donors, n_batches, n_genes, depth):
    """Return a cohort whose donors each have 30 cells in three batches."""
    donors, sizes = np.repeat(np.arange(n_donors), 30), rng.lognormal(0, 0.3, 30 * n_donors)
    own = np.concatenate([rng.choice(n_batches, 3, replace=False) for _ in range(n_donors)])
    batch = np.unique(own, return_inverse=True)[1].repeat(10)
    rates = depth * sizes * rng.lognormal(0, 0.3, (n_genes, n_batches))[:, batch]
    return Cohort(draw_counts(rng, rates, 0.5, 0.0), sizes, donors, {"batch": batch})


def test_many_batches_give_the_dense_score_and_errors():
    cohort = sparsely_linked(np.random.default_rng(10), 260, 200, 1, 5.0)
    assert 0 < len(design_of(cohort).layout.pattern.core) < 150
    fits, (x, _), y = fit(cohort, "nb"), cohort.dense_design(), cohort.counts[0]
    beta, own = fits.beta[0], np.eye(260)[cohort.donors]
    m, phi = cohort.sizes * fits.mu[0, cohort.donors] * np.exp(x @ beta), fits.phi[0, cohort.donors]
    np.testing.assert_allclose(x.T @ ((y - m) / (1 + m * phi)), RIDGE * beta, atol=0.02)

    # The information over ln mu, β and the phi that are off their bound, from second differences.
    def cells(wider):
        return zinb_logpmf(y, m, np.abs(phi + wider), 0.0)

    h, free = np.minimum(1e-3, np.where(phi > 0, phi / 2, 1)), own[:, fits.phi[0] > 0]
    aa = m * (1 + y * phi) / (1 + m * phi) ** 2
    af = m * (y - m) / (1 + m * phi) ** 2
    ff = (2 * cells(0) - cells(h) - cells(-h)) / h**2
    means = np.hstack([own, x])
    cross = means.T * af @ free
    information = np.block([[means.T * aa @ means, cross], [cross.T, free.T * ff @ free]])
    effects = 260 + np.arange(len(beta))
    information[effects, effects] += RIDGE
    information[np.ix_(effects, effects)] += 1e6  # the effects' sum cannot be told from donor
    expected = np.sqrt(np.diag(np.linalg.inv(information))[:260])
    np.testing.assert_allclose(fits.mean_se[0] / fits.mean[0], expected, rtol=2e-3)


def test_sparse_genes_in_many_batches_are_optimal():
    assert_optimal(joint_shortfalls(sparsely_linked(np.random.default_rng(11), 20, 8, 4, 0.3)))


def test_sets_of_batches_that_share_no_donor_add_no_error():
    cohort = confounded(np.random.default_rng(4), ["lane"], depths=(20, 50))
    fits = fit(cohort, "nb")
    np.testing.assert_allclose(fits.beta[:, 0::2], -fits.beta[:, 1::2], atol=1e-7)
    # The ridge's own variance would put an error of about 1 on each ln mean.
    plain = fit(replace(cohort, confounders={}), "nb")
    assert np.median((fits.mean_se / fits.mean) / (plain.mean_se / plain.mean)) < 1.1


def test_the_ridge_holds_a_batch_without_molecules():
    cohort = confounded(np.random.default_rng(5), ["batch"], 4, depths=(5, 20))
    cohort.counts[:, cohort.confounders["batch"] == 0] = 0
    assert_optimal(joint_shortfalls(cohort))
    beta = fit(cohort).beta
    assert ((beta[:, 0] > -10) & (beta[:, 0] < -2)).all()


def test_effects_that_a_gene_cannot_inform_are_nan():
    cohort = confounded(np.random.default_rng(6), ["lane", "sex"], 2, depths=(5, 20))
    cohort.counts[0] = 0
    cohort.counts[1, cohort.donors >= 2] = 0
    assert np.isfinite(fit(cohort).beta).tolist() == [[False] * 6, [True] * 2 + [False] * 4]
    assert_optimal(joint_shortfalls(cohort))


def test_donors_with_too_few_cells_change_nothing():
    cohort = confounded(np.random.default_rng(7), ["batch", "cycle"])
    kept = cohort.donors > 0
    columns = {name: values[kept] for name, values in cohort.confounders.items()}
    without = fit(
        Cohort(cohort.counts[:, kept], cohort.sizes[kept], cohort.donors[kept] - 1, columns)
    )
    fits = fit(cohort, min_cells=31)
    assert (fits.status[:, 0] == STATUSES.index("too_few_cells")).all()
    np.testing.assert_allclose(fits.beta, without.beta, atol=1e-7)
    np.testing.assert_allclose(fits.mean[:, 1:], without.mean, rtol=1e-6)


def test_numeric_effects_are_in_the_units_of_the_column():
    cohort = confounded(np.random.default_rng(8), ["cycle"])
    rescaled = replace(cohort, confounders={"cycle": 1e9 + 1e4 * cohort.confounders["cycle"]})
    np.testing.assert_allclose(fit(rescaled).beta * 1e4, fit(cohort).beta, rtol=1e-5)
    np.testing.assert_allclose(fit(rescaled).mean, fit(cohort).mean, rtol=1e-6)


def test_a_confounder_that_is_constant_within_donors_leaves_the_fit_as_it_was():
    cohort = confounded(np.random.default_rng(9), ["sex"])
    fits = fit(cohort)
    assert np.isnan(fits.beta).all()
    np.testing.assert_array_equal(fits.mean, fit(replace(cohort, confounders={})).mean)
    design = design_of(cohort)
    assert design.effective_size_factors(fits.beta[0]) is design.size_factors
