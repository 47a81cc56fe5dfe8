"""What a donor's cells of other groups could make of a trait.

A donor's own ambient RNA, its doublets and its mislabelled cells all carry its genotype. The fields
here are each donor's rate in a source, in units of the tested group's average rate.

A is what the donor's other groups add to its rate over all cells, and B is its rate in another
group. A share α of ambient RNA may be the donor's own, and a share m of cells may be mislabelled.

    mean         ln(1 + c + L − average L),  for L = α A and L = m B
    variance     V = m ((B − r)² + B²)
    dispersion   V / r²,  and p (1 − α A / r)² scaled to an average of p
"""

from collections.abc import Sequence

import numpy as np

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.stats.traits.kinds import MEAN, VARIANCE, Trait
from varqtl.stats.traits.records import Records

# The share of a group's cells that may be of one other group, or hold a second cell of it.
MISLABELLED = 0.02
# The dispersion that such cells are taken to have.
_SOURCE_DISPERSION = 1.0
# The first is times its share already. The others are the two groups with most of the gene.
_AMBIENT, _CELLS = "leak_ambient", ("leak_cells_1", "leak_cells_2")
# A group is faint in a gene if leaks could make this share of its mean, or of that squared.
_FAINT = 0.2
_TINY = 1e-12


def leak_fields(
    molecules: FloatArray, exposures: FloatArray, donors: IntArray, groups: IntArray, share: float
) -> dict[str, FloatArray]:
    """Return the sources of each gene and unit, given the `share` of own ambient RNA.

    The `molecules` are (genes, units). Each unit has a sum of size factors, a donor and a group.
    """
    shape, genes = (groups.max() + 1, donors.max() + 1), np.arange(len(molecules))[:, None]
    counts, sizes = np.zeros((len(molecules), *shape)), np.zeros(shape)
    counts[:, groups, donors], sizes[groups, donors] = molecules, exposures
    averages = counts.sum(axis=2) / sizes.sum(axis=1)
    # A donor without cells of a group shows nothing of it, and is taken for an average one.
    rates = np.where(sizes > 0, counts / np.maximum(sizes, _TINY), averages[..., None])
    others = (counts.sum(axis=1)[:, donors] - molecules) / sizes.sum(axis=0)[donors]
    fields, ranked = {_AMBIENT: share * others}, np.argsort(-averages, axis=1, kind="stable")
    own_rank = np.argsort(ranked, axis=1)[:, groups]
    for rank, name in enumerate(_CELLS[: shape[0] - 1]):
        fields[name] = rates[genes, ranked[genes, rank + (own_rank <= rank)], donors]
    own = averages[:, groups]
    return {name: each / np.where(own > 0, own, np.inf) for name, each in fields.items()}


def is_faint(records: Records, trait: Trait, groups: Sequence[IntArray]) -> BoolArray:
    """Return whether leaks could be much of one gene's trait in each group, given their units."""
    if _AMBIENT not in (records.dtype.names or ()):
        return np.zeros(len(groups), bool)
    starts, units = np.cumsum([0, *map(len, groups)]), np.concatenate(groups)
    ambient, cells = (
        np.add.reduceat(records[name][units], starts[:-1], dtype=float) / np.diff(starts)
        for name in (_AMBIENT, _CELLS[0])
    )
    return np.maximum(ambient, MISLABELLED * cells ** (1 + trait.of_spread)) >= _FAINT


def leak_rows(records: Records, trait: Trait) -> list[FloatArray]:
    """Return a trait's course (genes, donors) under each source that the records have."""
    if _AMBIENT not in (names := records.dtype.names or ()):
        return []
    weights = np.nan_to_num(1 / records[f"{trait.name}_noise"].astype(float))
    weights /= weights.sum(axis=1, keepdims=True)

    def average(values: FloatArray) -> FloatArray:
        return np.vecdot(np.nan_to_num(values), weights)[:, None]

    def capped(added: FloatArray, most: FloatArray | float) -> FloatArray:
        """A leak cannot have brought more than there is."""
        return added * np.minimum(most / np.maximum(average(added), _TINY), 1)

    ambient, *cells = (records[name].astype(float) for name in (_AMBIENT, *_CELLS) if name in names)
    level = average(shifted := np.exp(records[MEAN.name].astype(float)))  # of r + c
    if trait == MEAN:
        leaks = (capped(each, 1) for each in (ambient, *(MISLABELLED * each for each in cells)))
        lowest = np.nanmin(shifted, axis=1, keepdims=True)
        return [np.log(np.maximum(level + each - average(each), lowest)) for each in leaks]

    r, seen = shifted / level, np.maximum(average(records[trait.name].astype(float)), 0)
    added = [MISLABELLED * ((each - r) ** 2 + _SOURCE_DISPERSION * each**2) for each in cells]
    if trait == VARIANCE:
        return [capped(each, seen) for each in added]
    diluted = np.maximum(1 - capped(ambient, 1) / r, 0) ** 2
    diluted *= seen / np.maximum(average(diluted), _TINY)
    return [diluted, *(capped(each / r**2, seen) for each in added)]
