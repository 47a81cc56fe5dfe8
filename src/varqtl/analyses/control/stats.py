"""Scan for dispersion where the genotypes are shuffled and change nothing but the mean."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from varqtl.arrays import FloatArray, IntArray
from varqtl.sparse import GeneCounts
from varqtl.stats.permutation.scan import WindowTest
from varqtl.stats.regression.prepared import Adjustment, prepare_trait
from varqtl.stats.regression.variants import Panel
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.foreign import Foreign
from varqtl.stats.traits.kinds import DISPERSION
from varqtl.stats.traits.methods import METHODS
from varqtl.stats.traits.thinning import CONTROL_EFFECT, contaminate


class Pool(NamedTuple):
    """A gene in the cells of all groups, and the shares of them to plant and to allow for."""

    counts: GeneCounts
    sizes: FloatArray
    planted: float
    allowed: float


def control_pvalues(
    cells: Expression,
    units: IntArray,
    pool: Pool,
    adjustment: Adjustment,
    window: Panel,
    test: WindowTest,
    rng: np.random.Generator,
) -> Iterator[tuple[str, float]]:
    """Yield each method that can test one gene in the donors `units`, with its `p_beta`."""
    shuffled = window.shuffled(rng.permutation(len(units)))
    causal = shuffled.dosages_of([rng.choice(shuffled.rows)])[0]
    planted = plant(cells, units, causal, pool, rng)
    for name, method in METHODS.items():
        trait = prepare_trait(method(planted)[0, units], DISPERSION, adjustment)
        if not isinstance(result := test.scan(trait, shuffled, int(rng.integers(2**63))), str):
            yield name, result.p_beta


def plant(
    cells: Expression,
    units: IntArray,
    causal: FloatArray,
    pool: Pool,
    rng: np.random.Generator,
    ambient: bool | None = None,
) -> Expression:
    """Thin each donor's own molecules, and then add foreign ones, which know no genotype.

    Those are `ambient` RNA, or else doublets. By default chance decides.
    """
    keep = np.exp(CONTROL_EFFECT * causal)
    sizes = cells.design.size_factors
    others = pool.counts.with_counts(rng.binomial(pool.counts.counts, keep.mean()))
    # Soup and doublets pull opposite ways, and together they could hide each other.
    ambient = rng.random() < 0.5 if ambient is None else ambient
    shares = (pool.planted, 0.0) if ambient else (0.0, pool.planted / 2)
    own = cells.thinned(units, keep, rng).counts
    foreign = Foreign.of(pool.allowed, others, pool.sizes)._replace(sizes=sizes)
    return dataclasses.replace(
        cells,
        counts=contaminate(own, sizes, (others, pool.sizes), *shares, rng),
        foreign=foreign if pool.allowed else None,
    )
