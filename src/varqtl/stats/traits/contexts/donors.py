"""Put the traits on one scale across a property of donors, such as sex or age.

An effect that is the same in proportion must be the same in size, or it would pass for an
interaction.

The regressor is dosage × c, freed of the covariates and of that variant's own dosage. Dispersion is
divided by its average among like donors. So is r before its log is taken, and that log by its
average derivative. These averages are log-linear in c, with a square for the mean. That of
dispersion is taken at one genotype of the scan's lead variant, which may follow c. For the mean,
all that foreign RNA could give is allowed for, however weak the eQTL seems. The null holds the
scan's covariates and factors, the levels or a cubic in c, and the dosage of the scan's lead variant
and its square. It holds the covariates × c if they are at most a quarter of the donors, or failing
that those of `--covariates`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.traits.contexts.responses import CLEAR, Fields, inverse_rates, standardised

MIN_DONORS_PER_SIDE = 10
_ROUNDS = 8
_NEAR = 3  # Scales are not extrapolated beyond this many SDs.


class DonorContext(NamedTuple):
    """A property of the donors that are `members` of a contrast."""

    members: BoolArray
    modifier: FloatArray  # what dosage is multiplied by
    effects: FloatArray  # the columns of the context's own effect
    # The columns, with an intercept, along which each trait's average may change. The mean is
    # measured far better than dispersion, and can follow a bend.
    dispersion_terms: FloatArray
    mean_terms: FloatArray

    @classmethod
    def of(cls, values: FloatArray, codes: Sequence[int], sd: float | None) -> "DonorContext":
        """Take numbers, or else `codes` of levels: the tested one, and what it is set against."""
        members = np.isin(values, codes) if codes else ~np.isnan(values)
        own = values[members]
        if not codes:
            own = standardised(own, sd)
            effects, near = own[:, None] ** [1, 2, 3], np.clip(own, -_NEAR, _NEAR)
            return cls(members, own, effects, near[:, None] ** [0, 1], near[:, None] ** [0, 1, 2])
        levels = (own[:, None] == codes).astype(float)
        # Small levels share the scale of the largest among the others.
        apart = levels.sum(axis=0) >= MIN_DONORS_PER_SIDE
        apart[1 + levels[:, 1:].sum(axis=0).argmax()] = False
        scales = np.column_stack([np.ones(len(own)), levels[:, apart]])
        return cls(members, levels[:, 0], levels, scales, scales)


def on_one_scale(
    traits: Fields, units: IntArray, context: DonorContext, soup: FloatArray | None
) -> Fields:
    """Take the weighted traits (genes, a group's units), and return those of the members' `units`.

    They include each unit's `depth`. `soup` is each gene's largest share of foreign molecules, in
    a donor of average expression.
    """
    noise = np.ma.masked_invalid(traits["mean_noise"])
    offset = 2 * np.ma.median(noise, axis=1, keepdims=True).filled(np.nan)
    own = {name: values[:, units] for name, values in traits.items()}
    rates = np.maximum(np.exp(own["mean"]) - offset, 0)
    average = _local_average(
        own["dispersion"], own["dispersion_noise"], context.dispersion_terms, 2
    )
    fields = _mean(rates, own, context.mean_terms) | {
        "molecules": own["molecules"],
        "dispersion": own["dispersion"] / average,
        "dispersion_noise": own["dispersion_noise"] / average**2,
        "dispersion_bias": own["dispersion_bias"] / average,
    }
    if soup is None:
        return fields
    # Soup takes a share of whatever dispersion there is, and second cells add their own.
    shape = own["dispersion_soup"] / average.mean(axis=1, keepdims=True)
    added = (own["dispersion_doublets"] - own["dispersion_soup"]) / average
    soup = np.minimum(soup[:, None], 0.9 * np.quantile(rates + offset, 0.1, axis=1, keepdims=True))
    inverse = inverse_rates(rates, own["mean_noise"])
    return fields | {
        "mean_soup": soup * inverse,
        # A droplet takes as much soup whatever its cell's depth.
        "mean_soup_by_droplet": soup * inverse * own["depth"].mean() / own["depth"],
        "dispersion_soup": shape,
        "dispersion_doublets": shape + added,
        "dispersion_gate": inverse / average,
    }


def _mean(rates: FloatArray, traits: Fields, terms: FloatArray) -> Fields:
    """Take the log of each rate over that of like donors, and undo how few molecules flatten it."""
    totals, noise = traits["molecules"], traits["mean_noise"]
    average = _local_average(rates, noise, terms, 1)
    poisson = np.minimum((1 / noise).sum(axis=1) / totals.sum(axis=1), 1)[:, None]
    rates, noise = rates / average, noise * (1 - poisson + poisson / average)
    offset = 2 * np.median(noise, axis=1, keepdims=True)
    values = np.log(rates + offset)
    slopes = totals * (values - np.log(rates * (1 - 1 / np.maximum(totals, 1)) + offset))
    flattening = _local_average(slopes, noise, terms, 0)
    return {
        "mean": (values - values.mean(axis=1, keepdims=True)) / flattening,
        "mean_noise": noise / flattening**2,
        "mean_bias": traits["mean_bias"] / flattening,
    }


def _local_average(
    values: FloatArray, noise: FloatArray, terms: FloatArray, power: int
) -> FloatArray:
    """Return the weighted log-linear fit of values (genes, donors) on terms.

    A gene's is NaN unless it is clearly above 0 at each level, or within an SD of a number's mean.
    A donor's precision for its logarithm is the fit to the `power`, over the noise.
    """
    known = np.isfinite(values)
    values, weights = np.where(known, values, 0), np.where(known, 1 / noise, 0)
    overall = (weights * values).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    fitted = np.where(overall > 0, overall, 1e-6) * np.ones(len(terms))
    pairs = (terms[:, :, None] * terms[:, None, :]).reshape(len(terms), -1)

    def inverse(weights: FloatArray) -> FloatArray:
        information = (weights @ pairs).reshape(-1, terms.shape[1], terms.shape[1])
        ridge = 1e-10 * (information[:, :1, :1] + 1e-10) * np.eye(terms.shape[1])
        return np.linalg.inv(information + ridge)

    for _ in range(_ROUNDS):
        step = inverse(weights * fitted) @ (weights * (values - fitted) @ terms)[:, :, None]
        change = step[:, :, 0] @ terms.T
        fitted *= np.exp(change / np.maximum(np.abs(change).max(axis=1, keepdims=True), 1))
    places = terms[np.abs(terms).max(axis=1) <= 1]
    variances = ((places @ inverse(weights * fitted**power)) * places).sum(axis=2)
    return np.where(variances.max(axis=1, keepdims=True) * CLEAR**2 <= 1, fitted, np.nan)
