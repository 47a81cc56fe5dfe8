"""Scan for dispersion where the genotypes are shuffled and change nothing but the mean."""

from collections.abc import Iterator

import numpy as np

from varqtl.arrays import IntArray
from varqtl.association.prepared import Adjustment, prepare_trait
from varqtl.association.scan import WindowTest
from varqtl.association.variants import Panel
from varqtl.traits.expression import Expression
from varqtl.traits.kinds import DISPERSION
from varqtl.traits.methods import METHODS
from varqtl.traits.thinning import CONTROL_EFFECT


def control_pvalues(
    cells: Expression,
    units: IntArray,
    adjustment: Adjustment,
    window: Panel,
    test: WindowTest,
    rng: np.random.Generator,
) -> Iterator[tuple[str, float]]:
    """Yield each method that can test one gene in the donors `units`, with its `p_beta`."""
    shuffled = window.shuffled(rng.permutation(len(units)))
    causal = shuffled.dosages_of([rng.choice(shuffled.rows)])[0]
    thinned = cells.thinned(units, np.exp(CONTROL_EFFECT * causal), rng)
    for name, method in METHODS.items():
        trait = prepare_trait(method(thinned)[0, units], DISPERSION, adjustment)
        if not isinstance(result := test.scan(trait, shuffled, rng), str):
            yield name, result.p_beta
