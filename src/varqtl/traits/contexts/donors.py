"""Put the traits on one scale across a property of donors, such as sex or age.

An effect that is the same in proportion must be the same in size, or it would pass for an
interaction. So dispersion is divided by its average among like donors, and the mean by how much
few molecules flatten it among them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray
from varqtl.traits.contexts.levels import CLEAR_DISPERSION
from varqtl.traits.contexts.responses import Fields, inverse_rates, standardised

MIN_DONORS_PER_SIDE = 10
_ROUNDS = 8


class DonorContext(NamedTuple):
    """A property of the donors that are `members` of a contrast."""

    members: BoolArray
    modifier: FloatArray  # what dosage is multiplied by
    effects: FloatArray  # the columns of the context's own effect
    scales: FloatArray  # the columns, with an intercept, along which a trait's scale may change

    @classmethod
    def of(cls, values: FloatArray, codes: Sequence[int], sd: float | None) -> "DonorContext":
        """Take numbers, or else `codes` of levels: the tested one, and what it is set against."""
        members = np.isin(values, codes) if codes else ~np.isnan(values)
        own, intercept = values[members], np.ones(members.sum())
        if not codes:
            own = standardised(own, sd)
            return cls(
                members, own, np.column_stack([own, own**2]), np.column_stack([intercept, own])
            )
        levels = (own[:, None] == codes).astype(float)
        # Small levels share the scale of the largest among the others.
        apart = levels.sum(axis=0) >= MIN_DONORS_PER_SIDE
        apart[1 + levels[:, 1:].sum(axis=0).argmax()] = False
        return cls(members, levels[:, 0], levels, np.column_stack([intercept, levels[:, apart]]))


def on_one_scale(traits: Fields, terms: FloatArray, soup: FloatArray | None) -> Fields:
    """Take weighted traits (genes, donors), and the context as an intercept and further `terms`.

    `soup` is each gene's largest share of foreign molecules, in a donor of average expression.
    """
    flattening, _ = local_averages(traits["mean_slope"], traits["mean_noise"], terms)
    dispersion, errors = local_averages(traits["dispersion"], traits["dispersion_noise"], terms)
    dispersion[~(errors * CLEAR_DISPERSION <= 1)] = np.nan
    fields = {"molecules": traits["molecules"]}
    for trait, scale in (("mean", flattening), ("dispersion", dispersion)):
        fields |= {name: traits[name] / scale for name in (trait, f"{trait}_bias")}
        fields[f"{trait}_noise"] = traits[f"{trait}_noise"] / scale**2
    if soup is None:
        return fields
    # Soup takes a share of whatever dispersion there is, and second cells add their own.
    shape = traits["dispersion_soup"] / np.nanmean(dispersion, axis=1, keepdims=True)
    added = (traits["dispersion_doublets"] - traits["dispersion_soup"]) / dispersion
    rates = np.exp(traits["mean"])
    rates /= rates.mean(axis=1, keepdims=True)
    soup = np.minimum(soup[:, None], 0.9 * np.quantile(rates, 0.1, axis=1, keepdims=True))
    inverse = inverse_rates(rates, traits["mean_noise"])
    return fields | {
        "mean_soup": soup * inverse,
        "mean_gate": inverse,
        "dispersion_soup": shape,
        "dispersion_doublets": shape + added,
        "dispersion_gate": inverse / dispersion,
    }


def local_averages(
    values: FloatArray, noise: FloatArray, terms: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the weighted log-linear fit of values on terms, and each gene's error in its log.

    That error is the largest at any level, or within an SD of a number's mean.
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
    places = np.unique(np.clip(np.rint(terms), -1, 1), axis=0)
    variances = np.einsum("pk,gkl,pl->gp", places, inverse(weights * fitted**2), places)
    return fitted, np.sqrt(variances.max(axis=1))
