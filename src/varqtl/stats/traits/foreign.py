"""The most that soup and doublets could make of a trait, if donors differed only in their means.

Soup is ambient RNA. F and M are Σy / Σs and Σy(y − 1) / Σs² over the cells of all groups, in units
of the tested group's mean and its square. The dispersion z then follows a donor's ratio r as

    soup       a = (1 − ρ₁ F / r)², scaled to an average of 1          z = p a
    doublets   d = ρ₂ (M − 2 r F + r²) / r²                            z = d + (p − average d) a

ρ₁ and ρ₂ are the allowed shares as the cells' weights see them. Variance gets the curve
ρ₂ (r − F)², but only in genes whose whole variance could be foreign. Arrays are (genes, units).
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.sparse import GeneCounts

_DEPTHS = (np.arange(16) + 0.5) / 16
_TINY = 1e-12
# A cell of another donor alone in its droplet counts in full, and there are always a few.
_LEAST_SECOND = 0.5
_NEEDED = ("molecules", "mean", "mean_noise", "variance", "dispersion", "dispersion_noise")
_CURVES = ("dispersion_soup", "dispersion_doublets", "variance_doublets")


class Foreign(NamedTuple):
    """How much foreign RNA to allow for in some cells, and what the cells of all groups hold."""

    share: float
    moments: FloatArray  # (2, genes): the means of λ and of λ² over all groups
    depth: float  # the mean size factor over all groups
    sizes: FloatArray  # those of the tested cells, without confounders; 0 leaves a cell out
    doublets: float | None = None  # the most of `share` that can be second cells, if that is known

    @classmethod
    def of(cls, share: float, counts: GeneCounts, sizes: FloatArray) -> "Foreign":
        """Take the cells of all groups."""
        moments = np.zeros((2, counts.n_genes))
        for gene in range(counts.n_genes):
            y = counts.counts[counts.indptr[gene] : counts.indptr[gene + 1]].astype(float)
            moments[:, gene] = y.sum(), y @ y
        moments[1] -= moments[0]
        return cls(share, moments / [[sizes.sum()], [sizes @ sizes]], float(sizes.mean()), sizes)

    def within(self, cells: slice) -> "Foreign":
        return self._replace(sizes=self.sizes[cells])


def foreign_curves(
    foreign: Foreign, traits: Mapping[str, FloatArray], offsets: IntArray, usable: BoolArray
) -> dict[str, FloatArray]:
    """Return the curves' fields, from weighted traits whose `mean` is still the ratio r."""
    curves = np.full((len(_CURVES), *traits["mean"].shape), np.nan)
    if usable.any():
        sizes = foreign.sizes[np.repeat(usable, np.diff(offsets)) & (foreign.sizes > 0)]
        units = slice(None) if usable.all() else usable
        own = {name: np.ascontiguousarray(traits[name][:, units]) for name in _NEEDED}
        curves[:, :, units] = _curves(foreign, own, sizes)
    return dict(zip(_CURVES, curves, strict=True))


def _curves(foreign: Foreign, own: Mapping[str, FloatArray], sizes: FloatArray) -> list[FloatArray]:
    rate = np.maximum(own["molecules"].sum(axis=1, keepdims=True), 1) / sizes.sum()
    f, m = foreign.moments[0, :, None] / rate, foreign.moments[1, :, None] / rate**2
    m = np.maximum(m, f * f)
    weights = np.nan_to_num(1 / own["dispersion_noise"])
    p = np.maximum(average(np.nan_to_num(own["dispersion"]), weights), 0)
    r, step = steadied(own["mean"], own["mean_noise"], own["molecules"])

    loose, second = shares_in(foreign, rate, sizes, p)
    doublets = foreign.share if foreign.doublets is None else foreign.doublets
    lowest = np.quantile(r, 0.1, axis=1)

    def diluted(floor: FloatArray) -> FloatArray:
        left = np.maximum(1 - floor / r, 0)
        course = left * (left + 2 * (1 - left) * step)
        return course / np.maximum(average(course, weights), _TINY)

    soup = by_cells = diluted(floor := np.minimum(loose * f, lowest[:, None]))
    if doublets < foreign.share:
        by_cells = diluted(np.minimum(doublets / foreign.share * loose * f, floor))

    # Where soup is most of a gene, pools that differ in it put donors below its true level.
    known = np.minimum(loose, foreign.share) * np.minimum(f, 1)
    stretch = np.maximum(known * (1 - floor) / np.maximum(floor * (1 - known), _TINY), 1)

    cells = second * (m / r**2 * (1 - 2 * step) - 2 * f / r * (1 - step) + 1)
    # Second cells cannot have brought more dispersion than there is.
    most = np.maximum(average(cells, weights), _TINY)
    brought = np.minimum(most, p)

    # Where cells have variance of their own, any mean effect changes it: the hit is true.
    seen = np.maximum(np.nan_to_num(own["variance"]).mean(axis=1, keepdims=True), 0)
    possible = second * (m - 2 * f * r + r * r).mean(axis=1, keepdims=True)
    part = np.where(seen < possible, seen / np.maximum(possible, _TINY), 0)

    return [
        p * (1 + stretch * (soup - 1)),
        brought / most * cells + (p - brought) * by_cells,
        part * second * (r - f) * (r - f + 2 * r * step),
    ]


def shares_in(
    foreign: Foreign, rate: FloatArray, sizes: FloatArray, p: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the shares of soup and of doublets, as the weights see them at these rates."""
    depths = rate * np.quantile(sizes, _DEPTHS), rate * max(foreign.depth, sizes.mean())
    felt, of_cells = felt_shares(*depths, p)
    doublets = foreign.share if foreign.doublets is None else foreign.doublets
    return foreign.share * felt, doublets * of_cells


def felt_shares(own: FloatArray, other: FloatArray, p: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return how much of a share of soup, and of doublets, reaches the weighted dispersion.

    `own` (genes, depths) holds the counts expected in equally likely cells, and `other` in a
    foreign cell. A droplet takes as much foreign RNA whatever the depth of its own cell.
    """
    alone = (1 / own + p) ** -2
    # Second cells differ in depth as the first do. This is their part squared, times the weight.
    guests = (own * other / own.mean(axis=1, keepdims=True))[:, None, :]
    joined = ((guests / (1 + p[..., None] * (own[..., None] + guests))) ** 2).mean(axis=2)
    second = average(joined / alone, alone)
    return average(other / own, alone), np.maximum(second, _LEAST_SECOND)


def average(values: FloatArray, weights: FloatArray) -> FloatArray:
    total = np.maximum(weights.sum(axis=1, keepdims=True), _TINY)
    return np.vecdot(values, weights)[:, None] / total


def steadied(
    ratios: FloatArray, noise: FloatArray, molecules: FloatArray, order: int = 2
) -> tuple[FloatArray, FloatArray]:
    """Return the ratios shrunk toward 1, and the relative step from there back to their values.

    The curves explode at a ratio that is near 0 by chance, and shrinking alone would flatten them.
    So each is taken at the shrunk ratio, and followed back along its tangent.
    """
    # A donor's weight goes by its molecules to this `order`, which favours totals so much too high.
    ratios = ratios * np.maximum(molecules - order, 0) / np.maximum(molecules, 1)
    between = np.maximum(average((ratios - 1) ** 2 - noise, 1 / noise), _TINY)
    shrunk = 1 + (ratios - 1) * between / (between + noise)
    return shrunk, ratios / shrunk - 1
