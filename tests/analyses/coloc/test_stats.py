"""Verdicts on arrays, with a GWAS whose people are other than the cohort's."""

import numpy as np
import pytest

from varqtl.analyses.coloc.imputation import complete
from varqtl.analyses.coloc.stats import (
    Associations,
    Lacking,
    Locus,
    divergence,
    divergence_by_errors,
    standardised,
)
from varqtl.simulation.gwas import draw_scores
from varqtl.stats.colocalisation import PRIOR_BOTH, approximate_log_bfs, hypotheses

P, SEEDS = 80, range(5)
NONE = Lacking(np.empty(0), np.empty(0), np.zeros(P))


def people(n, rng, change=0.02):
    """Return dosages (variants, people), in which r falls by 4% from one variant to the next."""
    changes = rng.random((P, 2, n)) < np.r_[0.5, np.full(P - 1, change)][:, None, None]
    return (changes.cumsum(axis=0) % 2).sum(axis=1).astype(np.float32)


def study(seed, effects, change=0.02):
    rng = np.random.default_rng(seed)
    cohort, large = people(400, rng), people(4000, rng, change)
    z = draw_scores(large, None, 0, rng) + np.corrcoef(large)[:, list(effects)] @ [
        *effects.values()
    ]
    return cohort, z


def locus(cohort, z, sizes=1.0, lacking=NONE, fst=None):
    se = 0.01 / np.sqrt(sizes * np.ones(P))
    gwas = Associations(z * se, se, sizes * np.ones(P), np.full(P, np.nan))
    return Locus.of(standardised(cohort), gwas, lacking, 0.2, fst)


def qtl(cohort, causal):
    return (10 * np.corrcoef(cohort)[causal]) ** 2 / 2


@pytest.mark.parametrize("seed", SEEDS)
def test_one_signal_gives_colocs_own_answer(seed):
    cohort, z = study(seed, {20: 10})
    for causal in (20, 24, 60):
        found = locus(cohort, z).judge(ours := qtl(cohort, causal), PRIOR_BOTH)
        plain = hypotheses(ours, approximate_log_bfs(z * 0.01, np.full(P, 0.01), 0.2))
        # Far from the GWAS's signal, chance may hint at a second one.
        assert found.hypotheses == pytest.approx(plain, abs=0.02 if causal < 60 else 0.3)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_weaker_signal_is_found_with_its_own_sign(seed):
    cohort, z = study(seed, {20: 22, 45: -9})
    both = locus(cohort, z)
    weaker, other = (both.judge(qtl(cohort, causal), PRIOR_BOTH) for causal in (45, 70))
    assert (both.n_signals, weaker.rank, abs(z[45]) < 4) == (2, 2, True)
    assert min(weaker.hypotheses[4], other.hypotheses[3]) > 0.9
    assert weaker.signal.beta[45] == pytest.approx(-0.09, abs=0.035)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_very_strong_signal_leaves_no_others_behind(seed):
    assert locus(*study(seed, {40: 80})).n_signals == 1


def test_a_variant_that_tags_two_signals_hides_neither():
    found = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        cohort, large = people(400, rng), people(4000, rng)
        for own in (cohort, large):
            own[40] = (own[10] + own[70] + rng.normal(0, 0.45, own.shape[1])) / 2
        z = draw_scores(large, None, 0, rng) + np.corrcoef(large)[:, [10, 70]] @ [12, 11]
        assert z.argmax() == 40
        found.append(locus(cohort, z).judge(qtl(cohort, 70), PRIOR_BOTH).hypotheses[4])
    assert min(found) > 0.8


def test_standard_errors_show_another_ancestry():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.05, 0.95, 2000)
    ours, quality = rng.binomial(400, truth).clip(5, 395) / 400, rng.uniform(0.6, 1, 2000)
    for fst in (0.001, 0.04):
        theirs = rng.beta(*np.array([truth, 1 - truth]) * (1 / (2 * fst) - 1)).clip(0.001, 0.999)
        assert divergence(ours, theirs, 200) == pytest.approx(fst, rel=0.2, abs=0.001)
        by_errors = divergence_by_errors(ours, quality * theirs * (1 - theirs), 200)
        assert by_errors == pytest.approx(fst, rel=0.5, abs=0.003)
    assert divergence_by_errors(ours, quality, 200) is None


