"""One verdict for a QTL's signal, from all that a GWAS shows in its window."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.stats import median_abs_deviation

from varqtl.analyses.coloc.imputation import complete
from varqtl.analyses.coloc.signals import LEAD_Z, Signal, Signals, find_signals
from varqtl.arrays import BoolArray, FloatArray
from varqtl.stats.colocalisation import (
    LIKELY,
    PRIOR_ONE,
    approximate_log_bfs,
    hypotheses,
    probabilities,
)

TESTED, LOW_OVERLAP, LD_MISMATCH = "tested", "low_overlap", "ld_mismatch"
UNTESTED = "gwas_signal_not_tested"
_LEAST_OVERLAP = 0.5
# Beyond this Fst, a GWAS is of another ancestry. Most of Europe lies within it.
MOST_DIVERGENCE, _FEWEST_FREQUENCIES = 0.015, 20
# The scan has a GWAS's signal if one of its variants reaches this share of that signal's z².
_TAGGED = 0.9
# Within this of its usual precision, a variant's error varies for other reasons than its sample.
_SHORT = 0.6
# A window only holds the flank of a signal whose z outside is so many times as high.
_FLANK = 1.25
# Where a GWAS has one signal, a variant is this much likelier than elsewhere to make another.
FURTHER = 4


class Cohort(NamedTuple):
    frequencies: FloatArray
    units: FloatArray  # (variants, donors), whose products are the variants' correlations


def standardised(dosages: FloatArray) -> Cohort:
    """Take dosages (variants, donors), with NaN for missing ones."""
    means = np.nanmean(dosages, axis=1, dtype=float)
    units = np.nan_to_num(dosages - means[:, None].astype(dosages.dtype), copy=False)
    units /= np.maximum(np.linalg.norm(units, axis=1, keepdims=True), 1e-9)
    return Cohort(means / 2, units)


class Associations(NamedTuple):
    """A GWAS at some variants, with NaN for what it lacks."""

    beta: FloatArray
    se: FloatArray
    sizes: FloatArray
    frequencies: FloatArray

    def samples(self) -> FloatArray:
        """Return the sample sizes. If the file gives one for all, errors show who falls short."""
        with np.errstate(all="ignore"):
            implied = 1 / (self.se**2 * self.frequencies * (1 - self.frequencies))
            # A huge odds ratio widens its own error.
            implied *= 1 + 4 * np.nan_to_num((self.beta / self.se) ** 2 / self.sizes)
        known = np.isfinite(implied)
        if len(np.unique(self.sizes[self.sizes > 0])) > 1 or not known.any():
            return self.sizes
        shares = implied / np.quantile(implied[known], 0.75)
        return np.where(shares < _SHORT, shares, 1.0)


class Lacking(NamedTuple):
    """What a GWAS shows in variants that a window does not have."""

    z: FloatArray  # of its strong ones within the window, without signs
    frequencies: FloatArray
    beyond: FloatArray  # for each of the window's variants, the highest z close by and outside


@dataclass(frozen=True)
class Verdict:
    status: str
    n_variants: int
    overlap: float
    tagged: float
    hypotheses: FloatArray | None = None
    best: int = -1  # of the variants that both have, the likeliest under H4
    signal: Signal | None = None  # the GWAS's signal that it is likeliest to share
    rank: int = 0  # of that signal, from 1


@dataclass(frozen=True)
class Locus:
    """A GWAS in one window."""

    plain: Signal  # as it stands, with no use of LD
    signals: Signals
    z: FloatArray
    frequencies: FloatArray
    lacking: Lacking

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        gwas: Associations,
        lacking: Lacking,
        prior_sd: float,
        fst: float | None = None,
    ) -> "Locus":
        """`fst` is that between the two, if it is known."""
        (frequencies, units), z = cohort, gwas.beta / gwas.se
        log_bfs = approximate_log_bfs(gwas.beta, gwas.se, prior_sd)
        plain = Signal(int(np.abs(np.nan_to_num(z)).argmax()), gwas.beta, log_bfs)
        if (fst or 0) > MOST_DIVERGENCE or np.isnan(z).all():
            signals = Signals([plain], None, not abs(z[plain.lead]) >= LEAD_Z)
        else:
            scores = complete(units, frequencies, gwas.beta, gwas.se, gwas.samples())
            signals = find_signals(scores, prior_sd, fst is not None)
            z = np.fmax(np.abs(z), np.abs(scores.z)) if signals.agrees else z
        return cls(plain, signals, z, frequencies, lacking)

    @property
    def n_signals(self) -> int:
        if self.signals.agrees and self.signals.rest is not None:
            return len(self.signals.found)
        return int(abs(self.z[self.plain.lead]) >= LEAD_Z)

    def judge(self, log_bfs: FloatArray, prior_both: float) -> Verdict:
        """Take a QTL signal's ln BF, with NaN for the variants that its scan did not test."""
        agrees, tested = self.signals.agrees, np.isfinite(log_bfs)
        signals = [*self.signals.found, self.signals.rest] if agrees else [self.plain]
        candidates = [each for each in signals if each is not None]
        had, used = (tested & np.isfinite(each.log_bfs) for each in (self.plain, candidates[0]))
        chances = probabilities(np.where(tested, log_bfs, -np.inf))
        overlap, tagged = (min(float(chances[own].sum()), 1.0) for own in (had, used))
        cover = int(had.sum()), overlap, tagged
        if tagged < _LEAST_OVERLAP or not had.any():
            return Verdict(LOW_OVERLAP, *cover)
        # Fewer variants tell neighbours apart less well. This keeps false calls as rare.
        prior_both *= (1 + had.sum() / tested.sum()) / 2
        pairs = [
            hypotheses(log_bfs[used], each.log_bfs[used] + bool(rank) * np.log(FURTHER), prior_both)
            for rank, each in enumerate(candidates)
        ]
        odds = np.array([h[4] / max(h[1] + h[3], 1e-200) for h in pairs])
        if len(odds) > 1:  # What the signals leave counts only beyond the odds that chance gives.
            odds[-1] *= np.interp(odds[-1], (0.5, 1), (0, 1))
        found, index = pairs[0].copy(), int(np.where(odds > 1, odds, 0).argmax())
        found[4] += odds[1:].sum() * max(found[1] + found[3], 1e-200)
        found /= found.sum()
        signal = candidates[index]
        if self._lies_elsewhere(candidates[: index + 1], tested):
            return Verdict(UNTESTED, *cover)
        if not agrees and found[4] <= LIKELY:
            # Without LD, any association at the QTL's variants may be a weaker signal.
            at_qtl = np.logaddexp.reduce((np.log(chances + 1e-300) + signal.log_bfs)[used])
            if at_qtl + np.log(prior_both / PRIOR_ONE) > np.log(1 - LIKELY):
                return Verdict(LD_MISMATCH, *cover)
        together = np.nan_to_num(log_bfs + signal.log_bfs, nan=-np.inf)
        best = int(np.where(had, together, -np.inf).argmax())
        if found[4] > 0.5 and self.lacking.beyond[best] > _FLANK * np.nanmax(np.abs(self.z)):
            return Verdict(UNTESTED, *cover)
        return Verdict(TESTED, *cover, found, best, signal, index + 1)

    def _lies_elsewhere(self, signals: list[Signal], tested: BoolArray) -> bool:
        """Tell whether the first or the last of `signals` is that of a variant not `tested`."""
        z = np.abs(np.nan_to_num(self.z))
        lacking = np.append(self.lacking.z, z[~tested])
        frequencies = np.append(self.lacking.frequencies, self.frequencies[~tested])
        if _outweighs(lacking, z[tested]):
            return True
        if len(signals) == 1:
            return False
        # These variants' LD is unknown, but their frequencies bound it.
        *stronger, last = (each.lead for each in signals)
        leads = [_most_linked(frequencies, self.frequencies[lead]) * z[lead] for lead in stronger]
        own = lacking - np.max(leads, axis=0)
        could = own * _most_linked(frequencies, self.frequencies[last]) > z[last] - 2
        return _outweighs(own[could], z[[last]])


