"""Time the whole `map` on cells: many small tests, and few genes in many donors."""

import argparse
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timing import VARQTL, measure

import varqtl

VARIANTS = 100


def prepare(folder, donors, genes):
    """Simulate and fit a cohort with 30 cells a donor, and return the inputs of its scan."""
    planted = {"mean_qtls": min(5, genes // 4), "dispersion_qtls": min(5, genes // 4)}
    varqtl.simulate(out=folder, donors=donors, cells=30, genes=genes, variants=VARIANTS, **planted)
    fitting = {"donor": "donor", "size_factor": "total_molecules"}
    varqtl.fit(folder / "counts.h5ad", **fitting, out=folder / "fits")
    return {"genotypes": folder / "genotypes.vcf.gz", "genes": folder / "genes.tsv"}


def bare_product(donors):
    """Return the seconds of one float32 product of variants × donors by donors × 1,000."""
    left, right = np.ones((VARIANTS, donors), np.float32), np.ones((donors, 1000), np.float32)
    with threadpool_limits(1):
        return np.median([timed(np.matmul, left, right) for _ in range(100)])


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def in_process(folder, inputs, threads):
    shutil.rmtree(folder / "scan", ignore_errors=True)
    options = {"out": folder / "scan", "threads": threads, "no_report": True}
    return timed(varqtl.map, folder / "fits", **inputs, **options)


def command(folder, inputs):
    words = [word for name, path in inputs.items() for word in (f"--{name}", path)]
    return ["map", folder / "fits", *words, "--no-report", "--out", tempfile.mkdtemp(dir=folder)]


def interrupted(folder, inputs):
    """Return the seconds from a Ctrl-C to the end, in a scan on two threads that would not end."""
    words = [*VARQTL, *command(folder, inputs), "--threads", 2, "--permutations", 1_000_000]
    with subprocess.Popen(list(map(str, words)), stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Scanning"))
        time.sleep(4)
        process.send_signal(signal.SIGINT)
        return timed(process.wait)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--genes", type=int, default=2000)
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    options = parser.parse_args()
    donors, genes, few, tries = (30, 3, 3, 1) if options.tiny else (500, options.genes, 20, 2)
    rows = []
    with tempfile.TemporaryDirectory() as name:
        for number in (donors,) if options.tiny else (donors, 10 * donors):
            inputs = prepare(folder := Path(name, str(number)), number, few)
            in_process(folder, inputs, 1)  # This run pays for compilation.
            runs = (
                measure(*VARQTL, *command(folder, inputs), "--threads", 1) for _ in range(tries)
            )
            seconds = min(run.seconds for run in runs)
            ratio = seconds / (rows[0][3] if rows else seconds)
            rows.append((number, few, "the command", seconds, f"{ratio:.1f} × the first row"))
        inputs = prepare(folder := Path(name, "many"), donors, genes)
        one = min(in_process(folder, inputs, 1) for _ in range(tries))
        products = one / (3 * genes) / bare_product(donors)
        rows.append((donors, genes, "one thread", one, f"{products:.2f} bare products a test"))
        two = in_process(folder, inputs, 2)
        rows.append((donors, genes, "two threads", two, f"{one / two:.2f} × as fast"))
        if not options.tiny:
            rows.append((donors, genes, "after Ctrl-C", interrupted(folder, inputs), ""))
    print("| donors | genes | `map`, for three traits | seconds | |")
    print("| ---: | ---: | --- | ---: | --- |")
    for row in rows:
        print("| {:,} | {:,} | {} | {:.1f} | {} |".format(*row))


if __name__ == "__main__":
    main()
