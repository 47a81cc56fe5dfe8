"""Export traits and covariates under the names that the scan's genotypes use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from varqtl.association.covariates import MIN_DONORS
from varqtl.errors import InputError
from varqtl.readers.genes import locate_genes
from varqtl.readers.genotypes import open_genotypes
from varqtl.readers.matching import match_donors
from varqtl.results.exports.destination import Destination, with_prefix
from varqtl.results.exports.phenotypes import export_covariates, export_phenotypes
from varqtl.results.opened import Results
from varqtl.results.store import Group
from varqtl.traits.kinds import KINDS
from varqtl.traits.methods import DEFAULT_METHOD, METHODS
from varqtl.traits.records import enough_molecules
from varqtl.wording import counted


@dataclass(frozen=True)
class TraitExport:
    results: Results
    positions: pd.DataFrame  # of the store's genes, in its order
    samples: dict[str, str] | None  # by donor, if they are known

    @classmethod
    def of(cls, results: Results, genes: Any, chr_prefix: bool | None) -> "TraitExport":
        ids = results.store.genes[["gene_id", "symbol"]]
        if genes is not None:
            table = locate_genes(genes, ids).table
        else:
            table = ids[["gene_id"]].merge(results.scan.genes)
        samples, prefixed = _names_in_genotypes(results)
        if prefixed if chr_prefix is None else chr_prefix:
            table = table.assign(chromosome=with_prefix(table["chromosome"]))
        return cls(results, table, samples)

    def write(
        self,
        group: Group,
        stem: str,
        traits: Sequence[str],
        layouts: Sequence[str],
        destination: Destination,
    ) -> None:
        """Write a group's traits as they were scanned or, with no scan, as they would be."""
        store, partitions = self.results.store, range(self.results.store.n_partitions)
        scanned = self.results.folder.finished("map") and self.results.scan.group(group.name)
        if scanned:
            units = scanned.units
            blocks = [self.results.scan.partition(index)[:, units] for index in partitions]
        else:
            units = group.units.start + np.flatnonzero(group.usable)
            cells = (next(store.expression(index, groups=[group])) for index in partitions)
            blocks = [METHODS[DEFAULT_METHOD](each)[:, group.usable] for each in cells]
        if not len(units):
            return
        records = np.vstack(blocks)
        names, remark = self._columns(store.units.iloc[units].reset_index(drop=True))
        for trait in traits:
            testable = enough_molecules(records, KINDS[trait])
            values = np.where(testable[:, None], records[trait][:, names.index], np.nan)
            labels = stem, group.name, trait
            for layout in layouts:
                export_phenotypes(
                    self.positions, list(names), values, layout, labels, destination, remark
                )
            if scanned and trait in scanned.adjustments:
                basis = scanned.adjustments[trait].basis[names.index]
                export_covariates(list(names), basis, labels, destination)

    def _columns(self, units: pd.DataFrame) -> tuple[pd.Series, str]:
        """Return the name of each unit that gets a column, and what the listing says of them."""
        if self.samples is None:
            return units["donor"], "Columns are donors: check that the genotypes name them so."
        by_cells = units.sort_values("n_cells", ascending=False, kind="stable")
        names = by_cells["donor"].map(self.samples).drop_duplicates().sort_index()
        if not (spare := len(units) - len(names)):
            return names, ""
        return names, f"Left out {counted(spare, 'donor')} whose sample serves one with more cells."


def _names_in_genotypes(results: Results) -> tuple[dict[str, str] | None, bool]:
    """Return each donor's sample, and whether chromosomes start with chr."""
    if not (scan := results.folder.finished("map")):
        return None, False
    recorded = scan["inputs"]["genotypes"]
    if (file := results.scan.path / "donors.parquet").exists():
        return pd.read_parquet(file).set_index("donor")["sample"].to_dict(), recorded["chr_prefix"]
    # A scan of 0.1.0 did not keep them, so they come from its genotypes, if those are still there.
    try:
        genotypes = open_genotypes(recorded["given"])
        donors = sorted(set(results.store.units["donor"]))
        samples = match_donors(donors, genotypes, source=results.name, minimum=MIN_DONORS)
    except InputError:
        return None, recorded["chr_prefix"]
    whole = samples.keys() >= set(results.scan.genotypes.samples)
    return samples if whole else None, genotypes.parts[0].chr_prefix
