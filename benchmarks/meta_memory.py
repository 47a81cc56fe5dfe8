"""Measure the memory of `meta` as the genes grow, and of `replicate` as the study's file does."""

import argparse
import gzip
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from timing import ONE_THREAD, VARQTL, measure

import varqtl
from varqtl.simulation.files import write_vcf

DONORS, SPACING, GENES_APART = 60, 1000, 10


def scanned(folder, n_genes, seed):
    """Scan a bulk cohort. Every fifth gene has an eQTL at its TSS."""
    rng, donors = np.random.default_rng(seed), [f"d{number}" for number in range(DONORS)]
    positions = SPACING * np.arange(1, GENES_APART * n_genes + 1)
    calls = rng.binomial(2, 0.3, (len(positions), DONORS))
    variants = pd.DataFrame({"variant": ".", "chromosome": "1", "position": positions})
    folder.mkdir()
    write_vcf(folder / "g.vcf.gz", donors, [(variants, calls)])
    tss, effects = positions[::GENES_APART], 1.5 * (np.arange(n_genes) % 5 == 0)
    values = effects[:, None] * calls[::GENES_APART] + rng.standard_normal((n_genes, DONORS))
    bed = pd.DataFrame({"#chr": 1, "start": tss - 1, "end": tss, "gene_id": tss}).astype(str)
    bed.join(pd.DataFrame(values, columns=donors)).to_csv(folder / "y.bed", sep="\t", index=False)
    files = {
        "phenotypes": folder / "y.bed",
        "genotypes": folder / "g.vcf.gz",
        "out": folder / "scan",
    }
    return varqtl.map(**files, permutations=100, pcs=0, kinship="none", threads=1, no_report=True)


def write_study(scan, path, n_rows):
    """Write a scan as GTEx would, and fill the file up with its rows at other positions."""
    rows = varqtl.Results(scan).nominal()

    def text(rows, shift, **layout):
        ids = "chr1_" + (rows["position"] + shift).astype(str) + "_A_G_b38"
        columns = {"gene_id": rows["gene_id"], "variant_id": ids, "tss_distance": shift}
        columns |= {"ma_samples": rows["ma_samples"], "ma_count": rows["ma_samples"]}
        columns |= {"maf": rows["af"], "pval_nominal": rows["pvalue"], "slope": rows["beta"]}
        table = pd.DataFrame(columns | {"slope_se": rows["se"]})
        return gzip.compress(
            table.to_csv(sep="\t", index=False, float_format="%.6g", **layout).encode(), 1
        )

    filler, times = text(rows, 1, header=False), max(-(-n_rows // len(rows)) - 1, 0)
    with path.open("wb") as file:
        file.write(text(rows, 0))
        file.writelines([filler] * times)
    return len(rows) * (times + 1)


def prepare(folder, n_genes):
    """Return two cohorts' files, and their rows."""
    scans = [scanned(folder / f"{n_genes}-{seed}", n_genes, seed) for seed in range(2)]
    files = [varqtl.export(each, format="meta")["file"].item() for each in scans]
    return files, sum(each.qtls["n_variants"].sum() for each in scans)


def main(apart, tiny):
    print("| command | genes | rows | CPU seconds | peak GiB | found |\n" + "| --- " * 6 + "|")

    def report(n_genes, n_rows, table, found, *words):
        cost = measure(*VARQTL, *words, "--threads", 1, **ONE_THREAD)
        cells = f"`{words[0]}`", f"{n_genes:,}", f"{n_rows:,}", f"{cost.cpu_seconds:.0f}"
        hits = len(pd.read_csv(table, sep="\t").query(found))
        print(f"| {' | '.join(cells)} | {cost.peak_gib:.2f} | {hits:,} |", flush=True)

    with tempfile.TemporaryDirectory() as name:
        folder, sizes = Path(name), (40,) if tiny else (1000, 8000)
        for n in sizes:
            (files, n_rows), out = apart(prepare, folder, n).result(), folder / f"meta{n}"
            words = "meta", *files, "--out", out, "--no-report"
            report(n, n_rows, out / "qtls.tsv", "qvalue <= 0.05", *words)
        ours, theirs = (folder / f"{sizes[0]}-{seed}" / "scan" for seed in range(2))
        for wanted in (20_000,) if tiny else (10**7, 10**8):
            n_rows = apart(write_study, theirs, study := folder / "study.txt.gz", wanted).result()
            words = "replicate", ours, "--study", study
            report(sizes[0], n_rows, ours / "replication.tsv", "status == 'replicated'", *words)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that the script still runs")
    # A command starts with the peak memory of its parent, so the inputs are made elsewhere.
    with ProcessPoolExecutor(1) as pool:
        main(pool.submit, parser.parse_args().tiny)
