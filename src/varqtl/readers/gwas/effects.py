"""A study's effects and standard errors, once its columns have been checked against each other."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from varqtl.arrays import BoolArray, FloatArray
from varqtl.errors import InputError
from varqtl.readers.gwas.names import Columns
from varqtl.wording import counted

_LN_10, _Z_95 = np.log(10), 1.959964
# Genomic control and other tests than Wald's stay within this of the typical z.
_MOST_MISFIT = 0.25
_FEWEST_ROWS = 5
_ABOVE_ANY = 1000.0
# A smaller p-value may be a floor. These digits begin the floors that programs write.
_FLOORS_BEGIN, _FLOOR_DIGITS = np.log(1e-15), (1, 2, 2.2, 2.22, 2.23, 2.225, 4.9, 4.94, 4.941, 5)


@dataclass
class Effects:
    """`z` is known for more rows than `beta` and `se`. Beyond a floor of p it is very large."""

    beta: FloatArray
    se: FloatArray
    z: FloatArray
    contradicted: BoolArray
    are_ratios: bool
    notes: list[str] = field(default_factory=list)


def read_effects(
    rows: pd.DataFrame, frequencies: FloatArray, sizes: FloatArray, columns: Columns, source: str
) -> Effects:
    """Take each row's effect and error from the best columns that it has filled."""
    with np.errstate(all="ignore"):
        return _Checker(rows, columns, source).effects(frequencies, sizes)