def _outweighs(lacking: FloatArray, tested: FloatArray) -> bool:
    top = lacking.max(initial=0)
    if top < LEAD_Z or tested.max() ** 2 >= _TAGGED * top**2:
        return False
    return bool(np.logaddexp.reduce(lacking**2 / 2) > np.logaddexp.reduce(tested**2 / 2))


def _most_linked(frequencies: FloatArray, other: float) -> FloatArray:
    """Return the largest |r| that variants of these frequencies can have with another."""
    gaps = np.abs(special.logit(frequencies)) - abs(special.logit(other))
    return np.nan_to_num(np.exp(-np.abs(gaps) / 2), nan=1.0)


def divergence(ours: FloatArray, theirs: FloatArray, n_donors: int) -> float | None:
    """Return Hudson's Fst between the cohort and a GWAS, if enough frequencies are known."""
    known = np.isfinite(theirs)
    if known.sum() < _FEWEST_FREQUENCIES:
        return None
    a, b = ours[known], theirs[known]
    chance = a * (1 - a) / (2 * n_donors - 1)
    return max(float(((a - b) ** 2 - chance).sum() / (a * (1 - b) + b * (1 - a)).sum()), 0.0)


def divergence_by_errors(ours: FloatArray, precisions: FloatArray, n_donors: int) -> float | None:
    """Return the Fst that a GWAS's precisions per person imply, as they follow f (1 − f).

    That hardly moves with f near a half, so those variants show what else makes them vary.
    """
    spread = ours * (1 - ours)
    logs, slopes = np.log(precisions / spread), (1 - 2 * ours) ** 2 / spread
    rare, common = spread < 0.16, spread > 0.23
    if min(rare.sum(), common.sum()) < _FEWEST_FREQUENCIES or logs.std() < 1e-3:
        return None
    if np.median(precisions[rare]) > 0.8 * np.median(precisions[common]):
        return None  # Its effects are standardised.
    wide, usual = (median_abs_deviation(logs[own], scale="normal") ** 2 for own in (rare, common))
    return max(float((wide - usual) / np.median(slopes[rare]) - 1 / (2 * n_donors)) / 2, 0.0)
