"""Time the whole `map` command with kinship, against the same with `--kinship none`."""

import argparse
import sys
import tempfile
from pathlib import Path

from timing import VARQTL, measure

# Donors, their design, genes, and how many runs each side gets.
CASES = (
    (500, "unrelated", 1000, 2),
    (500, "sibships of 4", 1000, 2),
    (500, "bred from 8 founders", 300, 1),
    (2000, "bred from 8 founders", 30, 1),
    (5000, "sibships of 4", 20, 1),
)


def prepare(donors, design, genes, work):
    """Fit a cohort with 100 variants a gene, and at least 12,000 in all."""
    sys.path.insert(0, str(Path(__file__).parents[1]))
    import numpy as np

    import varqtl
    from varqtl.simulation.files import as_anndata, write_vcf
    from verification.related_cohorts import bred, with_cells

    rng = np.random.default_rng(0)
    genomes = bred(design, donors, rng, loci=max(genes, 120), per_locus=100)
    cohort = with_cells(genomes, np.full(genes, 0.5), rng, cells=(30, 30))
    write_vcf(work / "g.vcf.gz", list(cohort.covariates.index), [(cohort.variants, cohort.dosages)])
    cohort.genes.drop(columns="tss").to_csv(work / "genes.tsv", sep="\t", index=False)
    options = {"donor": "donor", "size_factor": "total_molecules", "model": "nb"}
    varqtl.fit(as_anndata(cohort), out=work / "fits", **options)


def scan(work, *options):
    inputs = [work / "fits", "--genotypes", work / "g.vcf.gz", "--genes", work / "genes.tsv"]
    out = ["--threads", 1, "--no-report", "--out", tempfile.mkdtemp(dir=work)]
    return measure(*VARQTL, "map", *inputs, *out, *options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that the script runs")
    parser.add_argument("--case", nargs=3, metavar=("DONORS", "DESIGN", "GENES"), help="this alone")
    parser.add_argument("--prepare", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    cases = [(48, "sibships of 4", 4, 1)] if options.tiny else CASES
    if options.case:
        cases = [(int(options.case[0]), options.case[1], int(options.case[2]), 1)]
    if options.prepare:
        return prepare(*cases[0][:3], options.prepare)
    print(
        "| donors | design | genes | `--kinship none` | default | ratio | added a test | memory |"
    )
    print("| --- " * 8 + "|")
    for donors, design, genes, runs in cases:
        with tempfile.TemporaryDirectory() as name:
            # A child's peak memory starts from its parent's, so the parent stays small.
            measure(sys.executable, __file__, "--case", donors, design, genes, "--prepare", name)
            pairs = [(scan(Path(name), "--kinship", "none"), scan(Path(name))) for _ in range(runs)]
        plain, mixed = map(min, zip(*pairs, strict=True))
        added = (mixed.seconds - plain.seconds) / (3 * genes)
        print(
            f"| {donors:,} | {design} | {genes:,} | {plain.seconds:.1f} s | {mixed.seconds:.1f} s "
            f"| {mixed.seconds / plain.seconds:.2f} | {1000 * added:.2f} ms | "
            f"{mixed.peak_gib:.2f} GiB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
