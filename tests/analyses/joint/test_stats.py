import dataclasses
import itertools

import numpy as np
import pytest
from scipy import stats

from varqtl.analyses.joint.stats import kernels
from varqtl.analyses.joint.stats.calls import calls, qvalues
from varqtl.analyses.joint.stats.noise import Noise, noise_correlation
from varqtl.analyses.joint.stats.patterns import CORRELATIONS, RATES, SIZES, Likelihood
from varqtl.analyses.joint.stats.posterior import interpret
from varqtl.analyses.joint.stats.prior import learn_prior, teaching_genes
from varqtl.analyses.joint.stats.sets import joint_sets
from varqtl.analyses.joint.stats.signals import find_signals, from_statistics
from verification.donor_values import window_of

GROUPS, DONORS, VARIANTS = 8, 150, 25
LINEAGE = np.arange(GROUPS) % 2 == 0
NOISE = np.linspace(0.05, 0.35, GROUPS)[:, None]
EVERY = np.ones(GROUPS, bool)


def gene(seed, effects=None, tested=EVERY, change=lambda values, dosages: None):
    """Return a window with linked variants, where `effects` maps some to their size by group."""
    rng = np.random.default_rng(seed)
    alleles = rng.random((VARIANTS, 2, DONORS)) < 0.3
    for variant in range(1, VARIANTS):
        np.copyto(alleles[variant], alleles[variant - 1], where=rng.random((2, DONORS)) < 0.8)
    dosages = alleles.sum(axis=1).astype(np.float32)
    values = 0.1 * rng.normal(size=DONORS) + 0.1 * rng.normal(size=(2, DONORS))[1 * LINEAGE]
    values += NOISE * rng.normal(size=(GROUPS, DONORS))
    for variant, sizes in (effects or {}).items():
        values += np.outer(sizes, dosages[variant])
    change(values, dosages)
    distances, branches = (
        1000 * np.arange(VARIANTS),
        np.vstack([np.eye(GROUPS) > 0, LINEAGE, ~LINEAGE]),
    )
    return window_of(values, np.ones_like(values), dosages, distances, tested, branches)


def prior_of(windows):
    return learn_prior([find_signals(each)[0] for each in windows], np.ones(len(windows)))


@pytest.fixture(scope="module")
def prior():
    masks = [EVERY, EVERY, EVERY, LINEAGE, ~LINEAGE, np.arange(GROUPS) == 0, 0 * EVERY, 0 * EVERY]
    return prior_of([gene(1000 + i, {5: 0.2 * masks[i % 8]}) for i in range(160)])


def by_definition(signal, prior, mask):
    """Return the Bayes factors (shapes, variants), and each shape's covariance of the effects."""
    patterns = prior.patterns
    noise, reach = signal.noise.toward(patterns.usual, patterns.n_genes), 1 / signal.errors
    shapes = [
        (size * patterns.unit) ** 2 * np.outer(mask, mask) * (tie + (1 - tie) * np.eye(GROUPS))
        for size, tie in zip(SIZES, CORRELATIONS, strict=True)
    ]
    logs = [
        stats.multivariate_normal(cov=noise + shape * np.outer(reach, reach)).logpdf(signal.z.T)
        for shape in shapes
    ]
    return logs - stats.multivariate_normal(cov=noise).logpdf(signal.z.T), shapes, noise


def test_bayes_factors_and_moments_are_those_of_the_normal_distributions(prior):
    (signal, *_) = find_signals(gene(1, {5: 0.08 * LINEAGE}))
    likelihood = Likelihood(signal, prior.patterns)
    for index in range(0, len(likelihood.masks), 9):
        mask = likelihood.masks[index]
        logs, shapes, noise = by_definition(signal, prior, mask)
        np.testing.assert_allclose(likelihood.log_bfs(mask[None])[0], logs, atol=1e-6)
        weights, shape = np.zeros((len(likelihood.masks), *logs.shape)), index % len(shapes)
        weights[index, shape, 2] = 1
        errors, effects = signal.errors, shapes[shape]
        gain = effects @ np.linalg.inv(effects + noise * np.outer(errors, errors))
        mean = (gain @ (signal.z[:, 2] * errors))[mask] / prior.patterns.unit
        sd = np.sqrt((effects - gain @ effects).diagonal()[mask]) / prior.patterns.unit
        expected = [mean, mean**2 + sd**2, stats.norm.cdf(mean / sd)]
        np.testing.assert_allclose(likelihood.moments(weights)[:, mask], expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(1, 5))
