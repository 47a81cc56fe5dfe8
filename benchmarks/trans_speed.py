"""Time the trans scan on one core, beside tensorQTL's, on copies of GEUVADIS's chromosome 22.

varqtl's time is that of adding --trans to a scan, with reading the VCF. tensorQTL's is that of
`map_trans` alone, with the genotypes in memory.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from added_step import add_step, seconds_and_peak

import varqtl

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent))
from verification.findings import Settings  # noqa: E402
from verification.geuvadis import Genomes, fit_cells, gene_table, haplotypes  # noqa: E402

DATA = Path(os.environ.get("VARQTL_DATA", HERE.parents[1] / "shared" / "data"))


def write_inputs(folder, copies, n_genes, tiny):
    rng = np.random.default_rng(0)
    positions, people = haplotypes(DATA, 600 if tiny else None)
    people = np.concatenate([rng.permutation(people) for _ in range(copies)], axis=2)
    chromosomes = np.repeat([str(number + 1) for number in range(copies)], len(positions))
    genomes = Genomes.of(chromosomes, np.tile(positions, copies), people, 1, rng)
    genomes.write(folder / "genotypes.vcf.gz")
    np.save(folder / "dosages.npy", genomes.dosages)
    sites = genomes.variants.sample(n_genes, random_state=0).sort_index()
    genes = gene_table(*(list(sites[name]) for name in ("variant", "chromosome", "position")))
    bed = genes[["chromosome", "start", "end", "gene_id"]].assign(start=genes["start"] - 1)
    values = pd.DataFrame(rng.standard_normal((n_genes, len(people))), columns=genomes.donors)
    bed = bed.rename(columns={"chromosome": "#chr"}).join(values)
    bed.to_csv(folder / "bulk.bed", sep="\t", index=False, float_format="%.5f")
    covariates = pd.DataFrame(rng.standard_normal((len(people), 10)), genomes.donors)
    covariates.add_prefix("c").rename_axis("donor").to_csv(folder / "covariates.tsv", sep="\t")
    genes.to_csv(folder / "genes.tsv", sep="\t", index=False)
    return genomes, genes


def add_trans(folder, name, *fits, **options):
    inputs = {"genotypes": folder / "genotypes.vcf.gz", "covariates": folder / "covariates.tsv"}
    fixed = {"permutations": 10, "fdr": 0, "kinship": "none", "no_report": True}
    results = varqtl.map(*fits, **inputs, **fixed, **options, out=folder / name)
    return results, *add_step(results.path, trans=True)


def rows(folder, copies, options, weighted):
    genomes, genes = write_inputs(folder, copies, 12 if options.tiny else 1500, options.tiny)
    size = f"{len(genomes.variants):,}"
    results, seconds, peak = add_trans(folder, "bulk", phenotypes=folder / "bulk.bed")
    yield "varqtl, bulk", size, seconds, peak, ""
    if options.tensorqtl:
        threshold = results.record["trans"]["threshold"]
        script = HERE / "trans_tensorqtl.py"
        cost = seconds_and_peak(options.tensorqtl, script, folder, threshold)
        theirs = pd.read_csv(folder / "tensorqtl.csv")
        both = results.trans.merge(
            theirs, left_on=["gene_id", "variant"], right_on=["phenotype_id", "variant_id"]
        )
        gap = np.abs(np.log10(both["pval"]) + both["neg_log_pvalue"]).max()
        note = f"has {len(both)} of varqtl's {len(results.trans)} loci; log10 p within {gap:.1g}"
        yield "tensorQTL, bulk", size, *cost, note
    if weighted:
        shifts, rng = {gene: {} for gene in genes["gene_id"]}, np.random.default_rng(1)
        fits = fit_cells(genomes, shifts, folder / "fits", Settings(False, None, DATA, None), rng)
        for trait in ("mean", "dispersion"):
            _, *cost = add_trans(folder, trait, fits, genes=folder / "genes.tsv", traits=trait)
            yield f"varqtl, {trait}", size, *cost, ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tensorqtl", metavar="PYTHON", help="a Python that has tensorQTL")
    parser.add_argument("--tiny", action="store_true", help="only show that the script still runs")
    options = parser.parse_args()
    print("| scan | variants | seconds | peak GiB | |\n" + "| --- " * 5 + "|")
    for copies in (2,) if options.tiny else (1, 4):
        with tempfile.TemporaryDirectory() as name:
            for scan, size, seconds, peak, note in rows(Path(name), copies, options, copies > 2):
                print(f"| {scan} | {size} | {seconds:.1f} | {peak:.2f} | {note} |", flush=True)
