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


def one_round(folder, inputs, donors):
    """Return the seconds of `map` on one thread, of a bare product around it, and on two."""
    before, one = bare_product(donors), in_process(folder, inputs, 1)
    return one, (before + bare_product(donors)) / 2, in_process(folder, inputs, 2)


def spread(values):
    return f"{np.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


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
    donors, genes, few = (30, 3, 3) if options.tiny else (500, options.genes, 20)
    tries, rounds = (1, 1) if options.tiny else (2, 7)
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
        found = np.array([one_round(folder, inputs, donors) for _ in range(rounds)])
        (one, _, two), ratios = np.median(found, axis=0), found[:, :1] / found[:, 1:]
        products, gain = (spread(each) for each in (ratios[:, 0] / (3 * genes), ratios[:, 1]))
        rows.append((donors, genes, "one thread", one, f"{products} bare products a test"))
        rows.append((donors, genes, "two threads", two, f"{gain} × as fast"))
        if not options.tiny:
            rows.append((donors, genes, "after Ctrl-C", interrupted(folder, inputs), ""))
    print("| donors | genes | `map`, for three traits | seconds | |")
    print("| ---: | ---: | --- | ---: | --- |")
    for row in rows:
        print("| {:,} | {:,} | {} | {:.1f} | {} |".format(*row))


if __name__ == "__main__":
    main()
