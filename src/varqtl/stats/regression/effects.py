"""Variants' effects, and what the tables report of them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.regression.pvalues import neg_log_pvalues, nominal_pvalues

# Where a test has no evidence left, `se` is `beta` over this, as few tools can read an infinity.
_LEAST_T = 1e-6
# A plain estimate is worth a remark from this t, which is a p-value of about 0.001.
_NOTABLE_T = 3.3


def modest_se(beta: FloatArray, se: FloatArray, t: FloatArray) -> FloatArray:
    """Widen `se` until `beta` over it claims no more than the test's `t`."""
    return np.maximum(se, np.abs(beta) / np.maximum(np.abs(t), _LEAST_T))


@dataclass(frozen=True)
class Effects:
    """Per variant: the plain estimate, and the evidence that is left of it."""

    beta: FloatArray
    plain_se: FloatArray
    # The span of effects that foreign RNA and leakage could give. It includes 0.
    low: FloatArray
    high: FloatArray
    r2: FloatArray  # the squared correlation that is tested
    dof: IntArray | int

    @property
    def t(self) -> FloatArray:
        return np.copysign(np.sqrt(self.dof * self.r2 / (1 - self.r2)), self.beta)

    @property
    def se(self) -> FloatArray:
        return modest_se(self.beta, self.plain_se, self.t)

    @property
    def unexplained(self) -> FloatArray:
        """The part of `beta` that lies beyond the span."""
        return self.beta - np.clip(self.beta, self.low, self.high)

    @property
    def plain_t2(self) -> FloatArray:
        return (self.beta / np.where(self.plain_se > 0, self.plain_se, np.inf)) ** 2

    @property
    def doubted(self) -> BoolArray:
        """Where the plain estimate is notable, but half of it or more lies in the span."""
        return (self.plain_t2 >= _NOTABLE_T**2) & (2 * abs(self.unexplained) <= abs(self.beta))

    def resized(self, stretch: FloatArray | float, widening: FloatArray | float) -> "Effects":
        """Multiply the effects and their errors. The evidence stays."""
        beta, low, high = (each * stretch for each in (self.beta, self.low, self.high))
        return replace(self, beta=beta, plain_se=self.plain_se * widening, low=low, high=high)

    def columns(self) -> dict[str, FloatArray]:
        fewest, dof = np.min(self.dof), np.asarray(self.dof, float)
        quantiles = special.stdtrit(np.arange(fewest, np.max(self.dof) + 1), 0.975)
        reach, pvalues = quantiles[self.dof - fewest] * self.plain_se, nominal_pvalues(self.r2, dof)
        return {
            "beta": self.beta,
            "se": self.se,
            "beta_low": self.beta - self.high - reach,
            "beta_high": self.beta - self.low + reach,
            "pvalue": pvalues,
            "neg_log_pvalue": neg_log_pvalues(pvalues, self.r2, dof),
        }

    def row(self, index: int) -> dict[str, float]:
        return {name: float(values[index]) for name, values in self.columns().items()}
