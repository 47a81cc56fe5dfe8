import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

from tests.stats.regression.nulls import fit_null
from varqtl.stats.kinship import families as heritability
from varqtl.stats.kinship.families import Families
from varqtl.stats.regression.covariance import DonorCovariance, Whitening


def relationship(rng, sizes):
    """Return G for families of these sizes, with their members scattered."""
    blocks = [np.corrcoef(rng.normal(size=(n, 200)) + rng.normal(size=200)) for n in sizes]
    order = rng.permutation(sum(sizes))
    return scipy.linalg.block_diag(*blocks)[np.ix_(order, order)]


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, np.asarray])
@pytest.mark.parametrize("seed", range(3))
def test_whitening_is_a_root_of_the_inverse_covariance_with_its_adjoint_and_its_inverse(form, seed):
    rng = np.random.default_rng(seed)
    g = relationship(rng, [1] * 9 + [2, 2, 3, 4, 7, 48, 55])
    used = rng.random(len(g)) < 0.85
    n = used.sum()
    weights, heritable = rng.uniform(0.2, 5, n), rng.uniform(0.1, 0.99, n)
    shared, identity = rng.normal(size=(n, seed)), np.eye(n)
    whitening = Whitening.of(weights**0.5, shared, Families.of(form(g)).unmixing(used, heritable))

    correlation = identity + np.outer(heritable, heritable) * (g[np.ix_(used, used)] - identity)
    covariance = correlation / np.sqrt(np.outer(weights, weights)) + shared @ shared.T
    matrix = whitening(identity)
    assert matrix.T @ covariance @ matrix == pytest.approx(identity, abs=1e-5)
    assert whitening.transposed(identity) == pytest.approx(matrix.T)
    assert whitening.undo(matrix) == pytest.approx(identity, abs=1e-9)
    assert whitening(identity[3]) == pytest.approx(matrix[3])
    assert not whitening.only_damps


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, np.asarray])
def test_the_order_of_the_donors_does_not_matter(form):
    rng = np.random.default_rng(0)
    g = relationship(rng, [1, 3, 4, 4, 60])
    values, noise = scipy.linalg.sqrtm(g).real @ rng.normal(size=72), rng.uniform(0.05, 0.3, 72)

    def whitened(order):
        covariance = DonorCovariance(families=Families.of(form(g[np.ix_(order, order)])))
        whitening = fit_null(
            values[order], np.ones((72, 1)), noise[order], covariance=covariance
        ).whitening
        return whitening(values[order])[np.argsort(order)]

    # A family's eigenvectors, and so h, can differ a little where two eigenvalues nearly agree.
    assert whitened(rng.permutation(72)) == pytest.approx(whitened(np.arange(72)), abs=1e-3)


def test_a_block_that_is_no_covariance_is_mended():
    g = np.array([[1, 0.9, 0.9], [0.9, 1, 0], [0.9, 0, 1]])
    families = Families.of(scipy.sparse.csr_array(g))
    assert np.isfinite(families.unmixing(np.ones(3, bool), np.full(3, 0.99)).inverse).all()


@pytest.mark.parametrize("h", [0, 0.4, 0.8])
def test_heritability_is_recovered_under_noise_and_covariates_that_follow_the_families(h):
    rng = np.random.default_rng(1)
    g = np.kron(np.eye(75), 0.5 + 0.5 * np.eye(4))
    covariates = np.column_stack([np.ones(300), g @ g @ rng.normal(size=(300, 20))])
    noise = rng.uniform(0.1, 1, 300)
    root = np.linalg.cholesky(np.diag(noise + 1 - h) + h * g)
    covariance = DonorCovariance(families=Families.of(scipy.sparse.csr_array(g)))
    genes = covariance.likelihoods(rng.normal(size=(150, 300)) @ root.T, noise[None], covariates)
    prior = heritability.fit_prior(genes)
    estimates = [heritability.posterior_mean(each, prior) for each in genes]
    assert np.mean(estimates) == pytest.approx(h, abs=0.05)
    assert np.std(estimates) < np.std(heritability.GRID[genes.argmax(axis=1)]) / 2