def test_the_sample_of_masks_gives_the_sum_over_all_of_them(prior, seed):
    effects = 0.06 * seed * (np.random.default_rng(seed).random(GROUPS) < 0.5)
    (signal, *_) = find_signals(gene(seed, {5: effects}))
    likelihood = Likelihood(signal, prior.patterns)
    masks = np.array(list(itertools.product([False, True], repeat=GROUPS)))[1:]
    factors = np.exp(likelihood.log_bfs(masks) + signal.log_weights).sum(axis=2) @ prior.shapes
    chances = np.where(masks, RATES[:, None, None], 1 - RATES[:, None, None]).prod(axis=2)
    table, top = likelihood.table()
    found = table[-len(RATES) :] @ prior.shapes * np.exp(top)
    assert found.sum() == pytest.approx((chances @ factors / chances.sum(axis=1)).sum(), rel=0.2)


def test_the_sample_of_masks_makes_no_evidence_out_of_nothing(prior):
    for seed in range(20):
        likelihood = Likelihood(find_signals(gene(seed))[0], prior.patterns)
        assert (likelihood.classes.sum(axis=1) <= 1 + 1e-9).all()


@pytest.mark.parametrize("k", [1, 3, 30, 80])
def test_drawn_masks_are_distinct_and_stand_for_the_whole_distribution(k):
    chances, masks, counts = np.linspace(0.02, 0.9, k), np.empty((96, k), bool), np.empty(96)
    n = kernels.draw_masks(chances, masks, counts)
    assert len(np.unique(masks[:n], axis=0)) == n >= min(2**k, 48)
    shares = counts[:n] * np.where(masks[:n], chances, 1 - chances).prod(axis=1)
    assert shares.sum() == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(shares @ masks[:n], chances, atol=0.17)


def test_the_prior_finds_the_lineages_and_their_weights(prior):
    weights = {tuple(b): w for b, w in zip(prior.patterns.branches, prior.classes, strict=False)}
    assert prior.learned
    assert prior.share == pytest.approx(0.72, abs=0.06)
    assert weights[tuple(EVERY)] == pytest.approx(0.5, abs=0.08)
    assert weights[tuple(LINEAGE)] == pytest.approx(1 / 6, abs=0.05)


def test_few_genes_keep_the_cautious_prior():
    prior = prior_of([gene(seed, {5: 0.3 * EVERY}) for seed in range(10)])
    assert not prior.learned
    assert prior.classes[prior.patterns.branches.all(axis=1).argmax()] == pytest.approx(0.15)


def test_a_bounded_sample_of_genes_stands_for_them_all():
    log_bfs = np.where(np.arange(40_000) % 100 == 0, 20.0, -1.0)
    chosen, counts = teaching_genes(np.random.default_rng(0).permutation(log_bfs))
    assert len(chosen) <= 2000
    assert counts.sum() == pytest.approx(40_000, rel=0.01)


@pytest.mark.parametrize(
    ("mask", "sharing"), [(EVERY, "all"), (LINEAGE, "some"), (np.arange(GROUPS) == 0, "one")]
)
def test_a_clear_effect_is_placed_and_sized(prior, mask, sharing):
    error, (found,) = interpret(find_signals(gene(2, {12: -0.3 * mask})), prior)
    assert error < 1e-6
    assert (found.sharing, found.signal.lead) == (sharing, 12)
    assert list(calls(found.lfsr, found.absence, 0.05)) == list(np.where(mask, "present", "absent"))
    assert (np.abs(found.beta + 0.3 * mask) <= 3.5 * found.sd + 1e-3).all()


def test_two_linked_variants_in_two_lineages_are_two_signals(prior):
    window = gene(3, {10: 0.3 * LINEAGE, 13: 0.3 * ~LINEAGE})
    found = interpret(find_signals(window), prior)[1]
    where = {each.signal.lead: list(each.lfsr < 0.05) for each in found}
    assert where == {10: list(LINEAGE), 13: list(~LINEAGE)}
    assert sorted(list(each.members) for each in joint_sets(window, [10, 13], prior)[1]) == [
        [10],
        [13],
    ]


def test_a_group_without_the_gene_is_no_evidence_against_sharing(prior):
    tested = np.arange(GROUPS) != 1
    (found,) = interpret(find_signals(gene(4, {5: 0.3 * EVERY}, tested)), prior)[1]
    assert (found.sharing, list(found.signal.tested)) == ("all", list(tested))


