"""Refusing genotypes that were merged badly: with a variant twice, or no reference calls."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from varqtl.arrays import IntArray
from varqtl.errors import InputError
from varqtl.readers.files import examples
from varqtl.readers.genotypes import Genotypes
from varqtl.readers.genotypes.blocks import FAR, GenotypeFile, Regions

_VARIANTS = 1000
_MIN_CALLS = 100


def refuse_overlaps(parts: list[GenotypeFile], regions: Regions) -> None:
    """Compare the files' variants in the regions, reading only where two files may have some."""
    seen: list[tuple[GenotypeFile, pd.Index]] = []
    for part in parts:
        contested = _contested(part, [other for other in parts if other is not part], regions)
        own: list[IntArray] = [np.empty(0, np.uint64)]
        for piece in part.pieces(contested) if contested else ():
            for block in piece.read(part.samples[:1]):
                own.append(_keys(block.variants))
                for other, known in seen:
                    if (twice := known.get_indexer(own[-1]) >= 0).any():
                        row = block.variants.iloc[twice.argmax()]
                        raise InputError(
                            f"{part.files[0]}: has the variant {row['variant']} at "
                            f"{row['chromosome']}:{row['position']:,}, and so has "
                            f"{other.files[0]}. Give files that do not overlap, or join them with "
                            "bcftools concat --allow-overlaps --rm-dups exact."
                        )
        seen.append((part, pd.Index(np.unique(np.concatenate(own)))))


def _contested(part: GenotypeFile, others: list[GenotypeFile], regions: Regions) -> Regions:
    """Narrow the regions to the stretch of each chromosome that the file may share with others."""
    contested = {}
    for chromosome, intervals in regions.items():
        start, end = _extent(part, chromosome)
        extents = (_extent(other, chromosome) for other in others)
        common = [(max(start, first), min(end, last)) for first, last in extents]
        if common := [(first, last) for first, last in common if first <= last]:
            start, end = min(first for first, _ in common), max(last for _, last in common)
            inside = intervals[(intervals[:, 0] <= end) & (intervals[:, 1] >= start)]
            if len(inside):
                contested[chromosome] = inside.clip(start, end)
    return contested


def _extent(part: GenotypeFile, chromosome: str) -> tuple[int, int]:
    """Return the first and last position that the file may have, in reverse if it has none."""
    if part.span:
        return part.span[1:] if part.span[0] == chromosome else (FAR, 0)
    return (0, FAR) if part.chromosomes is None or chromosome in part.chromosomes else (FAR, 0)


def _keys(variants: pd.DataFrame) -> IntArray:
    """Hash each variant's place and alleles. Formats differ in ids, and in which allele is ALT."""
    alleles = np.sort(variants[["ref", "alt"]].to_numpy(object), axis=1)
    table = variants[["chromosome", "position"]].assign(one=alleles[:, 0], other=alleles[:, 1])
    return pd.util.hash_pandas_object(table.astype({"position": np.int64}), index=False).to_numpy()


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
