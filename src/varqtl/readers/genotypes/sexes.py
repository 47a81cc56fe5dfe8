"""The donors' sex, as the inputs state it; and men's dosages on X, where these run from 0 to 1."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from varqtl.arrays import BoolArray, FloatArray
from varqtl.readers.columns import as_ids, first_column
from varqtl.readers.genome import may_be_haploid, single_x
from varqtl.readers.genotypes import Genotypes
from varqtl.readers.genotypes.blocks import GenotypeFile, Piece, Regions, VariantBlock

_ONE_COPY = 1.02
_LINKED_BASES = 250_000
_DOUBT = 1e-6
_MALE = ["m", "male", "man", "xy"]


def stated_sexes(
    samples: Mapping[str, str], genotypes: Genotypes, tables: Iterable[pd.DataFrame]
) -> dict[str, FloatArray]:
    """Return, by source, 0, 1 or NaN for each donor of `samples`. Tables are indexed by donor."""
    found = {}
    if sexes := genotypes.parts[0].sexes:
        found["the list of samples"] = _two_codes(pd.Series(sexes)[list(samples.values())])
    for table in tables:
        if column := sex_column(table):
            found[f"the column {column}"] = _two_codes(table[column].reindex(list(samples)))
    return found


def _two_codes(values: pd.Series) -> FloatArray:
    """Number the two commonest labels. Any other, such as PLINK's 0, is unknown."""
    labels = as_ids(values)
    common = labels[labels != ""].value_counts().index[:2]
    return np.where(labels.isin(common), common.get_indexer(labels), np.nan)


def with_men_doubled(
    genotypes: Genotypes, samples: dict[str, str], tables: Iterable[pd.DataFrame]
) -> Genotypes:
    """`samples` has each donor's sample, and `tables`, indexed by donor, may give their sex."""
    unclear = [part for part in genotypes.parts if not part.shows_ploidy]
    highest, doubt = _survey(unclear, list(samples.values()))
    men = highest <= _ONE_COPY
    if not highest.any() or not men.any():
        return genotypes
    evidence = "along X"
    if doubt > _DOUBT:
        sexes = (as_ids(t[c].reindex(list(samples))) for t in tables if (c := sex_column(t)))
        if (sex := next(sexes, None)) is None:
            note = (
                "The dosages on X show no ploidy, and are read as they are. If men's run from 0 "
                "to 1, give a covariate named sex."
            )
            return replace(genotypes, notes=[*genotypes.notes, note])
        men, evidence = _men_by_sex(sex, highest), "in anyone of their sex"
        if not men.any():
            return genotypes
    doubled = frozenset(np.array(list(samples.values()), object)[men])
    parts = [
        part
        if part.shows_ploidy
        else replace(part, pieces=partial(_pieces, part.pieces, doubled, genotypes.build))
        for part in genotypes.parts
    ]
    note = f"The dosages of {men.sum():,} donors on X are doubled: they never pass 1 {evidence}."
    return replace(genotypes, parts=parts, notes=[*genotypes.notes, note])


def sex_column(table: pd.DataFrame) -> str | None:
    return first_column(table, ["sex", "gender", "donor_sex", "genetic_sex", "male", "female"])


def _survey(parts: list[GenotypeFile], samples: list[str]) -> tuple[FloatArray, float]:
    """Return each sample's highest dosage, and the chance that two copies of X would not pass 1.

    X is read until that chance is small. It is that of being homozygous for none of the commonest
    ALTs, one from each stretch of linked bases.
    """
    regions = {"X": np.array([[single_x("GRCh38")[0], single_x("GRCh37")[1]]])}
    pieces = (piece for part in parts for piece in part.pieces(regions))
    highest, commonest, doubt = np.zeros(len(samples)), np.zeros(1000), 1.0
    for block in (block for piece in pieces for block in piece.read(samples)):
        dosages = np.nan_to_num(block.dosages)
        highest = np.maximum(highest, dosages.max(axis=0, initial=0))
        stretches = block.variants["position"].to_numpy(int) // _LINKED_BASES
        np.maximum.at(commonest, stretches, dosages.mean(axis=1) / 2)
        # The cap keeps any one variant from settling it.
        if (doubt := float(np.prod(1 - np.minimum(commonest, 0.7) ** 2))) <= _DOUBT:
            break
    return highest, doubt


def _men_by_sex(sex: pd.Index, highest: FloatArray) -> BoolArray:
    """Numbers for the sexes differ between studies, so men's is the one that stays within 1."""
    labels = sex.str.lower()
    peaks = pd.Series(highest).groupby(labels).max().drop("", errors="ignore")
    low = peaks.index[peaks <= _ONE_COPY]
    if labels.isin(_MALE).any():
        return labels.isin(low.intersection(_MALE))
    return labels.isin(low if len(peaks) == 2 and len(low) == 1 else [])


def _pieces(
    pieces: Callable[[Regions], list[Piece]],
    men: frozenset[str],
    build: str | None,
    regions: Regions,
) -> list[Piece]:
    return [_Doubled(piece, men, build) for piece in pieces(regions)]


@dataclass(frozen=True)
class _Doubled:
    piece: Piece
    men: frozenset[str]
    build: str | None

    def read(self, samples: Sequence[str]) -> Iterator[VariantBlock]:
        men = np.array([sample in self.men for sample in samples])
        for block in self.piece.read(samples):
            chromosomes = block.variants["chromosome"].to_numpy()
            single = may_be_haploid(chromosomes, block.variants["position"].to_numpy(), self.build)
            rows = np.flatnonzero(single & (chromosomes == "X"))
            # Without a build, the ends of that stretch may be pseudoautosomal after all.
            rows = rows[~(block.dosages[np.ix_(rows, men)] > _ONE_COPY).any(axis=1)]
            block.dosages[np.ix_(rows, men)] = (2 * block.dosages[np.ix_(rows, men)]).clip(0, 2)
            yield replace(block, values=block.dosages)
