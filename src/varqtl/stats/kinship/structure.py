"""Part what samples' genotypes share into ancestry and kinship.

The markers are standardised, and put into two halves that share no chromosome. Linkage cannot make
the halves agree, and how far they disagree gives σ, the standard error of an entry of G.

1. KING's estimate, which ancestry does not raise, picks a set of unrelated samples.
2. A principal component of that set in one half counts as ancestry if it stands 5 standard errors
   above the noise in the other. Up to 10 are made from all markers, and relatives are projected on
   them. One joins a group's covariates if they leave over a tenth of its variance, with at most one
   per 10 donors.
3. G is the correlation of what the components leave. Entries under 0.088, or under what σ could
   give any pair with a chance of 0.001, are set to 0.

Setting entries to 0 raises a test's variance by up to h times their sum of squares per sample. If
that sum is above 0.1, or one family holds most samples, or under 10 samples or a tenth of them are
unrelated, or the samples are inbred lines, G is the markers' plain product, with no threshold and
no components. Where one chromosome has over 40% of the markers, only pairs with a correlation above
0.9 are taken.

A family holds at most 5,000 samples, and so does the model over all pairs. Beyond that only close
pairs are kept, and the weakest links of a larger family are cut.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from varqtl.arrays import BoolArray, FloatArray
from varqtl.stats.kinship.kinship import DEGREES, HARMLESS, RELATED, Kinship
from varqtl.stats.kinship.markers import Markers, ancestry_components, sums_of_squares, tiles

# Over one chromosome, siblings can pass the usual limit for duplicates.
_ALIKE, _IDENTICAL = 0.9, 0.97
_FOR_DUPLICATES = 500
# How likely it may be that noise gives a cohort any close pair.
_FALSE_PAIR = 0.001
_SECOND_DEGREE_SHOWS = 0.2
_CROWDED = 0.02  # of all pairs
_PROBED = 200
_FEWEST_UNRELATED = 10


@dataclass(frozen=True)
class Structure:
    checked: str  # "genome", "duplicates" or "nothing"
    kinship: Kinship
    components: FloatArray  # (samples, k)
    is_settled: bool = False  # more markers of the same kind would show nothing of weight

    @classmethod
    def without_components(cls, checked: str, kinship: Kinship) -> "Structure":
        return cls(checked, kinship, np.empty((kinship.close.shape[0], 0)))


def find_structure(markers: Markers, hasty: bool = False) -> Structure:
    """A `hasty` look ends at the first relatives, and then says only that nothing is settled."""
    n = markers.values.shape[1]
    reach = -special.ndtri(_FALSE_PAIR / max(n * (n - 1) / 2, 1))
    if not markers.genome_wide:
        found = _duplicates(markers)
        return replace(found, is_settled=found.checked != "nothing")
    first, second = _in_halves(markers, np.ones(n, bool), np.empty((n, 0)))
    # The standard error of a relationship shows in how far the halves disagree.
    noise = max(float(np.std(first - second)) / 2, len(markers.values) ** -0.5)
    # Linked markers give the noise a longer tail than the normal's.
    least = max(RELATED, reach * noise * (1 + reach * noise))
    if least > DEGREES["first"]:
        return _duplicates(markers)

    # Inbred lines have no heterozygous calls for KING's estimate to go by.
    inbred = np.median(markers.heterozygosity / markers.squares) < 0.25
    cosine = _cosine(markers.squares)
    # With no ancestry, one pass gives the kinship too. With much, it would list whole populations.
    crowded = np.mean(first + second > 2 * least) > _CROWDED
    estimators = [cosine if inbred else _king(markers), *[cosine] * int(not crowded)]
    rough, *plain = _close_pairs(markers.values, least, *estimators, hasty=hasty and not crowded)
    if hasty and plain and plain[0].families().any():
        return Structure.without_components("nothing", Kinship.unrelated(n))
    unrelated = rough.unrelated_set()
    few = unrelated.sum() < min(max(_FEWEST_UNRELATED, n / 10), n / 2)
    components: FloatArray = np.empty((n, 0))
    if unrelated.sum() >= _FEWEST_UNRELATED:
        components = ancestry_components(markers, unrelated, rough.close, noise)
    if components.size or crowded:
        plain = _close_pairs(markers.values, least, _residual(markers, components))
    (kinship,) = plain
    # Inbred lines share such long stretches that even distant pairs matter.
    diffuse = few or bool(inbred) or _left_over(markers, unrelated, components, noise) > HARMLESS
    kinship = kinship.settled(diffuse, lambda: markers.values.T @ markers.values)
    if kinship.dense is not None:
        return Structure.without_components("genome", kinship)
    nothing = not (components.size or kinship.families().any())
    return Structure("genome", kinship, components, nothing and least < _SECOND_DEGREE_SHOWS)


def _duplicates(markers: Markers) -> Structure:
    n = markers.values.shape[1]
    values = markers.values[:: max(len(markers.values) // _FOR_DUPLICATES, 1)]
    values = values / np.sqrt(sums_of_squares(values))
    some = _probe(values, np.ones(n, bool))
    alike = (some.T @ some)[np.triu_indices(some.shape[1], 1)]
    # In a short stretch of linked variants, strangers too can have nearly the same genotypes.
    short = np.quantile(np.abs(alike), 0.8) > 0.25
    if short and ((alike > _ALIKE) & (alike < _IDENTICAL)).any():
        return Structure.without_components("nothing", Kinship.unrelated(n))
    (kinship,) = _close_pairs(values, _IDENTICAL if short else _ALIKE, lambda *tile: tile[2])
    return Structure.without_components("duplicates", kinship)


# Turns the products of two runs of samples into their relationships.
_Estimator = Callable[[slice, slice, FloatArray], FloatArray]


def _cosine(squares: FloatArray) -> _Estimator:
    scales = squares.astype(np.float32) ** np.float32(-0.5)
    return lambda rows, columns, products: products * scales[rows, None] * scales[columns]


def _king(markers: Markers) -> _Estimator:
    """KING's estimate, which ancestry does not raise: it goes by distance and heterozygosity."""
    squares, heterozygosity = markers.squares, markers.heterozygosity.astype(np.float32) + 1e-6
    return lambda rows, columns, products: (
        1
        - (squares[rows, None] + squares[columns] - 2 * products)
        / (heterozygosity[rows, None] + heterozygosity[columns])
    )


