"""Whose genotypes a donor's cells fit: by the strong eQTLs, and by the genes that show sex.

The first follows MixupMapper (Westra et al. 2011, Bioinformatics 27:2104).

Up to 1,000 eQTLs give the likelihood of each donor's values under each sample. A sample is a better
match if its likelihood is over donors × samples / 0.05 times that of the donor's own, and over
samples / 0.05 times that of a stranger. Two donors who each prefer the other's sample add their
evidence. Each donor has a noise level of their own, and a gene that is a hit in several groups
counts once.

The check of sex takes three donors of each sex. A swap between two samples of one genome cannot be
seen.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray

# A bound on the chance that anybody in a sound cohort is named.
LEVEL = 0.05
FEWEST_EQTLS = 10
# No one gene may speak for more than a value this many standard deviations beyond all genotypes.
_REACH = 2.0
_DONORS_AT_ONCE = 128
_SEX_GAP, _OTHER_SEX = 5.0, 0.75
_FEWEST_OF_A_SEX = 3


def filled(rows: FloatArray) -> FloatArray:
    """Put each row's mean in place of NaN."""
    present = np.isfinite(rows)
    totals = np.sum(rows, axis=1, where=present, keepdims=True, dtype=float)
    return np.where(present, rows, totals / np.maximum(present.sum(axis=1, keepdims=True), 1))


def without_covariates(values: FloatArray, dosages: FloatArray, basis: FloatArray) -> FloatArray:
    """Take from eQTLs' values (eQTLs, donors) the effects of covariates, but not of the dosages."""
    y, x = (rows - rows @ basis @ basis.T for rows in (filled(values), dosages))
    effects = ((x * y).sum(axis=1) / np.maximum((x * x).sum(axis=1), 1e-9))[:, None]
    return np.where(np.isfinite(values), y + effects * (dosages - x), np.nan)


