"""Each donor's difference between one level of a context and others, in mean and in dispersion.

The weighted moments are taken in each level alone, and r is scaled until the average donor has no
response. Side 1 is the level, and side 0 pools the others by their precisions a = μ̄ A₁.

    mean         (r₁ − r₀) / r,  with r = (a₁ r₁ + a₀ r₀) / (a₁ + a₀)
    dispersion   z₁ / z̄₁ − z₀ / z̄₀

Both averages z̄ use the same weights, and must be 3 standard errors above 0; otherwise the status
is `no_dispersion`. Unlike a difference of logs, the mean's value has no bias that depends on the
count, so an eQTL does not move it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.sparse import GeneCounts
from varqtl.stats.traits.contexts.responses import CLEAR, Fields, inverse_rates, response_noise
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.foreign import Foreign, foreign_curves
from varqtl.stats.traits.records import MIN_MEDIAN_MOLECULES
from varqtl.stats.traits.weighted import weighted_moments

# Each level is a scan of its own.
MAX_LEVELS = 30
_ROUNDS = 4
_MOST_SOUP = 0.9


def among(
    cells: Expression, inside: BoolArray, min_cells: int
) -> tuple[GeneCounts, IntArray, BoolArray, Iterator[FloatArray]]:
    """Return the counts, offsets, usable units and size factors of some cells."""
    rows = np.flatnonzero(inside)
    offsets = np.searchsorted(rows, cells.offsets)
    usable = cells.usable & (np.diff(offsets) >= min_cells)
    sizes = (each[rows] for each in cells.size_factors())
    return cells.counts.among(inside), offsets, usable, sizes


def level_moments(
    cells: Expression, inside: BoolArray, min_cells: int, sources: Sequence[Foreign]
) -> Fields | None:
    """Return the weighted moments of one level's cells, and what each source of RNA could add."""
    counts, offsets, usable, sizes = among(cells, inside, min_cells)
    if not usable.any():
        return None
    moments = weighted_moments(counts, offsets, usable, sizes)
    names = ("mean", "mean_noise", "dispersion", "dispersion_noise", "dispersion_bias")
    fields = {name: moments[name] for name in names}
    fields["molecules"] = np.where(usable, moments["molecules"], np.nan)
    own = cells.design.size_factors[inside]
    per_cell = np.nansum(fields["molecules"], axis=1) / np.diff(offsets)[usable].sum()
    for number, source in enumerate(sources):
        curves = foreign_curves(source._replace(sizes=own), moments, offsets, usable)
        for name in ("dispersion_soup", "dispersion_doublets"):
            fields[f"{name}_{number}"] = curves[name]
        share = np.fmin(source.share * source.moments[0] * source.depth / per_cell, _MOST_SOUP)
        fields[f"mean_soup_{number}"] = np.broadcast_to(share[:, None], fields["mean"].shape)
    return fields


def differences(level: Fields, others: Sequence[Fields]) -> Fields:
    """Return the traits `mean` and `dispersion`, from the moments of the same donors."""
    stacked = {name: np.array([each[name] for each in (level, *others)]) for name in level}
    molecules = stacked["molecules"]
    rest = np.where(np.isnan(molecules[1:]).all(axis=0), np.nan, np.nansum(molecules[1:], axis=0))
    fields = {"molecules": np.minimum(molecules[0], rest)}
    return fields | _mean_difference(stacked) | _dispersion_difference(stacked)


def _mean_difference(levels: Fields) -> Fields:
    """Return the step in ln mean that is the donor's own. Arrays are (levels, genes, donors)."""
    weights = np.nan_to_num(1 / levels["mean_noise"])
    seen, averages = weights * np.nan_to_num(levels["mean"]), np.ones((len(weights), 1, 1))
    # The levels' averages are of other donors, unless all have like shares of cells in them.
    for _ in range(_ROUNDS):
        rates = np.nan_to_num(seen.sum(axis=0) / (weights * averages).sum(axis=0))
        averages = np.nan_to_num(_sum(seen) / _sum(weights * rates))
    weights *= averages
    sides, total = _sides(weights), weights.sum(axis=0)
    (own, rest), rates = _sides(seen) / sides, seen.sum(axis=0) / total
    values, molecules = (own - rest) / rates, np.nansum(levels["molecules"], axis=0)
    share = np.minimum(_sum(total) / _sum(molecules), 1)
    response = own * rest / rates**2 * molecules / (molecules - 1)
    fields = {
        "mean": values,
        "mean_noise": response_noise(values, (1 / sides).sum(axis=0), rates, share),
        "mean_slope": np.where(molecules > 1, response, 1),
    }
    for name in (name for name in levels if name.startswith("mean_soup")):
        soup = _sides(weights * np.nan_to_num(levels[name]))
        step = np.subtract(*soup / sides) / (1 - soup.sum(axis=0) / total)
        fields[name] = step * (inverse_rates(rates, 1 / total) - 1)
        fields["mean_gate"] = fields["dispersion_gate"] = np.log(np.fmax(rates, 1 / total))
    return fields


def _dispersion_difference(levels: Fields) -> Fields:
    """Return the step in z, with each side over its average."""
    weights = np.nan_to_num(1 / levels["dispersion_noise"])
    averages = _sum(weights * np.nan_to_num(levels["dispersion"])) / _sum(weights)
    molecules = levels["molecules"]
    clear = 2 * _sum(molecules >= MIN_MEDIAN_MOLECULES) >= _sum(molecules >= 0)
    clear &= averages * np.sqrt(_sum(weights)) >= CLEAR
    weights, averages = np.where(clear, weights * averages**2, 0), np.where(clear, averages, 1)
    sides = _sides(weights)
    relative = {
        name: _sides(weights * np.nan_to_num(values) / averages) / sides
        for name, values in levels.items()
        if name.startswith("dispersion") and name != "dispersion_noise"
    }
    # Both sides are averaged with the same weights, or else a QTL would set their averages apart.
    common = 1 / (1 / sides).sum(axis=0)
    scales = _sum(common * np.nan_to_num(relative["dispersion"])) / _sum(common)
    scales[scales <= 0] = np.nan
    fields = {name: np.subtract(*values / scales) for name, values in relative.items()}
    return fields | {"dispersion_noise": (1 / sides / scales**2).sum(axis=0)}


def _sides(terms: FloatArray) -> FloatArray:
    return np.array([terms[0], terms[1:].sum(axis=0)])


def _sum(terms: FloatArray | BoolArray) -> FloatArray:
    return terms.sum(axis=-1, keepdims=True, dtype=float)