@pytest.mark.parametrize("mask", [EVERY, LINEAGE, 0 * EVERY])
def test_statistics_without_genotypes_give_the_same_verdict(prior, mask):
    window = gene(2, {12: 0.15 * mask}, np.arange(GROUPS) != 1)
    own = window.scores
    noise = noise_correlation(own.parts, own.z, window.dosages)
    rest = window.distances, noise, DONORS, window.faint
    signal = from_statistics(own.z, own.beta, own.se, own.se, *rest)
    pooled, whole = (interpret([each], prior)[1][0] for each in (signal, find_signals(window)[0]))
    assert (pooled.signal.lead, pooled.sharing) == (whole.signal.lead, whole.sharing)
    np.testing.assert_allclose(pooled.lfsr, whole.lfsr, atol=0.05)
    np.testing.assert_allclose(pooled.beta, whole.beta, atol=0.01)


def test_a_group_with_no_power_is_never_absent(prior):
    def drown(values, _):
        values[-1] += 30 * np.random.default_rng(0).normal(size=DONORS)

    window = gene(5, {5: 0.3 * (np.arange(GROUPS) < 3)}, change=drown)
    (found,) = interpret(find_signals(window), prior)[1]
    assert calls(found.lfsr, found.absence, 0.05)[-1] == "undecided"


def test_what_an_interval_null_removed_is_neither_present_nor_absent(prior):
    window = gene(6, {5: 0.3 * EVERY})
    window.scores.z[[0, -1]] = 0
    (found,) = interpret(find_signals(window)[:1], prior)[1]
    effects = calls(found.lfsr, found.absence, 0.05)
    assert list(effects) == ["undecided", *["present"] * (GROUPS - 2), "undecided"]
    assert found.sharing == "undecided"


def test_a_group_that_leaks_could_fill_is_called_only_on_its_own_evidence(prior):
    window = dataclasses.replace(gene(6, {5: 0.3 * EVERY}), faint=np.arange(GROUPS) >= 6)
    window.scores.z[-1] *= 2.5 / window.scores.z[-1, 5]
    (found,) = interpret(find_signals(window)[:1], prior)[1]
    assert list(calls(found.lfsr, found.absence, 0.05)) == [*["present"] * 7, "undecided"]
    assert found.sharing == "all"


def test_one_extreme_donor_with_a_rare_allele_makes_no_signal(prior):
    def spoil(values, dosages):
        dosages[0] = np.arange(DONORS) < 3
        values[:, 0] += 3

    window = gene(7, change=spoil)
    assert np.abs(window.scores.z).max() > 6
    assert interpret(find_signals(window), prior)[0] > 0.2


def test_swapping_the_alleles_changes_only_the_signs(prior):
    def swap(_, dosages):
        dosages[:] = 2 - dosages

    plain, swapped = (
        interpret(find_signals(gene(8, {5: 0.07 * LINEAGE}, **how)), prior)[1][0]
        for how in ({}, {"change": swap})
    )
    np.testing.assert_allclose(swapped.beta, -plain.beta, atol=2e-4)
    np.testing.assert_allclose(swapped.lfsr, plain.lfsr, atol=2e-3)


def test_a_wider_se_does_not_make_a_group_look_less_informative():
    window = gene(9, {5: 0.1 * EVERY})
    wide = dataclasses.replace(window.scores, se=1e6 * window.scores.se)
    signal = find_signals(dataclasses.replace(window, scores=wide))[0]
    np.testing.assert_allclose(signal.errors, window.scores.se[:, signal.lead], rtol=0.1)


def test_other_genes_sharpen_the_noise_of_few_donors():
    rng, truth = np.random.default_rng(0), 0.4 + 0.6 * np.eye(20)
    noise = Noise.of(np.linalg.cholesky(truth) @ rng.normal(size=(20, 40)))
    spans = [
        np.linalg.cond(np.linalg.solve(truth, each))
        for each in (noise.correlation, noise.toward(truth, 1000))
    ]
    assert spans[1] < spans[0] / 4


def test_qvalues_are_running_means_that_leave_out_tosses_of_a_coin():
    np.testing.assert_allclose(qvalues(np.array([0.2, 0, 0.1, 0.1])), [0.1, 0, 0.2 / 3, 0.2 / 3])
    assert qvalues(np.append(np.zeros(1000), 0.6))[-1] == 0.6
