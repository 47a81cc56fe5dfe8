import numpy as np
import pytest
from scipy import optimize

from varqtl.sparse import GeneCounts
from varqtl.stats.model import build_design
from varqtl.stats.traits.contexts.levels import differences, level_moments
from varqtl.stats.traits.contexts.slopes import Axis, shared_curves, slope_traits
from varqtl.stats.traits.expression import Expression

DONORS, CELLS, GENES = 400, 40, 20
OWNERS = np.repeat(np.arange(DONORS), CELLS)


def expression(logs, rng, molecules):
    sizes = rng.lognormal(0, 0.4, len(OWNERS))
    means = molecules * sizes * np.exp(logs) / np.exp(logs).mean()
    counts = rng.poisson(means[:, None] * rng.gamma(2.5, 0.4, (len(OWNERS), GENES)))
    design = build_design(np.arange(DONORS + 1) * CELLS, sizes, [])
    usable, betas = np.ones(DONORS, bool), np.empty((GENES, 0))
    return Expression(GeneCounts.from_matrix(counts), design, usable, betas, "nb", None)


def responses(kind, cells, context):
    with np.errstate(divide="ignore", invalid="ignore"):
        if kind == "number":
            return slope_traits(cells, Axis.of(context, context.std()), None)
        first, second = (level_moments(cells, context == code, 5, []) for code in (0, 1))
        return differences(second, [first])


@pytest.mark.parametrize("molecules", [0.3, 5])
@pytest.mark.parametrize("kind", ["number", "levels"])
def test_a_response_follows_its_truth_and_not_the_donors_mean(kind, molecules):
    rng = np.random.default_rng(0)
    context = (
        rng.normal(size=len(OWNERS)) if kind == "number" else rng.integers(2, size=len(OWNERS))
    )
    mean, slope = rng.choice([-1, 1], (2, DONORS))
    logs = 0.6 * mean[OWNERS] + (0.5 + 0.2 * slope[OWNERS]) * context - 0.1 * context**2
    found = responses(kind, expression(logs, rng, molecules), context)
    gene, donor = np.nonzero(np.isfinite(found["mean"]))
    values, noise = found["mean"][gene, donor], found["mean_noise"][gene, donor]
    terms = np.column_stack([np.ones(DONORS), mean, slope])[donor] / noise[:, None] ** 0.5
    effects, (squares,), *_ = np.linalg.lstsq(terms, values / noise**0.5)
    errors = np.diag(np.linalg.inv(terms.T @ terms)) ** 0.5
    scale = np.average(found["mean_slope"][gene, donor], weights=1 / noise)
    assert abs(effects[1]) < 3 * errors[1]
    assert effects[2] / scale == pytest.approx(0.2, rel=0.1)
    assert squares / len(values) == pytest.approx(1, abs=0.15)


def test_the_shared_curve_is_the_poisson_fit_with_a_rate_for_each_unit():
    rng = np.random.default_rng(1)
    axis = Axis.of(rng.normal(size=5000), 1)
    # Units lie at different places, where the curve and their rates are hard to tell apart.
    sizes = 20 * np.exp(-((axis.values - np.linspace(-2, 2, 6)[:, None]) ** 2))
    counts = rng.poisson(sizes * rng.lognormal(1, 1, (6, 1)) * np.exp(np.sin(2 * axis.values)))

    def loss(heights):
        means = sizes * np.exp(axis.curves @ heights)
        return -(counts * np.log(means / means.sum(axis=1, keepdims=True))).sum()

    expected = axis.curves @ optimize.minimize(loss, np.zeros(axis.curves.shape[1])).x
    (curve,) = shared_curves(sizes[None], counts.sum(1)[None], counts.sum(0)[None], axis.curves)
    assert np.ptp(np.log(curve) - expected) < 0.05
