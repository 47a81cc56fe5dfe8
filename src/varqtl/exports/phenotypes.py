"""Traits as a phenotype BED file, and their covariates, as tensorQTL and QTLtools take them.

BED files leave out the genes that varqtl would not test, and a donor that lacks a value gets the
gene's mean. Columns are named for the samples of the scan's genotypes, and a sample that serves
several donors stands for the one with most cells. Without a scan they are the donors' ids.
Chromosomes have `chr` if the genotypes do, unless `--chr-prefix` or `--no-chr-prefix` says
otherwise; PLINK's 23 is written X.

The covariates' rows are uncorrelated. They span the scan's covariates, and the leading principal
components in place of its factors, less any that one part of the genome makes. Donors with too few
cells for a fit are left out of both files, unless under 20 would remain, since other tools weigh
all donors alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from varqtl.arrays import FloatArray
from varqtl.errors import InputError
from varqtl.exports.destination import Destination, indexed_text, with_prefix
from varqtl.folder.tables import write_tsv
from varqtl.readers.genes import locate_genes
from varqtl.readers.genome import find_numbering, recorded_numbering
from varqtl.readers.genotypes import open_genotypes
from varqtl.readers.matching import match_donors
from varqtl.results import Results
from varqtl.scan.store import Group
from varqtl.stats.regression.covariates import MIN_DONORS
from varqtl.stats.regression.least_squares import covariate_basis
from varqtl.stats.traits.kinds import KINDS
from varqtl.stats.traits.methods import DEFAULT_METHOD, METHODS
from varqtl.stats.traits.records import enough_molecules
from varqtl.wording import counted

LAYOUTS = ("tensorqtl", "qtltools")


def export_phenotypes(
    genes: pd.DataFrame,
    samples: Sequence[str],
    values: FloatArray,
    layout: str,
    labels: tuple[str, str, str],
    destination: Destination,
    remark: str = "",
) -> None:
    """Write `values` (genes, samples). `labels` are the file's stem, the group and the trait."""
    stem, group, trait = labels
    path = destination.new(f"{stem}.{trait}.{layout}.bed.gz", layout, group, trait)
    missing = np.isnan(values)
    reasons = genes["problem"].astype(object)
    reasons = reasons.mask(reasons.isna() & missing.all(axis=1), "too_few_molecules")
    wanted = reasons.isna().to_numpy()
    order = genes.reset_index(drop=True)[wanted].sort_values(["chromosome", "tss", "gene_id"]).index
    genes, values, missing = genes.iloc[order], values[order], missing[order]
    # tensorQTL takes no missing value, and QTLtools would fill in the same mean.
    values = np.where(missing, np.nanmean(values, axis=1, keepdims=True), values)
    tss = genes["tss"].to_numpy(np.int64)
    leading = {
        "#chr": genes["chromosome"],
        "start": tss - 1,
        "end": tss,
        "phenotype_id": genes["gene_id"],
    }
    if layout == "qtltools":
        leading |= {
            "gene_id": genes["gene_id"],
            "strand": genes["strand"].where(genes["strand"] == "-", "+"),
        }
    header = [*leading, *samples]
    columns = [pa.array(column) for column in (*leading.values(), *values.T)]
    with indexed_text(path, header, preset="bed") as write:
        write(pa.Table.from_arrays(columns, names=header))
    note = f"{counted(len(genes), 'gene')}."
    if left_out := [f"{n:,} {why.replace('_', ' ')}" for why, n in reasons.value_counts().items()]:
        note += f" Left out: {', '.join(left_out)}."
    if missing.any():
        note += f" The gene's mean stands in for {counted(int(missing.sum()), 'missing value')}."
    destination.note(path, f"{note} {remark}".rstrip())


def export_covariates(
    samples: Sequence[str],
    basis: FloatArray,
    labels: tuple[str, str, str],
    destination: Destination,
) -> None:
    """Write the covariates of an orthonormal `basis` (samples, rank) that holds the intercept."""
    # Both tools add an intercept of their own, and refuse or mistreat a second one.
    covariates = covariate_basis(basis)[:, 1:] * np.sqrt(len(samples))
    if not (count := covariates.shape[1]):
        return
    stem, group, trait = labels
    path = destination.new(f"{stem}.{trait}.covariates.tsv", "covariates", group, trait)
    names = pa.array([f"covariate{number + 1}" for number in range(count)])
    write_tsv(pa.Table.from_arrays([names, *map(pa.array, covariates)], ["id", *samples]), path)
    destination.note(path, f"The span of the scan's {counted(count, 'covariate')}.")


@dataclass(frozen=True)
class TraitExport:
    results: Results
    positions: pd.DataFrame  # of the store's genes, in its order
    samples: dict[str, str] | None  # by donor, if they are known

    @classmethod
    def of(cls, results: Results, genes: Any, chr_prefix: bool | None) -> "TraitExport":
        ids = results.store.genes[["gene_id", "symbol"]]
        if genes is not None:
            located, scan = locate_genes(genes, ids), results.folder.finished("map")
            own = find_numbering(located.extents, {}, located.build)
            table = (recorded_numbering(scan) if scan else own).applied(located.table)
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
            # Other tools weigh all donors alike, and are better off without the noisiest.
            kept = store.units["usable"].to_numpy()[scanned.units]
            units = scanned.units[kept := kept | (kept.sum() < MIN_DONORS)]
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
                basis = scanned.adjustments[trait].fixed[kept][names.index]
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
