import numpy as np
import pytest

from varqtl.stats.kinship.swaps import Evidence, other_sex, sex_from_heterozygosity


def verdicts(rng, truth, effect=0.6, n_eqtls=200, n_samples=160, noisy=()):
    """Donor i is labelled as sample i, and has the cells of sample truth[i]."""
    samples = rng.binomial(2, 0.3, (n_eqtls, 200)).astype(float)
    noise = np.broadcast_to(rng.uniform(0.1, 1, len(truth)), (n_eqtls, len(truth)))
    errors = rng.standard_t(4, noise.shape) * np.sqrt((noise + 0.4) / 2)
    errors[:, list(noisy)] *= 4
    values = effect * samples[:, truth] + errors
    values[rng.random(values.shape) < 0.05] = np.nan
    evidence = Evidence.of(values, noise, samples[:, : len(truth)], np.ones(n_eqtls))
    better, unknown = evidence.verdicts(samples[:, :n_samples], np.arange(len(truth)))
    return {int(d): int(better[d]) for d in np.flatnonzero(better >= 0)}, np.flatnonzero(unknown)


def test_a_pair_a_cycle_and_a_spare_sample_are_named_and_a_stranger_gets_no_match():
    truth = np.arange(150)
    truth[[3, 90, 10, 11, 12, 40, 70]] = [90, 3, 11, 12, 10, 155, 199]
    named, unknown = verdicts(np.random.default_rng(0), truth, effect=1.0)
    assert named == {3: 90, 90: 3, 10: 11, 11: 12, 12: 10, 40: 155}
    assert list(unknown) == [70]


@pytest.mark.parametrize(("effect", "n_eqtls"), [(0.3, 200), (0.6, 30), (2, 15), (1, 200)])
def test_a_sound_cohort_names_nobody_even_with_noisy_donors(effect, n_eqtls):
    rng = np.random.default_rng(n_eqtls)
    runs = [verdicts(rng, np.arange(150), effect, n_eqtls, noisy=range(5)) for _ in range(20)]
    assert sum(bool(named) or bool(len(unknown)) for named, unknown in runs) <= 1


def test_sex_follows_heterozygosity_on_x_if_there_are_enough_variants():
    rng = np.random.default_rng(1)
    female = np.arange(40) % 2
    calls = np.where(female, rng.binomial(2, 0.3, (200, 40)), 2 * rng.binomial(1, 0.3, (200, 40)))
    assert list(sex_from_heterozygosity(calls)) == list(female)
    assert np.isnan(sex_from_heterozygosity(calls[:10])).all()


def test_the_other_sex_needs_most_of_the_genes_that_show_sex_and_enough_molecules():
    rng = np.random.default_rng(2)
    sex = np.arange(40) % 2.0
    values = np.array([3 * sex, -2 * sex, -3 * sex, 0 * sex]) + rng.normal(0, 0.2, (4, 40))
    noise = np.full(values.shape, 0.01)
    values[:, 5], values[:, 7], noise[:, 7] = values[:, 0], values[:, 0], 1
    values[0, 9] = 0  # XIST erodes in many stem cell lines.
    for coding in (sex, 1 - sex):
        assert list(np.flatnonzero(other_sex(values, noise, coding))) == [5]
    assert other_sex(values[3:], noise[3:], sex) is None
