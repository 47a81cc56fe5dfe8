"""Find eQTLs in the same simulated counts with varqtl and with jaxQTL: genes found, and time."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from timing import ONE_THREAD, VARQTL, measure

from varqtl.simulation.cohort import simulate_cohort
from varqtl.simulation.files import write_cohort
from varqtl.simulation.recipe import Recipe


def write_study(genes, work):
    """Write a droplet study of 100 donors, in which a third of the genes have an eQTL."""
    design = {"cells": (10, 200), "molecules": (0.02, 2), "donor_sd": 0.2, "maf": (0.15, 0.5)}
    planted = {"mean_qtls": genes // 3, "dispersion_qtls": 0, "mean_effect": 0.22}
    cohort = simulate_cohort(
        Recipe(donors=100, genes=genes, variants=50, batches=1, **design, **planted)
    )
    write_cohort(cohort, work)
    donors = cohort.covariates.index
    members = pd.get_dummies(cohort.cells["donor"])[donors].to_numpy(int)
    sites = cohort.genes
    bed = {"#Chr": sites["chromosome"], "start": sites["tss"] - 1, "end": sites["tss"]}
    sums = pd.DataFrame(cohort.counts.T @ members, columns=donors)
    pd.DataFrame(bed | {"Geneid": sites["gene_id"]}).join(sums).to_csv(
        work / "sums.bed", sep="\t", index=False
    )
    offsets = pd.DataFrame({"offset": np.log(cohort.cells["total_molecules"] @ members)}, donors)
    for name, table in (("offsets", offsets), ("iid_covariates", cohort.covariates)):
        table.rename_axis("iid").to_csv(work / f"{name}.tsv", sep="\t")
    return pd.Series(sites["gene_id"].isin(cohort.truth["gene_id"]).to_numpy(), sites["gene_id"])


def ours(test, work):
    out = Path(tempfile.mkdtemp(dir=work))
    common = ["--threads", 1, "--out"]
    words = ["fit", work / "counts.h5ad", "--donor", "donor", "--size-factor", "total_molecules"]
    seconds = measure(*VARQTL, *words, *common, out / "fits").cpu_seconds
    words = ["map", out / "fits", "--genotypes", work / "genotypes.vcf.gz", "--no-report"]
    words += ["--genes", work / "genes.tsv", "--covariates", work / "covariates.tsv"]
    words += ["--traits", "mean", "--test", test]
    seconds += measure(*VARQTL, *words, *common, out / "scan").cpu_seconds
    return seconds, pd.read_csv(out / "scan/qtls.tsv", sep="\t", index_col="gene_id")["p_beta"]


def jaxqtl(program, test, work):
    out = Path(tempfile.mkdtemp(dir=work))
    words = ["cis", "--vcf", work / "genotypes.vcf.gz", "--pheno", work / "sums.bed"]
    words += ["--covar", work / "iid_covariates.tsv", "--offset", work / "offsets.tsv"]
    words += ["--window", 100_000, "--maf", 0.05, *test]
    cost = measure(program, *words, "--out", out / "genes", **ONE_THREAD)
    genes = pd.read_parquet(next(out.glob("*.parquet*")))
    return cost.cpu_seconds, genes.set_index("phenotype_id")["pvalue_adj"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jaxqtl", metavar="PROGRAM", help="the path of the `jaxqtl` command")
    parser.add_argument("--genes", type=int, default=300)
    parser.add_argument("--nperm", type=int, default=1000, help="jaxQTL's permutations")
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        planted = write_study(6 if options.tiny else options.genes, work)
        runs = {"varqtl": ours("summed", work)}  # This run pays for compilation.
        if not options.tiny:
            runs = {"varqtl": ours("summed", work), "varqtl, `--test best`": ours("best", work)}
        # Its negative binomial score test on summed counts, with each of its gene-level tests.
        tests = {"SPA and ACAT": ["--spa", "--acat"]}
        tests[f"{options.nperm:,} permutations"] = ["--nperm", options.nperm]
        for label, test in tests.items() if options.jaxqtl else ():
            runs[f"jaxQTL, {label}"] = jaxqtl(options.jaxqtl, test, work)
    print(
        f"| | of {planted.sum()} eGenes, found at 5% FDR | false ones "
        f"| of {(~planted).sum()} others, at p ≤ 0.05 | CPU seconds | × varqtl's |"
    )
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for label, (seconds, pvalues) in runs.items():
        pvalues = pvalues.reindex(planted.index).fillna(1)
        found = stats.false_discovery_control(pvalues) <= 0.05
        print(
            f"| {label} | {found[planted].sum()} | {found[~planted].sum()} "
            f"| {(pvalues[~planted] <= 0.05).mean():.1%} | {seconds:.1f} "
            f"| {seconds / runs['varqtl'][0]:.1f} |"
        )


if __name__ == "__main__":
    main()
