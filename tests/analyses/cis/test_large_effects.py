import dataclasses

import numpy as np
import pytest
import scipy.sparse

from verification.cohorts import PLAIN, cohorts, fitted
from verification.findings import Settings
from verification.large_effects import accuracy, compared_effects, scanned_effects

SETTINGS = Settings(tiny=True, threads=1, data=None, figures=None)


def test_map_gives_effects_of_two_and_a_half_their_size_in_either_direction():
    found = scanned_effects(2.5, SETTINGS, 120, donors=60, cells=(20, 60), molecules=(0.1, 0.1))
    for _, own in found.groupby("effect"):
        assert accuracy(own)[0] == pytest.approx(1, abs=0.05)
    assert accuracy(found)[1] >= 0.9


def test_compare_gives_an_interferon_response_its_size():
    ratio, covered = accuracy(compared_effects(6, SETTINGS, 100, molecules=0.1))
    assert ratio == pytest.approx(1, abs=0.015)
    assert covered >= 0.9


def test_a_gene_that_genotypes_lack_is_a_hit_with_the_right_sign():
    silent, signs = [[0], [2], [0, 1], [1, 2]] * 2, [1, -1, 1, -1] * 2
    design = {"donors": 80, "mean_effect": 0, "planted_maf": 0.5, "molecules": (0.1, 5)}
    cohort = next(cohorts(PLAIN, "mean_qtls", len(silent), variants=1, **design))
    dosages = cohort.dosages[:, cohort.cells["donor"].cat.codes]
    kept = np.array([~np.isin(*each) for each in zip(dosages, silent, strict=True)])
    counts = scipy.sparse.csr_array(cohort.counts.toarray() * kept.T)
    with fitted(dataclasses.replace(cohort, counts=counts), SETTINGS, model="nb") as study:
        qtls = study.scan(traits="mean").qtls
    assert (qtls["qvalue"] < 0.01).all()
    assert list(np.sign(qtls["beta"])) == signs
    assert qtls["se"].between(0.01, qtls["beta"].abs() / 2).all()
