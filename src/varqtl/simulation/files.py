"""Write a simulated cohort as the files that a real study would bring."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
import pysam

from varqtl.arrays import IntArray
from varqtl.simulation.cohort import Cohort
from varqtl.simulation.gwas import simulate_gwas

FILES = {
    "cells": "counts.h5ad",
    "genotypes": "genotypes.vcf.gz",
    "genes": "genes.tsv",
    "covariates": "covariates.tsv",
    "truth": "truth.tsv",
    "gwas": "gwas.tsv",
    "gwas_truth": "gwas_truth.tsv",
}
INTERACTIONS, FURTHER = "interactions_truth.tsv", "further_truth.tsv"
_CALLS = np.array([b"\t0/0", b"\t0/1", b"\t1/1", b"\t./."], "S4")


def as_anndata(cohort: Cohort) -> anndata.AnnData:
    """Return the cells, with each donor's true traits in `varm`, in the order of their ids."""
    return anndata.AnnData(
        cohort.counts,
        obs=cohort.cells.set_axis(cohort.cells.index.astype(object)),
        var=pd.DataFrame(index=pd.Index(list(cohort.genes["gene_id"]), dtype=object)),
        varm={"true_mean": cohort.means, "true_dispersion": cohort.dispersions},
    )


def write_cohort(cohort: Cohort, folder: Path) -> None:
    as_anndata(cohort).write_h5ad(folder / FILES["cells"])
    write_vcf(
        folder / FILES["genotypes"],
        list(cohort.covariates.index),
        [(cohort.variants, cohort.dosages)],
    )
    cohort.genes.drop(columns="tss").to_csv(folder / FILES["genes"], sep="\t", index=False)
    cohort.covariates.to_csv(folder / FILES["covariates"], sep="\t")
    cohort.truth.to_csv(folder / FILES["truth"], sep="\t", index=False)
    if len(cohort.interactions):
        cohort.interactions.to_csv(folder / INTERACTIONS, sep="\t", index=False)
    if len(cohort.further):
        cohort.further.to_csv(folder / FURTHER, sep="\t", index=False)


def write_gwas(cohort: Cohort, seed: int, folder: Path) -> None:
    for name, table in zip(("gwas", "gwas_truth"), simulate_gwas(cohort, seed), strict=True):
        table.to_csv(folder / FILES[name], sep="\t", index=False, float_format="%.6g")


def write_vcf(
    path: Path, samples: Sequence[str], blocks: Iterable[tuple[pd.DataFrame, IntArray]]
) -> None:
    """Write sorted blocks of variants and their calls (−1 for missing), bgzipped and indexed."""
    header = [
        "##fileformat=VCFv4.2",
        *(f"##contig=<ID={number}>" for number in range(1, 23)),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "\t".join(
            ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples]
        ),
    ]
    fastest: Any = "wb1"  # htslib reads the digit as the level of compression.
    with pysam.BGZFile(str(path), fastest, None) as file:
        file.write("\n".join([*header, ""]).encode())
        for variants, calls in blocks:
            for site, row in zip(variants.itertuples(), calls, strict=True):
                fixed = f"{site.chromosome}\t{site.position}\t{site.variant}\tA\tG\t.\tPASS\t.\tGT"
                file.write(fixed.encode() + _CALLS[row].tobytes() + b"\n")
    pysam.tabix_index(str(path), preset="vcf", force=True)
