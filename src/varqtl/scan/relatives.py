"""Find the donors' kinship and ancestry, from markers in all the genotype files or from a file.

The markers are autosomal variants with a minor allele frequency of 5% or more, taken evenly from
all the files: those among 4,000 records at first, and up to 10,000 if that shows anything or too
little. In a larger file, which ones can depend on the format. A VCF in ordinary gzip, or a BCF with
no index, has to be read through for this.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from varqtl import interrupts
from varqtl.arrays import FloatArray, IntArray
from varqtl.calls import as_calls
from varqtl.errors import InputError
from varqtl.readers.genotypes import Genotypes
from varqtl.readers.kinship import KinshipFile
from varqtl.stats.kinship.agreement import hold_against
from varqtl.stats.kinship.families import Families
from varqtl.stats.kinship.kinship import Kinship
from varqtl.stats.kinship.markers import FEWEST, WANTED, Markers, are_common
from varqtl.stats.kinship.structure import Structure, find_structure
from varqtl.stats.kinship.swaps import sex_from_heterozygosity

_NOT_AUTOSOMES = ["X", "Y", "MT", "Z", "W", "0"]
_FIRST_RECORDS, _MOST_RECORDS = 4_000, 300_000


@dataclass(frozen=True)
class Relatives:
    """One row per genotyped donor, in the order of `ScanInputs.samples`."""

    kinship: Kinship
    components: FloatArray
    x_sex: FloatArray  # 1 for two X chromosomes, 0 for one, or NaN
    facts: dict[str, Any]

    def among(self, rows: IntArray) -> tuple[FloatArray, Families | None]:
        """Return the genotype components and the families of a group's donors."""
        kinship = self.kinship.among(rows)
        relationship = kinship.close if kinship.dense is None else kinship.dense
        return self.components[rows], Families.of(relationship)

    def table(self, donors: list[str]) -> pd.DataFrame:
        return pd.DataFrame(
            {"donor": donors, "family": self.kinship.families(), "x_sex": self.x_sex}
        )


class _Look(NamedTuple):
    structure: Structure
    markers: Markers | None  # if there are enough
    n_markers: int
    x_sex: FloatArray


def find_relatives(
    genotypes: Genotypes, donors: Mapping[str, str], source: str, file: KinshipFile | None
) -> Relatives:
    """`donors` has each one's sample. `source` is "auto", "none" or "file"."""
    rows, samples = pd.factorize(np.array(list(donors.values()), object))
    n, held = len(samples), {}
    structure = Structure.without_components("nothing", Kinship.unrelated(n))
    markers, n_markers, x_sex = None, 0, np.full(n, np.nan)
    if source != "none":
        structure, markers, n_markers, x_sex = _look(genotypes, list(samples))
    if file is not None:
        agreement = hold_against(file.kinship, structure, markers)
        if agreement.fault:
            raise InputError(
                f"{file.name}: the genotypes contradict this kinship: {agreement.fault}. Check "
                f"that it is whole, and that its {'ids' if file.has_ids else 'rows'} are those of "
                f"{genotypes.name}{'' if file.has_ids else ' in their order'}; or leave out "
                "--kinship, which takes it from the genotypes."
            )
        structure = agreement.structure
        held = {
            "file_checked": agreement.checked,
            "pairs_added": agreement.added,
            "pairs_removed": agreement.removed,
            "averaged": agreement.averaged,
        }
    kinship = structure.kinship.among(rows)
    if source == "none":
        kinship = Kinship.unrelated(len(rows))
    families = kinship.families()
    facts = {
        "source": source,
        "markers": n_markers,
        "checked": structure.checked,
        "components": structure.components.shape[1],
        **held,
        "dense": kinship.dense is not None,
        "pairs": kinship.count_pairs(),
        "families": int(families.max()),
        "related_donors": int(np.count_nonzero(families)),
        "repeated_samples": int((np.bincount(rows) > 1).sum()),
    }
    return Relatives(kinship, structure.components[rows], x_sex[rows], facts)


def _look(genotypes: Genotypes, samples: Sequence[str]) -> _Look:
    """Most cohorts need only a first look. More is read if that shows anything, or too little."""
    calls, chromosomes, n_read = _common_variants(genotypes, samples, _FIRST_RECORDS)
    has_more = n_read > 0.7 * _FIRST_RECORDS
    found = _structure(calls, chromosomes, hasty=has_more)
    if has_more and not found.structure.is_settled:
        records = min(6 * WANTED // 5 * n_read // max(len(calls), 1), _MOST_RECORDS)
        found = _structure(*_common_variants(genotypes, samples, records)[:2])
    return found


def _structure(calls: IntArray, chromosomes: pd.Index, hasty: bool = False) -> _Look:
    kept = np.flatnonzero(~chromosomes.isin(_NOT_AUTOSOMES))
    structure = Structure.without_components("nothing", Kinship.unrelated(calls.shape[1]))
    markers = None
    if (n_markers := min(len(kept), WANTED)) >= FEWEST:
        kept = kept[np.arange(n_markers) * len(kept) // n_markers]
        markers = Markers.of(calls[kept], chromosomes[kept].factorize()[0])
        structure = find_structure(markers, hasty)
    return _Look(structure, markers, n_markers, sex_from_heterozygosity(calls[chromosomes == "X"]))


def _common_variants(
    genotypes: Genotypes, samples: Sequence[str], records: int
) -> tuple[IntArray, pd.Index, int]:
    """Return calls (variants, samples) and chromosomes in genome order, and the records read."""
    calls: list[IntArray] = [np.empty((0, len(samples)), np.uint8)]
    chromosomes: list[str] = []
    positions: list[int] = []
    n_read = 0
    for piece in genotypes.spread(records):
        for block in piece.read(samples):
            interrupts.check()
            n_read += len(block.table) + len(block.skipped)
            common = are_common(own := as_calls(block.values))
            calls.append(own[common])
            chromosomes += block.variants["chromosome"].to_numpy()[common].tolist()
            positions += block.variants["position"].to_numpy()[common].tolist()
    sites = pd.DataFrame({"chromosome": chromosomes, "position": positions}).drop_duplicates()
    sites = sites.sort_values(["chromosome", "position"])
    return np.vstack(calls)[sites.index], pd.Index(sites["chromosome"], dtype=object), n_read
