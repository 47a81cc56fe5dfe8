"""Time --coexpression for 200 leads and 2,000 partners in 200,000 cells, beside memento."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from added_step import add_step, seconds_and_peak

import varqtl
from varqtl.simulation.cohort import simulate_cohort
from varqtl.simulation.files import as_anndata, write_vcf
from varqtl.simulation.recipe import Recipe


def scan(folder, donors, cells, genes, leads):
    design = {"molecules": (0.05, 5), "variants": 2, "dispersion_qtls": 0, "batches": 1}
    cohort = simulate_cohort(Recipe(donors, (cells, cells), genes, mean_qtls=leads, **design))
    blocks, counts = [(cohort.variants, cohort.dosages)], as_anndata(cohort)
    write_vcf(folder / "genotypes.vcf.gz", list(cohort.covariates.index), blocks)
    # memento estimates its size factors from the genes that it is given.
    few = counts[
        :, np.flatnonzero(cohort.means[:200].mean(axis=1) > np.median(cohort.means))
    ].copy()
    few.obs["dosage"] = cohort.dosages[0][few.obs["donor"].cat.codes].astype(float)
    few.write_h5ad(folder / "few.h5ad")
    varqtl.run(
        counts,
        donor="donor",
        size_factor="total_molecules",
        model="nb",
        genotypes=folder / "genotypes.vcf.gz",
        genes=cohort.genes.drop(columns="tss"),
        covariates=cohort.covariates.reset_index(),
        traits="mean",
        no_report=True,
        threads=1,
        out=folder / "results",
    )


def main(folder, options):
    if not (path := folder / "results").exists():
        scan(folder, *((60, 200, 20, 3) if options.tiny else (1000, 200, 2001, 200)))
    elif "coexpression" in varqtl.Results(path).record:
        varqtl.map(path, drop="coexpression")
    seconds, peak = add_step(path, coexpression=True)
    pairs = varqtl.Results(path).record["coexpression"]["tests"]
    print("| test | pairs | CPU seconds | ms a pair | × varqtl | peak GiB |\n" + "| --- " * 6 + "|")
    print(f"| varqtl | {pairs:,} | {seconds:.1f} | {1000 * seconds / pairs:.3f} | 1 | {peak:.2f} |")
    if options.memento:
        script = Path(__file__).with_name("coexpression_memento.py")
        each, _ = seconds_and_peak(options.memento, script, folder / "few.h5ad")
        ratio = each * pairs / seconds
        print(f"| memento | 3 | {3 * each:.1f} | {1000 * each:,.0f} | {ratio:,.0f} | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memento", metavar="PYTHON", help="a Python that has memento-de")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the scan here, and reuse it")
    parser.add_argument("--tiny", action="store_true", help="only show that the script still runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        (folder := options.keep or Path(name)).mkdir(exist_ok=True)
        main(folder, options)
