"""On real expression, a meta-analysis finds the genes of one scan, and holds when shuffled."""

import tempfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd

import varqtl
from verification.findings import Finding, is_calibrated, rates
from verification.meta_power import SPLITS

COVARIATES, SHUFFLES = 5, 3


class Bulk:
    """GEUVADIS, of which any people can be scanned as a cohort."""

    def __init__(self, settings, folder, genes=None, covariates=COVARIATES):
        self.settings, self.folder, data = settings, folder, settings.data / "geuvadis_chr22"
        self.genotypes, self.file = (
            data / "genotypes.chr22.vcf.gz",
            data / "genes.50percent.chr22.bed.gz",
        )
        self.bed = pd.read_csv(self.file, sep="\t", nrows=6 if settings.tiny else genes)
        self.people = list(self.bed.columns[6:])
        table = pd.read_csv(data / "genes.covariates.pc50.txt.gz", sep=r"\s+", index_col=0)
        self.covariates = table[:covariates].set_axis([f"c{n}" for n in range(covariates)])

    def scan(self, people, genotyped_as=None, **options):
        out, names = (
            Path(tempfile.mkdtemp(dir=self.folder)),
            people if genotyped_as is None else genotyped_as,
        )
        bed = self.bed.iloc[:, :6].join(self.bed[people].set_axis(names, axis=1))
        bed.to_csv(out / "genes.bed", sep="\t", index=False)
        covariates = self.covariates[people].set_axis(names, axis=1).T.reset_index(names="donor")
        options |= {"genotypes": self.genotypes, "kinship": "none"}
        options |= {"covariates": covariates} if len(self.covariates) else {}
        options |= {"threads": self.settings.threads, "no_report": True}
        return varqtl.map(phenotypes=out / "genes.bed", out=out / "scan", pcs=0, **options)

    def meta(self, cohorts):
        out = tempfile.mkdtemp(dir=self.folder)
        return varqtl.meta(cohorts, out=out, no_report=True, threads=self.settings.threads)


def _shuffled_cells(settings, folder):
    """OneK1K's genotypes are shuffled already, and its counts are low."""
    data, options = settings.data / "onek1k_cells", {"threads": settings.threads, "no_report": True}
    cells = anndata.read_h5ad(data / "counts.h5ad")[:, : 60 if settings.tiny else None]
    cohorts = [
        varqtl.run(
            cells[cells.obs["donor"].isin(own).to_numpy()].copy(),
            donor="donor",
            size_factor="total_molecules",
            genotypes=data / "genotypes.permuted.vcf.gz",
            genes=settings.data / "gene_coords" / "genes.GRCh37.tsv.gz",
            window=1_000_000,
            model="nb",
            out=folder / f"cells{number}",
            **options,
        )
        for number, own in enumerate(np.split(np.unique(cells.obs["donor"]), 2))
    ]
    return varqtl.meta(cohorts, out=folder / "cells", **options).qtls.dropna(subset="p_beta")


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    rows, verdicts, rng = [], [], np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        study = Bulk(settings, Path(name))
        whole = len(study.scan(study.people).hits)
        for split in settings.grid(*SPLITS):
            cohorts = np.split(rng.permutation(study.people), np.cumsum(SPLITS[split])[:-1])
            pooled = study.meta([study.scan(own, permutations=100) for own in cohorts])
            null = pd.concat(
                study.meta(
                    [study.scan(own, rng.permutation(own), permutations=100) for own in cohorts]
                )
                .qtls["p_beta"]
                .dropna()
                for _ in range(1 if settings.tiny else SHUFFLES)
            )
            rows.append({"data": "GEUVADIS", "cohorts": split, "eGenes, one scan": whole})
            rows[-1] |= {
                "`meta`": len(pooled.hits),
                "shuffled tests": len(null),
                "their rates": rates(null),
            }
            verdicts.append(is_calibrated(null))
        if not settings.tiny:
            for trait, own in _shuffled_cells(settings, Path(name)).groupby("trait"):
                rows.append(
                    dict.fromkeys(rows[0], "") | {"data": f"OneK1K, {trait}", "cohorts": "two"}
                )
                rows[-1] |= {"shuffled tests": len(own), "their rates": rates(own["p_beta"])}
                verdicts.append(is_calibrated(own["p_beta"]))
    return Finding(rows, all(verdicts))
