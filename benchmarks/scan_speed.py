"""Time the whole `map --phenotypes` command on GEUVADIS chromosome 22, beside its peers."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import pandas as pd
from scipy import stats
from timing import ONE_THREAD, VARQTL, measure

DATA = Path(os.environ.get("VARQTL_DATA", Path(__file__).parents[2] / "shared" / "data"))
PHENOTYPES, GENOTYPES, COVARIATES = (
    DATA / "geuvadis_chr22" / name
    for name in (
        "genes.50percent.chr22.bed.gz",
        "genotypes.chr22.vcf.gz",
        "genes.covariates.pc50.txt.gz",
    )
)


def ours(window, threads, work, test="summed"):
    out = Path(tempfile.mkdtemp(dir=work))
    inputs = ["--phenotypes", PHENOTYPES, "--genotypes", GENOTYPES, "--covariates", COVARIATES]
    options = ["--window", window, "--test", test, "--threads", threads, "--no-report"]
    cost = measure(*VARQTL, "map", *inputs, *options, "--out", out)
    return cost.seconds, pd.read_csv(out / "qtls.tsv", sep="\t", index_col="gene_id")["p_beta"]


def tensorqtl(python, genes, window, work):
    script, out = Path(__file__).with_name("scan_tensorqtl.py"), work / "tensorqtl.csv"
    cost = measure(python, script, genes, GENOTYPES, COVARIATES, window, out, **ONE_THREAD)
    return float(cost.output.split()[-1]), pd.read_csv(out, index_col=0)["pval_beta"]


def qtltools(window, work):
    inputs = ["--bed", PHENOTYPES, "--vcf", GENOTYPES, "--cov", COVARIATES, "--window", window]
    cost = measure(
        "QTLtools", "cis", *inputs, "--permute", 1000, "--out", work / "qtltools.txt", **ONE_THREAD
    )
    genes = pd.read_csv(work / "qtltools.txt", sep=" ", header=None, index_col=0)
    return cost.seconds, genes.iloc[:, -1]


def hits(pvalues):
    pvalues = pvalues.dropna()
    return set(pvalues.index[stats.false_discovery_control(pvalues) <= 0.05])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensorqtl", metavar="PYTHON", help="a Python that has tensorQTL")
    parser.add_argument(
        "--every", type=int, default=1, metavar="N", help="give tensorQTL every Nth gene, and scale"
    )
    parser.add_argument("--qtltools", action="store_true", help="also time QTLtools")
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    options = parser.parse_args()
    window, default = 1000 if options.tiny else 1_000_000, "varqtl, whole command"
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        runs = {default: ours(1000, 1, work)}  # This run pays for compilation.
        if not options.tiny:
            runs[default] = min((ours(window, 1, work) for _ in range(2)), key=lambda run: run[0])
            runs["varqtl, two threads"] = ours(window, 2, work)
            runs["varqtl, `--test best`"] = ours(window, 1, work, "best")
        if options.tensorqtl:
            genes = pd.read_csv(PHENOTYPES, sep="\t")[options.every // 2 :: options.every]
            genes.to_csv(work / "some.bed", sep="\t", index=False)
            found = tensorqtl(options.tensorqtl, work / "some.bed", window, work)
            runs["tensorQTL, `map_cis` alone"] = found
        if options.qtltools and shutil.which("QTLtools"):
            runs["QTLtools, whole command"] = qtltools(window, work)
    seconds, own = runs[default]
    unit, best = seconds / len(own), runs.get("varqtl, `--test best`", runs[default])[1]
    print("| | genes | seconds | ms a gene | × varqtl's | genes at 5% | of them found by `best` |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for label, (seconds, pvalues) in runs.items():
        found, each = hits(pvalues), seconds / len(pvalues)
        print(
            f"| {label} | {len(pvalues)} | {seconds:.1f} | {1000 * each:.0f} | {each / unit:.2f} "
            f"| {len(found)} | {len(found & hits(best.reindex(pvalues.index)))} |"
        )
    seconds = min(measure(*VARQTL, "--help").seconds for _ in range(1 if options.tiny else 5))
    print(f"\n`varqtl --help` takes {seconds:.2f} s.")


if __name__ == "__main__":
    main()
