import itertools

import numpy as np
import pytest

from varqtl.simulation.linkage import linked_dosages
from varqtl.stats.susie import credible_sets, fit_single_effects
from verification.peers import RSCRIPT, susie_in_r

N = 300


def window(seed, effects, n_variants=60):
    """Return unit regressors, residuals and the causal rows."""
    rng = np.random.default_rng(seed)
    calls = linked_dosages(rng.uniform(0.1, 0.5, n_variants), N, rng).astype(float)
    calls -= calls.mean(axis=1, keepdims=True)
    units = calls / np.linalg.norm(calls, axis=1, keepdims=True)
    causal = rng.choice(n_variants, len(effects), replace=False)
    values = np.array(effects, float) @ units[causal] + rng.standard_normal(N)
    return units, values - values.mean(), causal


def fitted(units, residuals, patterns=None):
    patterns = np.arange(len(units)) if patterns is None else patterns
    fit = fit_single_effects(units, patterns, residuals, N)
    return fit, credible_sets(fit, units, patterns)


def test_sets_hold_the_causal_variants():
    held = []
    for seed, effects in itertools.product(range(40), ([7], [8, -6], [6, 7, 8])):
        units, residuals, causal = window(seed, effects)
        fit, sets = fitted(units, residuals)
        assert fit.converged
        held += [np.isin(causal, found.members).any() for found in sets]
        assert all(fit.probabilities[s.effect, s.members].sum() >= 0.95 for s in sets)
    assert len(held) > 200
    assert np.mean(held) >= 0.92


def test_noise_seldom_gets_a_set():
    assert sum(len(fitted(*window(seed, [])[:2])[1]) for seed in range(100)) <= 5


def test_identical_variants_share_their_probability_and_their_set():
    units, residuals, (causal,) = window(1, [12])
    patterns = np.append(np.arange(len(units)), [causal] * 29)
    fit, (found,) = fitted(units, residuals, patterns)
    assert set(found.members) == set(np.flatnonzero(patterns == causal))
    assert fit.pips() == pytest.approx(fitted(units[patterns], residuals)[0].pips(), abs=1e-4)


@pytest.mark.parametrize("scale", [1e-9, -1, 1e9])
def test_the_unit_of_the_trait_changes_nothing(scale):
    units, residuals, _ = window(2, [7, 5])
    expected = fitted(units, residuals)[0].pips()
    assert fitted(units, scale * residuals)[0].pips() == pytest.approx(expected, abs=1e-5)


def test_a_lone_variant_and_a_perfect_fit_are_certain():
    units, residuals, _ = window(3, [9], n_variants=1)
    assert fitted(units, residuals)[0].pips() == pytest.approx([1])
    units, *_ = window(3, [])
    assert [list(found.members) for found in fitted(units, units[7])[1]] == [[7]]


@pytest.mark.skipif(not RSCRIPT, reason="set VARQTL_RSCRIPT to an Rscript with susieR")
def test_pips_agree_with_susier():
    windows = [window(seed, [6, 4, 5][: seed % 4])[:2] for seed in range(8)]
    theirs, _ = susie_in_r([(units, residuals, N) for units, residuals in windows])
    for (units, residuals), pips in zip(windows, theirs, strict=True):
        assert fitted(units, residuals)[0].pips() == pytest.approx(pips, abs=0.01)