def test_a_huge_effect_is_not_taken_for_a_small_sample():
    se = np.array([0.2, 0.2, 0.15, 0.15, 0.15, 0.15])
    gwas = Associations(np.array([1.7, 0.1, 0, 0, 0, 0]), se, np.full(6, 358), np.full(6, 0.5))
    assert gwas.samples() == pytest.approx([1, 0.5625, 1, 1, 1, 1], abs=0.02)


def test_imputed_scores_are_those_of_a_regression_on_the_tags():
    cohort, z = study(0, {20: 30})
    units = standardised(cohort).units
    beta = np.where((np.arange(P) == 20) | (np.arange(P) > 50), np.nan, z)
    scores = complete(units, np.full(P, 0.5), beta, np.ones(P), np.ones(P))
    r, tags = np.corrcoef(cohort), [19, 21]
    weights = np.linalg.solve(r[np.ix_(tags, tags)], r[tags, 20])
    assert scores.z[20] == pytest.approx(weights @ z[tags] / np.sqrt(weights @ r[tags, 20]), 1e-3)
    assert np.isnan(scores.z[56:]).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_tags_stand_in_for_a_missing_variant(seed):
    cohort, z = study(seed, {20: 12})
    sparse = locus(cohort, np.where((np.arange(P) % 4 == 2) & (np.arange(P) < 60), z, np.nan))
    same, other, far = (sparse.judge(qtl(cohort, causal), PRIOR_BOTH) for causal in (20, 40, 75))
    assert (same.overlap < 0.1, same.tagged > 0.9, far.status) == (True, True, "low_overlap")
    assert min(same.hypotheses[4], other.hypotheses[3]) > 0.9


@pytest.mark.parametrize("seed", SEEDS)
def test_a_variant_in_part_of_the_sample_can_still_be_the_cause(seed):
    cohort, z = study(seed, {20: 15})
    sizes = np.where(np.arange(P) == 20, 0.4, 1)
    ours = np.where(np.arange(P) == 20, 50.0, 0)
    assert locus(cohort, z * np.sqrt(sizes), sizes).judge(ours, PRIOR_BOTH).hypotheses[4] > 0.8


def test_one_flipped_allele_is_no_signal():
    cohort, z = study(0, {20: 15})
    z[28] *= -1
    found = locus(cohort, z)
    assert (found.n_signals, found.signals.agrees) == (1, True)
    assert found.judge(qtl(cohort, 20), PRIOR_BOTH).hypotheses[4] > 0.9


@pytest.mark.parametrize("seed", SEEDS)
def test_other_linkage_leaves_only_the_verdicts_that_need_none(seed):
    cohort, z = study(seed, {20: 25, 26: 9}, change=0.3)
    for found in (locus(cohort, z), locus(cohort, z, fst=0.1)):
        assert found.judge(qtl(cohort, 20), PRIOR_BOTH).hypotheses[4] > 0.9
        assert found.judge(qtl(cohort, 26), PRIOR_BOTH).status == "ld_mismatch"


def test_a_signal_that_the_scan_did_not_test_gives_no_verdict():
    cohort, z = study(0, {20: 12})
    ours = qtl(cohort, 20)

    def status(lacking, log_bfs=ours):
        return locus(cohort, z, lacking=lacking).judge(log_bfs, PRIOR_BOTH).status

    assert status(Lacking(np.array([z.max() + 0.2]), np.array([0.5]), NONE.beyond)) == "tested"
    untested = {
        status(Lacking(np.array([25.0]), np.array([0.02]), NONE.beyond)),
        status(NONE._replace(beyond=np.full(P, 25.0))),
        status(NONE, np.where(np.abs(np.arange(P) - 20) < 6, np.nan, ours)),
    }
    assert untested == {"gwas_signal_not_tested"}


def test_a_rare_variants_shadow_is_no_weaker_signal():
    cohort, z = study(0, {2: 32, 78: 6})
    for frequency, status in ((0.1, "gwas_signal_not_tested"), (0.5, "tested")):
        lacking = Lacking(np.array([31.0]), np.array([frequency]), NONE.beyond)
        assert locus(cohort, z, lacking=lacking).judge(qtl(cohort, 78), PRIOR_BOTH).status == status
