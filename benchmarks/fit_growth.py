"""Time the command `fit` as a confounder gains levels, and its answer to Ctrl-C.

Batches are dealt to donors at random, which links them far more than a real study does.
"""

import argparse
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from fit_inputs import batched_cells, fit_seconds, simulate
from timing import VARQTL, measure

DEPTH = 1.0


def command(path: Path, out: Path, threads: int) -> list[str]:
    options = f"--donor donor --size-factor total_molecules --confounders chip --threads {threads}"
    return [*VARQTL, "fit", str(path), "--out", str(out), *options.split()]


def seconds_to_stop(path: Path, out: Path) -> float:
    """Interrupt a fit on two threads once it has begun, and time the rest of the process."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command(path, out, 2), **quiet) as process:
        next(line for line in process.stderr if line.startswith("Fitting"))
        time.sleep(0.5)
        if process.poll() is not None:
            return np.nan
        process.send_signal(signal.SIGINT)
        start = time.perf_counter()
        process.wait()
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    tiny = parser.parse_args().tiny
    cases = [(20, 10)] if tiny else [(1000, 200), (1000, 1000), (1000, 2000), (2000, 2000)]
    rng, first = np.random.default_rng(0), None
    print("| donors | batches | seconds | × the first | without start-up | × the first |")
    print("| ---: | ---: | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for n_donors, n_batches in cases:
            cells = batched_cells(rng, n_donors, n_batches)
            path = simulate(rng, cells, DEPTH, 40).write(folder / "cells.h5ad")
            inner = min(fit_seconds(path, ("chip",)) for _ in range(2))
            whole = measure(*command(path, folder / f"{n_donors}-{n_batches}", 1)).seconds
            first = first or (whole, inner)
            print(
                f"| {n_donors:,} | {n_batches:,} | {whole:.1f} | {whole / first[0]:.1f} "
                f"| {inner:.2f} | {inner / first[1]:.1f} |",
                flush=True,
            )
        if not tiny:
            path = simulate(rng, cells, DEPTH, 400).write(folder / "cells.h5ad")
            print(
                f"\nCtrl-C ends the largest fit in {seconds_to_stop(path, folder / 'cut'):.1f} s."
            )


if __name__ == "__main__":
    main()
