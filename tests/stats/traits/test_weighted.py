import numpy as np
import pytest

from varqtl.sparse import GeneCounts
from varqtl.stats.traits.weighted import weighted_traits


def traits_of(counts, sizes, n_cells, usable=None):
    offsets = np.append(0, np.cumsum(n_cells))
    usable = np.ones(len(n_cells), bool) if usable is None else usable
    return weighted_traits(GeneCounts.from_matrix(counts[:, None]), offsets, usable, [sizes])[0]


def plain_traits(counts, sizes, n_cells, p):
    """The equations as they are written, one donor at a time."""
    average, rows = counts.sum() / sizes.sum(), []
    cuts = np.cumsum(n_cells)[:-1]
    for y, s in zip(np.split(counts, cuts), np.split(sizes, cuts), strict=True):
        v = 1 / (1 + p * average * s)
        a1, a2, a3 = (np.sum((s * v) ** k) for k in (1, 2, 3))
        mu = v @ y / a1
        q = ((v @ y) ** 2 - v**2 @ y) / a1**2
        w = np.sum(v**2 * y * (y - 1)) - 2 * np.sum(v**2 * s * y * (mu - v / a1)) + a2 * q
        variance, m = w / (a2 - 2 * a3 / a1 + a2**2 / a1**2), mu * s
        z_noise = (
            2 * np.sum((v**2 * m * (1 + p * m)) ** 2) / ((1 - 1 / y.sum()) * (mu**2 * a2) ** 2)
        )
        v_noise = 2 / (average**2 * a2) + 4 * p**2 / (average * a1)
        rows.append(
            (
                mu / average,
                1 / (average * a1),
                variance / average**2,
                v_noise,
                variance / q,
                z_noise,
            )
        )
    names = ["mean", "mean_noise", "variance", "variance_noise", "dispersion", "dispersion_noise"]
    plain = dict(zip(names, np.array(rows).T, strict=True))
    return plain | {"mean": np.log(plain["mean"] + 2 * np.median(plain["mean_noise"]))}


@pytest.mark.parametrize("seed", range(5))
def test_the_kernel_follows_the_equations(seed):
    rng = np.random.default_rng(seed)
    n_cells = rng.integers(20, 200, 30)
    sizes = rng.lognormal(8, 0.5, n_cells.sum())
    counts = rng.poisson(sizes * rng.gamma(1.5, 3e-4, len(sizes)))
    p = 0
    for _ in range(30):
        plain = plain_traits(counts, sizes, n_cells, p)
        p = np.average(plain["dispersion"], weights=1 / plain["dispersion_noise"])
    ours = traits_of(counts, sizes, n_cells)
    for name, expected in plain.items():
        # The kernel stops iterating once p is within 1%.
        np.testing.assert_allclose(ours[name], expected, rtol=0.025, atol=0.003, err_msg=name)


@pytest.mark.parametrize("molecules", [0.3, 3])
def test_variance_and_dispersion_are_nearly_unbiased(molecules):
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(0, 0.4, 20_000 * 60)
    counts = rng.poisson(sizes * rng.gamma(2, molecules / 2, len(sizes)))
    traits = traits_of(counts, sizes, np.full(20_000, 60))
    assert traits["variance"].mean() == pytest.approx(0.5, abs=0.02)
    assert np.nanmean(traits["dispersion"]) == pytest.approx(0.5, abs=0.03)


def test_what_cannot_be_estimated_is_missing():
    counts = np.array([0, 0, 0, 0, 1, 0, 2, 0, 3, 5, 9, 9])
    usable = np.array([True, True, True, True, False])
    traits = traits_of(counts, np.ones(12), [3, 3, 3, 1, 2], usable)
    assert traits["molecules"].tolist() == [0, 1, 5, 5, 18]
    assert np.isnan(traits["mean"]).tolist() == [False, False, False, False, True]
    assert np.isnan(traits["variance"]).tolist() == [False, False, False, True, True]
    assert np.isnan(traits["dispersion"]).tolist() == [True, True, False, True, True]
    assert traits["mean_slope"][0] == 0
    assert np.isnan(traits_of(counts * 0, np.ones(12), [6, 6])["mean"]).all()
