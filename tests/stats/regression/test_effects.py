import numpy as np
import pytest
from scipy import stats

from tests.stats.regression.nulls import fit_null
from varqtl.stats.regression.null_model import estimate_effects


@pytest.mark.parametrize("bound", [0.2, -0.2, 5])
def test_foreign_rna_widens_the_interval_and_the_error_but_leaves_the_estimate(bound):
    rng = np.random.default_rng(0)
    x = rng.binomial(2, 0.3, 200).astype(float)
    values = 0.5 * x + rng.normal(size=200)
    null = fit_null(values, np.ones((200, 1)), foreign=np.array([x, bound * x]))
    found = estimate_effects(null, null.regressors(x[None] - x.mean())).row(0)
    fit = stats.linregress(x, values)
    low, high = stats.t.interval(0.95, 198, fit.slope, fit.stderr)
    assert found["beta"] == pytest.approx(fit.slope)
    assert found["beta_low"] == pytest.approx(low - max(bound, 0))
    assert found["beta_high"] == pytest.approx(high - min(bound, 0))
    assert np.isfinite(found["se"])
    claimed = 2 * stats.t.sf(found["beta"] / found["se"], 198)
    assert claimed == pytest.approx(found["pvalue"], rel=1e-5)
    assert (found["pvalue"] == pytest.approx(fit.pvalue)) == (bound < 0)
    assert (found["pvalue"] == 1) == (bound == 5)
