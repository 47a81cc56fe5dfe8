"""CPU time and memory of a whole `run` on genes with hidden factors, as the donors grow tenfold."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from scale import make
from timing import VARQTL, measure


def write_study(path, donors, genes):
    import numpy as np

    sys.path.insert(0, str(Path(__file__).parents[1]))
    from varqtl.simulation.files import write_cohort
    from verification import factor_cohorts as made

    rng = np.random.default_rng(0)
    genetics = made.Genetics.draw(donors, genes, genes, 1.5 / donors**0.5, rng, 50)
    write_cohort(made.simulated(genetics, np.full(donors, 20), rng), path.parent)


def run(study, options, variables):
    words = ["run", study / "counts.h5ad", "--donor", "donor", "--size-factor", "total_molecules"]
    words += ["--genotypes", study / "genotypes.vcf.gz", "--genes", study / "genes.tsv", *options]
    shutil.rmtree(study / "out", ignore_errors=True)
    words += ["--threads", 1, "--out", study / "out"]
    return measure(*VARQTL, *words, **variables)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="SRC", help="the `src` folder of another version")
    parser.add_argument("--inputs", type=Path, help="keep the inputs in this folder")
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    options = parser.parse_args()
    runs = {"the default": ([], {})} | ({} if options.tiny else {"`--pcs 0`": (["--pcs", 0], {})})
    if options.against:
        runs["the other version"] = [], {"PYTHONPATH": options.against}
    sizes, genes = ((30,), 4) if options.tiny else ((100, 1000), 2000)
    print("| | donors | CPU seconds | × the first | peak GiB | × the first |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as name:
        studies = {donors: (options.inputs or Path(name)) / str(donors) for donors in sizes}
        for donors, study in studies.items():
            make(write_study, study / "counts.h5ad", donors, genes)
        for label, how in runs.items():
            if not (options.tiny or how[0]):
                run(studies[sizes[0]], *how)  # This run pays for compilation.
            costs = [run(study, *how) for study in studies.values()]
            for donors, cost in zip(sizes, costs, strict=True):
                print(
                    f"| {label} | {donors:,} | {cost.cpu_seconds:.1f} "
                    f"| {cost.cpu_seconds / costs[0].cpu_seconds:.1f} | {cost.peak_gib:.2f} "
                    f"| {cost.peak_gib / costs[0].peak_gib:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
