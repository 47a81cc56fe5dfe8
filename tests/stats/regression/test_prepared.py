import numpy as np
import pytest

from varqtl.stats.regression.covariance import DonorCovariance
from varqtl.stats.regression.least_squares import covariate_basis
from varqtl.stats.regression.null_model import estimate_effects
from varqtl.stats.regression.prepared import Adjustment, prepare_trait
from varqtl.stats.traits.kinds import KINDS
from varqtl.stats.traits.records import pack

INTERCEPT = Adjustment(np.ones((20, 1)))


def records(molecules, values=None):
    values = np.random.default_rng(0).normal(size=20) if values is None else values
    return pack({"molecules": np.broadcast_to(molecules, 20), "mean": values, "dispersion": values})


@pytest.mark.parametrize(
    ("given", "trait", "status"),
    [
        (records(0), "mean", "not_expressed"),
        (records(np.arange(20) < 9), "mean", "too_few_molecules"),
        (records(4), "dispersion", "too_few_molecules"),
        (records(50, np.ones(20)), "mean", "constant_trait"),
        (records(50, np.where(np.arange(20) < 9, np.arange(20), np.nan)), "mean", "too_few_donors"),
    ],
)
def test_a_declined_trait_says_why(given, trait, status):
    assert prepare_trait(given, KINDS[trait], INTERCEPT) == status


def test_a_median_of_ten_molecules_is_tested_even_if_half_the_donors_have_none():
    molecules = np.repeat([0, 20], 10)
    values = np.where(molecules > 0, np.arange(20), np.nan)
    for trait in ("mean", "dispersion"):
        assert prepare_trait(records(molecules, values), KINDS[trait], INTERCEPT).used.sum() == 10


@pytest.mark.parametrize("name", ["mean", "dispersion"])
@pytest.mark.parametrize("batches", [False, True])
def test_the_values_that_a_plot_shows_have_the_slope_that_was_tested(name, batches):
    rng = np.random.default_rng(1)
    dosage, covariates = rng.binomial(2, 0.4, 80) * 1.0, rng.normal(size=(80, 2))
    covariates[:, 0] += dosage
    values = rng.standard_t(2, 80) + dosage + 3 * covariates[:, 0]
    fields = {
        name: values,
        f"{name}_noise": rng.uniform(0.1, 3, 80),
        f"{name}_slope": 0 * dosage + 0.8,
    }
    shared = DonorCovariance(*([rng.normal(size=(80, 2)), np.ones(80)] * batches))
    trait = prepare_trait(
        pack(fields), KINDS[name], Adjustment(covariate_basis(covariates), shared)
    )
    beta = estimate_effects(trait.null, trait.null.regressors(dosage[None] - dosage.mean())).beta
    design, shown = (
        trait.null.whitening(np.array([dosage, 0 * dosage + 1])),
        trait.as_tested(dosage),
    )
    assert np.linalg.lstsq(design.T, trait.null.whitening(shown))[0][0] == pytest.approx(beta[0])
