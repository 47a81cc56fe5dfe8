"""Refusing genotypes whose reference calls were lost, as in VCFs of one sample each, merged."""

from collections.abc import Sequence

import numpy as np

from varqtl.errors import InputError
from varqtl.readers.files import examples
from varqtl.readers.genotypes import Genotypes
from varqtl.readers.genotypes.blocks import Regions

_VARIANTS = 1000
_MIN_CALLS = 100


def refuse_lost_reference_calls(
    genotypes: Genotypes, regions: Regions, samples: Sequence[str]
) -> None:
    """Look at the first variants, for all samples together and for each alone."""
    tally, n_variants = np.zeros((4, len(samples)), int), 0
    for block in (block for piece in genotypes.pieces(regions) for block in piece.read(samples)):
        dosages = block.dosages
        kinds = [np.isnan(dosages), dosages < 0.5, dosages == 1, dosages > 1.5]
        tally += np.array([kind.sum(axis=0, dtype=np.int32) for kind in kinds])
        if (n_variants := n_variants + len(dosages)) >= _VARIANTS:
            break
    missing, zero, one, two = np.column_stack([tally, tally.sum(axis=1)])
    calls = zero + one + two
    # PLINK 1 may count the other allele, and then it is the twos that are lost.
    lacking = (zero == 0) | ((two == 0) & (one > zero))
    lost = lacking & (calls >= _MIN_CALLS) & (missing >= calls / 4)
    if lost.any():
        who = "any sample" if lost[-1] else examples(np.array(samples)[lost[:-1]])
        raise InputError(
            f"{genotypes.name}: has many missing calls, but no 0/0 call for {who}, so the "
            "reference calls were lost, as when VCFs of one sample each are merged. Call the "
            "samples jointly or, if they were all sequenced deeply, merge them with bcftools "
            "merge --missing-to-ref."
        )
