"""Traits as a phenotype BED file, and their covariates, as tensorQTL and QTLtools take them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from varqtl.arrays import FloatArray
from varqtl.association.least_squares import covariate_basis
from varqtl.results.exports.destination import Destination, indexed_text
from varqtl.results.tables import write_tsv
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