def _residual(markers: Markers, components: FloatArray) -> _Estimator:
    """The correlation of what the components leave of the genotypes."""
    basis = np.linalg.qr(components)[0].astype(np.float32)
    loadings = markers.values @ basis
    cross = markers.values.T @ loadings - basis @ (loadings.T @ loadings) / 2
    left, right = np.hstack([basis, cross]), np.hstack([cross, basis])
    cosine = _cosine(np.maximum(markers.squares - (left * right).sum(axis=1), 1e-6))
    return lambda rows, columns, products: cosine(
        rows, columns, products - left[rows] @ right[columns].T
    )


def _close_pairs(
    values: FloatArray, least: float, *estimators: _Estimator, hasty: bool = False
) -> list[Kinship]:
    """If `hasty`, stop once the last estimator has found a pair."""
    found: list[list] = [[] for _ in estimators]
    for rows, columns, products in tiles(values):
        for own, estimator in zip(found, estimators, strict=True):
            estimates = estimator(rows, columns, products)
            first, second = np.divmod(np.flatnonzero(estimates >= least), estimates.shape[1])
            close = np.minimum(estimates[first, second], 1)
            first, second = first + rows.start, second + columns.start
            own.append([each[first < second] for each in (first, second, close)])
        if hasty and (first < second).any():
            break
    return [
        Kinship.of_pairs(values.shape[1], *map(np.concatenate, zip(*own, strict=True)))
        for own in found
    ]


def _spread(among: BoolArray) -> np.ndarray:
    """Return some of the samples, which is enough for an average over pairs."""
    samples = np.flatnonzero(among)
    return samples[:: -(-len(samples) // _PROBED)]


def _probe(values: FloatArray, among: BoolArray) -> FloatArray:
    return values.take(_spread(among), axis=1)


def _in_halves(markers: Markers, among: BoolArray, components: FloatArray) -> list[FloatArray]:
    """Return some pairs' relationships in each half of the genome, free of the components."""
    columns = np.column_stack([np.ones(len(among)), components])[_spread(among)]
    basis = np.linalg.qr(columns)[0]
    projection = np.eye(len(basis)) - basis @ basis.T
    estimates = []
    for values in markers.halves:
        some = _probe(values, among)
        some /= np.sqrt(sums_of_squares(some))
        products = projection @ (some.T @ some) @ projection
        products *= np.trace(projection) / max(np.trace(products), 1e-9)
        estimates.append((products - projection)[np.triu_indices(len(basis), 1)])
    return estimates


def _left_over(
    markers: Markers, unrelated: BoolArray, components: FloatArray, noise: float
) -> float:
    """Return a lower bound of the sum of a sample's squared relationships to the unrelated."""
    first, second = _in_halves(markers, unrelated, components)
    return len(unrelated) * float(np.mean(first * second) - 8 * noise**2 / np.sqrt(len(first)))