class _Checker:
    def __init__(self, rows: pd.DataFrame, columns: Columns, source: str) -> None:
        self.rows, self.columns, self.source, self.notes = rows, columns, source, list[str]()
        self.ln_p = self._ln_p()
        self.by_p = -special.ndtri_exp(self.ln_p - np.log(2))

    def get(self, name: str) -> FloatArray:
        return self.rows[name].to_numpy() if name in self.rows else np.full(len(self.rows), np.nan)

    def _ln_p(self) -> FloatArray:
        p, ln_p = self.get("p"), self.get("ln_p")
        if (p < 0).sum() > (p > 0).sum():
            ln_p = p
            self.notes.append(f"{self.columns['p']} is read as the natural logarithm of p.")
        elif (p > 1.5).any() and (p > 1).sum() > 0.02 * np.isfinite(p).sum():
            ln_p = -p * _LN_10
            self.notes.append(f"{self.columns['p']} is read as −log10 p.")
        logs = -np.abs(self.get("log_p")) * _LN_10
        return np.minimum(np.where(np.isnan(logs), ln_p, logs), 0)

    def misfit(self, z: FloatArray) -> float:
        """Return how far |z| typically is from what p says; NaN if too few rows tell."""
        telling = np.isfinite(z) & (self.by_p > 0.5) & (self.ln_p > self.ln_p_least)
        gaps = np.abs(np.abs(z[telling]) / self.by_p[telling] - 1)
        return float(np.median(gaps)) if len(gaps) >= _FEWEST_ROWS else np.nan

    @property
    def ln_p_least(self) -> float:
        return float(self.ln_p[np.isfinite(self.ln_p)].min(initial=0))

    def effects(self, frequencies: FloatArray, sizes: FloatArray) -> Effects:
        beta, on_ratios = self._beta()
        se, z, lower, upper = (self.get(name) for name in ("se", "z", "lower", "upper"))
        beta = z * se if np.isnan(beta).all() else beta
        se = self._checked_se(beta, np.where(se > 0, se, np.nan), on_ratios)
        floored = self._floored(beta)
        by_p = np.where(floored, np.nan, self.by_p)
        gap = np.abs(beta / se) - by_p
        # The smallest p-value may be a floor, even if only one row has it.
        gap = np.where(self.ln_p == self.ln_p_least, np.minimum(gap, 0), gap)
        contradicted = np.abs(gap) > np.maximum(3, by_p / 2)
        se = self._unrounded(beta, se, by_p)
        if self.misfit(z) > _MOST_MISFIT:
            if np.isnan(beta).all():
                self._refuse(f"{self.columns['z']} does not fit its p-values")
            z = np.full(len(z), np.nan)  # SAIGE's Tstat is a score, not a z.
        width = np.where(on_ratios & (lower > 0), np.log(upper / lower), upper - lower)
        for other in (beta / by_p, beta / z, width / (2 * _Z_95)):
            se = np.where(se > 0, se, np.where(np.isfinite(other), np.abs(other), np.nan))
        # A standard error is in proportion to 1 / √(2 f (1 − f) n).
        unit = 1 / np.sqrt(2 * frequencies * (1 - frequencies))
        if np.isnan(beta).all() and np.isfinite(z).any():
            se = unit / np.sqrt(sizes)
            beta = z * se
            self.notes.append("Effects come from z and the sample size, in SDs of the trait.")
        elif (lacking := floored & ~(se > 0)).any():
            own = np.where(np.isnan(self.get("frequency")), np.nan, unit)
            own /= np.sqrt(np.where(sizes > 0, sizes, 1))
            ratios = (se / own)[(se / own > 0) & (by_p > 2)]
            se = np.where(lacking, own * (np.median(ratios) if len(ratios) else np.nan), se)
            self.notes.append(
                f"The p-value is a floor in {counted(lacking.sum(), 'row')} with no standard error"
                + (
                    ", which is then taken from the allele frequency."
                    if (se[lacking] > 0).any()
                    else ". Their signals cannot be placed."
                )
            )
        z = np.where(se > 0, beta / se, np.where(floored, _ABOVE_ANY, z))
        z = np.where(contradicted, np.minimum(np.abs(z), by_p), z)
        return Effects(beta, se, z, contradicted, bool(on_ratios.any()), self.notes)

    def _beta(self) -> tuple[FloatArray, BoolArray]:
        """Return the effects, and which of them the file gives as ratios, under any name."""
        beta, ratio = self.get("beta"), self.get("ratio")
        if (ratio < 0).sum() > 0.05 * np.isfinite(ratio).sum():
            self.notes.append(f"{self.columns['ratio']} has negative values, and is read as ln OR.")
            return np.where(np.isnan(beta), ratio, beta), np.isfinite(ratio)
        if self._are_ratios(beta):
            self.notes.append(f"{self.columns['beta']} holds odds ratios, and is read so.")
            beta, ratio = np.full(len(beta), np.nan), np.where(np.isnan(beta), ratio, beta)
        return np.where(np.isnan(beta), np.log(ratio), beta), np.isfinite(ratio)

    def _are_ratios(self, values: FloatArray) -> bool:
        known = values[np.isfinite(values)]
        if len(known) < _FEWEST_ROWS or known.min() < 0:
            return False
        se, lower, upper = (self.get(name) for name in ("se", "lower", "upper"))
        plain = np.where(se > 0, se, (upper - lower) / (2 * _Z_95))
        logged = np.where(se > 0, se, np.log(upper / lower) / (2 * _Z_95))
        as_given, as_ratios = self.misfit(values / plain), self.misfit(np.log(values) / logged)
        if np.isfinite(as_given):
            return as_ratios < as_given or (np.isnan(as_ratios) and as_given > _MOST_MISFIT)
        # Some studies give every effect for the allele that raises the trait, but those are near 0.
        low, high = np.quantile(known, [0.25, 0.75])
        return bool(low > 0.5 and high < 2)

    def _checked_se(self, beta: FloatArray, se: FloatArray, on_ratios: BoolArray) -> FloatArray:
        misfit, of_ratios = self.misfit(beta / se), np.where(on_ratios, se / np.exp(beta), se)
        if misfit > 0.01 and self.misfit(beta / of_ratios) < misfit / 3:
            self.notes.append(f"{self.columns['se']} is that of the ratio, not of its logarithm.")
            se, misfit = of_ratios, self.misfit(beta / of_ratios)
        if misfit > _MOST_MISFIT:
            effect = self.columns.get("beta") or self.columns.get("ratio", "z")
            self._refuse(f"{effect} over {self.columns['se']} does not give its p-values")
        return se

    def _refuse(self, cause: str) -> None:
        raise InputError(
            f"{self.source}: {cause} ({self.columns.get('log_p') or self.columns['p']}), so one of "
            "these columns is not what its name says. Check the study's description, and remove "
            "or rename that column."
        )

    def _floored(self, beta: FloatArray) -> BoolArray:
        """Tell which p-values only say that p is at most so much."""
        least = self.ln_p_least
        tied = self.ln_p == least
        if least < _FLOORS_BEGIN and tied.sum() > 1 and not np.isneginf(self.ln_p).any():
            digits = 10 ** (np.round(least / _LN_10, 6) % 1)
            sizes = np.abs(beta[tied])
            if np.isclose(digits, _FLOOR_DIGITS, 1e-3).any() and np.ptp(sizes) > 0.01 * sizes.max():
                return tied
        return np.isneginf(self.ln_p)

    def _unrounded(self, beta: FloatArray, se: FloatArray, by_p: FloatArray) -> FloatArray:
        """Take z from p, where the error has too few digits and p agrees as far as they go."""
        known = se[se > 0]
        steps = 10.0 ** -np.arange(2, 6)
        step = next(
            (s for s in steps if np.abs(known / s - np.rint(known / s)).max(initial=0) < 1e-6), 0
        )
        slack = step / 2 * (1 + 1 / by_p)
        better = (by_p > 3) & (step > se / 200) & (np.abs(np.abs(beta) / by_p - se) <= slack)
        return np.where(better, np.abs(beta) / by_p, se)
