"""Count the true eGenes of varqtl, jaxQTL and tensorQTL, where the genes share hidden factors."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from timing import ONE_THREAD, VARQTL, measure

from varqtl.simulation.files import write_cohort

sys.path.insert(0, str(Path(__file__).parents[1]))
from verification import factor_cohorts as made

FDR, TESTED = 0.05, 600
COMPONENTS = {"simulated": (10, 20, 30), "Kang": (5, 10, 20), "OneK1K": (3, 5, 10)}
TENSORQTL = """
import glob, sys, pandas as pd, torch
from tensorqtl import cis, read_phenotype_bed
torch.set_num_threads(1)
def read(name): return pd.read_csv(f"{sys.argv[1]}/{name}.tsv", sep="\\t", index_col=0)
tables = list(map(read, ["dosages", "variants", "scores", "sites"]))
if sys.argv[2] == "exported":
    bed, covariates = (glob.glob(f"{sys.argv[1]}/export/*.mean.{k}*[zv]")[0] for k in "tc")
    tested = tables[3].index
    tables[2:] = [table[table.index.isin(tested)] for table in read_phenotype_bed(bed)]
    tables.append(pd.read_csv(covariates, sep="\\t", index_col=0).T)
else:
    tables.append(read(f"pcs{sys.argv[2]}"))
tables[1], tables[3] = tables[1].astype({"chrom": str}), tables[3].astype({"chr": str})
genes = cis.map_cis(*tables, nperm=1000, window=100_000, maf_threshold=0.05, seed=0, verbose=False)
genes["pval_beta"].to_csv(sys.argv[3])
"""


def cohorts(tiny):
    rng = np.random.default_rng(1)
    genetics = made.Genetics.draw(100, *((150, 12, 0.6) if tiny else (5000, TESTED, 0.2)), rng)
    n_cells = np.rint(np.exp(rng.uniform(*np.log([10, 200]), 100))).astype(int)
    yield "simulated", made.simulated(genetics, n_cells, rng)
    data = Path(os.environ.get("VARQTL_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if data.is_dir() and not tiny:
        yield "Kang", made.thinned(*made.real_cells(data, "Kang", rng), 0.11, rng, 1, TESTED)
        yield "OneK1K", made.thinned(*made.real_cells(data, "OneK1K", rng), 0.4, rng, 1, TESTED)


def write_pseudobulk(cohort, components, work):
    """Write summed counts, their normal scores and those scores' principal components."""
    donors, tested = cohort.covariates.index, cohort.truth["gene_id"]
    members = pd.get_dummies(cohort.cells["donor"])[donors].to_numpy(float)
    genes = cohort.genes.set_index("gene_id")
    sums = pd.DataFrame(cohort.counts.T @ members, genes.index, donors).astype(int)
    totals = cohort.cells["total_molecules"] @ members
    scores = stats.norm.ppf((stats.rankdata(sums / totals, axis=1) - 0.5) / len(donors))
    pcs = np.linalg.svd(scores - scores.mean(axis=1, keepdims=True), full_matrices=False)[2].T
    sites = genes.loc[tested].astype({"chromosome": int}).sort_values(["chromosome", "tss"])
    variants = cohort.variants.set_index("variant").set_axis(["chrom", "pos"], axis=1)
    tables = {
        "offsets": pd.DataFrame({"offset": np.log(totals)}, donors.rename("iid")),
        "scores": pd.DataFrame(scores, genes.index, donors).loc[sites.index],
        "sites": sites[["chromosome", "tss"]].set_axis(["chr", "pos"], axis=1),
        "variants": variants,
        "dosages": pd.DataFrame(cohort.dosages, variants.index, donors),
    }
    for k in components:
        tables[f"pcs{k}"] = pd.DataFrame(pcs[:, :k] * 10, donors.rename("iid")).add_prefix("pc")
    for name, table in tables.items():
        table.to_csv(work / f"{name}.tsv", sep="\t")
    bed = {"#Chr": sites["chromosome"], "start": sites["tss"] - 1, "end": sites["tss"]}
    bed = pd.DataFrame(bed).assign(Geneid=sites.index).join(sums)
    bed.to_csv(work / "sums.bed", sep="\t", index=False)


