"""One variant's effect, for a variant or a set of donors that no scan has tested."""

from typing import NamedTuple

import numpy as np

from varqtl.arrays import FloatArray
from varqtl.stats.regression.null_model import estimate_effects
from varqtl.stats.regression.prepared import PreparedTrait


class Effect(NamedTuple):
    beta: float
    se: float
    beta_low: float
    beta_high: float
    pvalue: float
    neg_log_pvalue: float
    unexplained: float  # the part of `beta` that RNA of other cells cannot explain


def filled(dosage: FloatArray) -> FloatArray:
    """Give missing calls the variant's mean."""
    called = ~np.isnan(dosage)
    return np.where(called, dosage, dosage[called].sum() / max(called.sum(), 1))


def effect_of(trait: PreparedTrait | str, dosage: FloatArray) -> Effect | None:
    """Test a variant as a scan would, or return None if it cannot be tested."""
    if isinstance(trait, str):
        return None
    dosage = filled(dosage)
    own = dosage[trait.used] - dosage[trait.used][0]  # A constant is then exactly 0.
    regressors = trait.null.regressors((own - own.mean())[None])
    if not regressors.testable[0]:
        return None
    effects = estimate_effects(trait.null, regressors)
    effects = effects.resized(*trait.factors(dosage, effects.beta[0], effects.plain_se[0]))
    return Effect(**effects.row(0), unexplained=float(effects.unexplained[0]))
