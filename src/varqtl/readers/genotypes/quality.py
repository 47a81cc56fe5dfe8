"""Setting aside the variants that failed their filter, or were imputed badly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from varqtl.arrays import BoolArray, FloatArray
from varqtl.readers.genotypes.blocks import Piece, VariantBlock

MIN_R2 = 0.3
_MIN_SAMPLES = 10  # Fewer may all have one genotype by chance.
# Minimac also says in FILTER where a variant came from.
_PASSED = {"PASS", ".", "0", "GENOTYPED", "GENOTYPED_ONLY", "TYPED", "TYPED_ONLY", "IMPUTED"}
# As Minimac, Beagle, IMPUTE and GLIMPSE, MaCH, and QCTOOL name it.
_R2 = r"(?:^|;)(?:R2|DR2|INFO|RSQ|INFO_SCORE)=(?P<r2>[-+.,\deE]*)"


def stated_quality(filters: pa.Array, infos: pa.Array) -> dict[str, pa.Array]:
    """Read FILTER and INFO. `r2` is text, as it may have a value for each ALT, or none."""
    kinds = filters.dictionary_encode()
    passed = pa.array([set(k.split(";")) <= _PASSED for k in kinds.dictionary.to_pylist()], "bool")
    r2 = pa.repeat("", len(infos))
    # Most files state no quality, which a search of the bytes shows sooner than the pattern.
    text = infos.buffers()[2].to_pybytes()
    if any(key in text for key in (b"R2=", b"INFO", b"RSQ=")):
        found = pc.struct_field(pc.extract_regex(infos, _R2), 0).cast(pa.string())
        r2 = found.fill_null("")
    return {"passed": passed.take(kinds.indices), "r2": r2}


def highest_r2(dosages: FloatArray) -> FloatArray:
    """Return the most that each row's imputation r² can be: 1 for calls, 0 for a constant guess.

    r² is the dosages' share of the genotypes' variance. The rest is the mean variance of a
    genotype given its dosage, which is at least f (1 − f) for a dosage with the fraction f.
    """
    called = ~np.isnan(dosages)
    n = np.maximum(called.sum(axis=1), 1)
    values = np.where(called, dosages, 0)
    fractions = values - np.floor(values)
    doubt = np.einsum("ij,ij->i", fractions, 1 - fractions) / n
    variance = np.einsum("ij,ij->i", values, values) / n - (values.sum(axis=1) / n) ** 2
    return 1 - doubt / np.maximum(variance.clip(0) + doubt, 1e-9)


@dataclass(frozen=True)
class Screened:
    piece: Piece
    min_r2: float
    keep_filtered: bool

    def read(self, samples: Sequence[str]) -> Iterator[VariantBlock]:
        for block in self.piece.read(samples):
            yield block.without(self._faults(block))

    def _faults(self, block: VariantBlock) -> dict[str, BoolArray]:
        faults = {}
        if not self.keep_filtered:
            # It stands for a deletion that starts further up, and has a record of its own.
            faults["spanning_deletion"] = np.asarray(pc.equal(block.table["alt"], "*"))
            faults["failed_filter"] = ~block.passed
        if self.min_r2 > 0:
            r2, unknown = block.r2.copy(), np.isnan(block.r2)
            if unknown.any() and block.values.shape[1] >= _MIN_SAMPLES:
                r2[unknown] = highest_r2(block.dosages[unknown])
            faults["below_min_r2"] = r2 < self.min_r2
        return faults