def ours(work):
    out = Path(tempfile.mkdtemp(dir=work))
    words = ["run", work / "counts.h5ad", "--donor", "donor", "--size-factor", "total_molecules"]
    words += ["--genotypes", work / "genotypes.vcf.gz", "--genes", work / "genes.tsv"]
    measure(*VARQTL, *words, "--traits", "mean", "--no-report", "--threads", 1, "--out", out)
    shutil.rmtree(work / "export", ignore_errors=True)
    (work / "tensorqtlexported.csv").unlink(missing_ok=True)
    measure(*VARQTL, "export", out, "--format", "tensorqtl", "--out", work / "export")
    return pd.read_csv(out / "qtls.tsv", sep="\t", index_col="gene_id")["p_beta"]


def jaxqtl(program, pcs, work):
    """Its negative binomial score test on summed counts, with SPA and ACAT."""
    words = ["cis", "--vcf", work / "genotypes.vcf.gz", "--pheno", work / "sums.bed"]
    words += ["--covar", work / f"pcs{pcs}.tsv", "--offset", work / "offsets.tsv", "--spa"]
    words += ["--acat", "--window", 100_000, "--maf", 0.05, "--out", work / f"jaxqtl{pcs}_"]
    if not list(work.glob(pattern := f"jaxqtl{pcs}_*.parquet*")):
        measure(program, *words, **ONE_THREAD)
    return pd.read_parquet(next(work.glob(pattern))).set_index("phenotype_id")["pvalue_adj"]


def tensorqtl(python, pcs, work):
    if not (out := work / f"tensorqtl{pcs}.csv").exists():
        measure(python, "-c", TENSORQTL, work, pcs, out, **ONE_THREAD)
    return pd.read_csv(out, index_col=0)["pval_beta"]


def judged(pvalues, planted):
    """Return the true eGenes at a true FDR of 5%, and the true and false ones at a nominal 5%."""
    pvalues = pvalues.reindex(planted.index).fillna(1)
    false = (~planted[pvalues.sort_values().index]).cumsum().to_numpy()
    ranks = np.arange(1, len(false) + 1)
    found = stats.false_discovery_control(pvalues) <= FDR
    most = np.max((ranks - false)[false <= FDR * ranks], initial=0)
    return most, found[planted].sum(), found[~planted].sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jaxqtl", metavar="PROGRAM", help="the path of the `jaxqtl` command")
    parser.add_argument("--tensorqtl", metavar="PYTHON", help="an interpreter that has tensorQTL")
    parser.add_argument("--keep", type=Path, help="a folder in which the peers' results stay")
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    options = parser.parse_args()
    peers = {"jaxQTL": (jaxqtl, options.jaxqtl), "tensorQTL": (tensorqtl, options.tensorqtl)}
    print("| cells | tool | true eGenes at a true FDR of 5% | at its own 5% | false ones there |")
    print("| --- | --- | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as temporary:
        for name, cohort in cohorts(options.tiny):
            (work := (options.keep or Path(temporary)) / name).mkdir(parents=True, exist_ok=True)
            write_cohort(cohort, work)
            write_pseudobulk(cohort, COMPONENTS[name], work)
            planted = cohort.truth.set_index("gene_id")["effect"] != 0
            rows = {"varqtl": judged(ours(work), planted)}
            for peer, (run, path) in peers.items():
                for k in COMPONENTS[name] if path else ():
                    rows[f"{peer}, {k} components"] = judged(run(path, k, work), planted)
            if options.tensorqtl:
                exported = tensorqtl(options.tensorqtl, "exported", work)
                rows["tensorQTL, on varqtl's export"] = judged(exported, planted)
            for tool, counts in rows.items():
                print(f"| {name} | {tool} | {' | '.join(map(str, counts))} |", flush=True)


if __name__ == "__main__":
    main()
