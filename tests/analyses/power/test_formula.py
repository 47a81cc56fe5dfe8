import dataclasses

import numpy as np
import pytest
from scipy import optimize, stats

from varqtl.analyses.power.formula import formula_power, paper_power, paper_terms
from varqtl.analyses.power.study import Study, solve

STUDY = Study("mean", 300, 80, 0.6, 0.4, 0.1, 0.3, 0.15, 5e-6)


def power(study):
    return formula_power(study, np.array([study.molecules]), np.array([study.dispersion]))[0]


@pytest.mark.parametrize(("noise_ratio", "donors"), [(0, 4015), (2.99, 16_015)])
def test_the_sample_sizes_of_the_paper(noise_ratio, donors):
    found = optimize.brentq(lambda n: paper_power(0.0853, n, noise_ratio, 5e-6) - 0.8, 10, 1e6)
    assert found == pytest.approx(donors, rel=0.002)


def test_without_sampling_noise_a_mean_qtl_has_the_power_of_a_t_test():
    study = dataclasses.replace(STUDY, cells=100_000, donors=2000, effect=0.025)
    b, ratio = paper_terms(study)
    exact = stats.nct.sf(stats.t.isf(2.5e-6, 1998), 1998, b * np.sqrt(2000))
    assert ratio < 0.01
    assert power(study) == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("trait", ["mean", "dispersion"])
def test_no_effect_is_found_at_the_rate_alpha(trait):
    study = dataclasses.replace(STUDY, trait=trait, effect=0, alpha=0.05, donors=5000)
    assert power(study) == pytest.approx(0.05, abs=0.003)


@pytest.mark.parametrize("name", ["donors", "cells"])
def test_the_solution_is_the_least_that_reaches_the_power(name):
    found = solve(STUDY, name, 0.7, power)
    assert (
        power(dataclasses.replace(found, **{name: getattr(found, name) - 1})) < 0.7 <= power(found)
    )