@dataclass(frozen=True)
class Evidence:
    """eQTLs × donors: a value is `effect` × dosage, plus noise. A weight of 0 means no value."""

    values: FloatArray
    weights: FloatArray  # 1 / the noise's variance
    dosages: FloatArray  # of the donors' own samples, with no missing call
    effects: FloatArray  # (eQTLs,)
    shares: FloatArray  # (eQTLs,) below 1 for eQTLs that repeat one another

    @classmethod
    def of(
        cls, values: FloatArray, noise: FloatArray, dosages: FloatArray, shares: FloatArray
    ) -> "Evidence":
        """Take values that are free of the covariates, NaN if missing, and sampling variances."""
        present = np.isfinite(values)
        values, noise = np.where(present, values, 0), np.where(present, noise, 0)

        def mean(rows: FloatArray) -> FloatArray:
            return np.mean(rows, axis=1, where=present, keepdims=True)

        centred = dosages - mean(dosages)
        effects = mean(centred * values) / np.maximum(mean(centred**2), 1e-9)
        values = values - mean(values - effects * dosages)
        total = mean((values - effects * dosages) ** 2)
        variances = noise + np.maximum(total - mean(noise), 0.1 * total + 1e-12)
        reach = _REACH * np.sqrt(variances)
        values = np.clip(values, np.fmin(2 * effects, 0) - reach, np.fmax(2 * effects, 0) + reach)
        return cls(values, present / variances, dosages, effects[:, 0], shares)

    def _likelihood(self, misfits: FloatArray) -> FloatArray:
        """Return ln L from each donor's sum of squares. A donor may be noisier than the rest."""
        counts = np.maximum(self.shares @ (self.weights > 0), 1)
        scales = np.maximum(misfits / counts, 1)
        return -(misfits / scales + counts * np.log(scales)) / 2

    @cached_property
    def _likelihoods(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Each donor's ln L under their own sample, the average genotype, and any stranger."""
        predicted = self.effects[:, None] * self.dosages
        own = self.shares @ (self.weights * (self.values - predicted) ** 2)
        squares = self.weights * (self.values - predicted.mean(axis=1, keepdims=True)) ** 2
        average = self._likelihood(self.shares @ squares)
        widening = 1 + self.weights * predicted.var(axis=1, keepdims=True)
        drawn = -self.shares @ (squares / widening + np.log(widening)) / 2
        return self._likelihood(own), average, np.maximum(average, drawn)

    def doubted(self) -> BoolArray:
        """Tell whose cells fit the average genotype far better than their own sample."""
        own, average, _ = self._likelihoods
        return average - own > np.log(len(own))

    def verdicts(self, samples: FloatArray, own: IntArray) -> tuple[IntArray, BoolArray]:
        """Return each donor's better match or −1, and who fits no sample at all.

        `samples` holds dosages (eQTLs, samples), and `own` the column of each donor's.
        """
        n_donors, n_samples = len(own), samples.shape[1]
        labelled, average, stranger = self._likelihoods
        predicted = self.effects[:, None] * samples
        best, likeliest = own.copy(), labelled.copy()
        # No sample can be clearly better for a donor whose own already picks them out.
        open_cases = np.flatnonzero(labelled - stranger < np.log(n_samples / LEVEL))
        least = np.zeros(n_donors)
        for first in range(0, len(open_cases), _DONORS_AT_ONCE):
            some = open_cases[first : first + _DONORS_AT_ONCE]
            weights, values = self.weights[:, some] * self.shares[:, None], self.values[:, some]
            misfits = weights.T @ predicted**2 - 2 * (weights * values).T @ predicted
            best[some] = misfits.argmin(axis=1)
            least[some] = misfits.min(axis=1) + (weights * values**2).sum(axis=0)
        likeliest[open_cases] = self._likelihood(least)[open_cases]
        gains, known = likeliest - labelled, likeliest - stranger
        # A likelihood ratio passes T with a chance of at most 1 / T (Markov).
        limit = np.log(n_donors * n_samples / LEVEL)
        named = (gains > limit) & (known > np.log(n_samples / LEVEL))
        # Two donors who each prefer the other's sample add their evidence.
        wishes = {(own[d], best[d]): d for d in np.flatnonzero(best != own)}
        for (given, wished), donor in wishes.items():
            if (other := wishes.get((wished, given))) is not None:
                pair = [donor, other]
                named[donor] |= gains[pair].sum() > limit and known[pair].min() > 0
        return np.where(named, best, -1), ~named & (average - labelled > np.log(n_donors / LEVEL))


def sex_from_heterozygosity(calls: IntArray) -> FloatArray:
    """Return 1 for two X chromosomes, 0 for one, and NaN if the calls (X variants, samples) are
    too few or in between."""
    called = calls <= 2
    frequencies = np.sum(calls, axis=1, where=called) / np.maximum(2 * called.sum(axis=1), 1)
    expected = 2 * frequencies * (1 - frequencies) @ called
    ratios = (calls == 1).sum(axis=0) / np.where(expected >= 10, expected, np.nan)
    return np.select([ratios < 0.2, ratios > 0.6], [0.0, 1.0], np.nan)


def other_sex(values: FloatArray, noise: FloatArray, sex: FloatArray) -> BoolArray | None:
    """Tell which donors' values (genes, donors) are those of the other sex; None if no gene shows
    it. `sex` is 0, 1 or NaN, and which is which does not matter."""
    leanings = []
    for row, errors in zip(values, noise, strict=True):
        sexes = [row[(sex == code) & np.isfinite(row)] for code in (0, 1)]
        if min(map(len, sexes)) < _FEWEST_OF_A_SEX:
            continue
        centres = [float(np.median(each)) for each in sexes]
        spread = sum(np.median(np.abs(s - c)) for s, c in zip(sexes, centres, strict=True)) * 0.74
        gap = centres[1] - centres[0]
        if abs(gap) > _SEX_GAP * spread:
            # A donor with few molecules lacks such a gene by chance.
            position = np.where(errors < 0.25, (row - centres[0]) / gap, np.nan)
            leanings.append((position - sex) * (1 - 2 * sex))
    if not leanings:
        return None
    medians = np.ma.median(np.ma.masked_invalid(leanings), axis=0)
    return np.asarray(medians.filled(0) > _OTHER_SEX)
