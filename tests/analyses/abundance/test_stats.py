import numpy as np
import pytest

from varqtl.analyses.abundance.spec import CELLS
from varqtl.analyses.abundance.stats import abundances, changed_groups
from varqtl.stats.regression.prepared import Adjustment, regress_traits
from varqtl.stats.regression.single_variant import effect_of

SHARES = np.array([0.45, 0.2, 0.12, 0.1, 0.06, 0.04, 0.025, 0.004, 0.001])


def cohort(effects, n=3000, seed=0):
    rng = np.random.default_rng(seed)
    dosage = rng.binomial(2, 0.4, n).astype(float)
    logs = rng.normal(0, 0.3, (len(SHARES), n))
    for group, effect in effects.items():
        logs[group] += effect * (dosage - 0.8)
    weights = SHARES[:, None] * np.exp(logs)
    cells = rng.multinomial(rng.integers(30, 600, n), (weights / weights.sum(axis=0)).T).T
    adjustment = Adjustment(np.full((n, 1), n**-0.5))
    return lambda changed: regress_traits(abundances(cells, changed), CELLS, adjustment), dosage


@pytest.mark.parametrize(
    "effects", [{}, {0: 1.0}, {6: -0.5}, {0: 0.4, 1: -0.4}, {0: 0.3, 1: 0.3, 3: 0.3}], ids=str
)
def test_only_the_changed_groups_have_an_effect_even_among_the_rarest(effects):
    nulls, dosage = cohort(effects)
    changed = changed_groups(nulls, dosage)
    assert changed == tuple(effects)
    for group, null in enumerate(nulls(changed)):
        found, truth = effect_of(null, dosage), effects.get(group, 0)
        assert found.beta == pytest.approx(truth, abs=3.5 * found.se + 0.05 * abs(truth))
