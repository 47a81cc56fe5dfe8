"""Time a whole ZINB fit from an uncompressed .h5ad, reading and writing included.

The unit is one call of `scipy.stats.nbinom.logpmf` over the same matrix. Each time is the least
of several runs, after one that pays for imports and compilation.
"""

import argparse
import re
import tempfile
from pathlib import Path

import numba
import numpy as np
from fit_inputs import DEEP, DROPLET, even_cells, fit_seconds, paper_cells, simulate

from varqtl.stats.model.donor import Donor, allocate_scratch
from varqtl.stats.model.likelihood import Point, expand


def describe_assembly() -> str:
    """Count the vector instructions of the likelihood, and its calls of a scalar log or exp."""
    caller = numba.njit(lambda scratch, donor, point: expand(scratch, donor, point))
    caller(allocate_scratch(np.array([0, 1]))[0], Donor(0, 0, 0, 0, 0.0, 1.0), Point(0.0, 0.0, 0.0))
    assembly = caller.inspect_asm(caller.signatures[0])
    # Packed doubles end in "pd" on x86, and carry ".2d" on ARM.
    vector = re.findall(r"^\s*(?:v?(?:add|sub|mul|div|fn?m\w+)pd\b|f\w+.*\.2d)", assembly, re.M)
    scalar = re.findall(r"[\s$]_?(?:log|log1p|exp|expm1|lgamma)\b", assembly)
    return (
        f"The likelihood's assembly has {len(vector)} arithmetic instructions on vectors and "
        f"{len(scalar)} calls of a scalar log or exp."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    n_genes, repeats = (20, 1) if parser.parse_args().tiny else (10_000, 3)
    rng = np.random.default_rng(0)
    cases = {
        "deep, 50 donors × 100 cells": (even_cells(rng, 50, 100), DEEP),
        "droplet, 50 donors × 200 cells": (even_cells(rng, 50, 200), DROPLET),
    }
    if (paper := paper_cells()) is not None:
        cases["deep, the paper's cells"] = (paper, DEEP)
        cases["droplet, the paper's cells"] = (paper, DROPLET)

    print(f"| {n_genes:,} genes | zeros | seconds | units | µs a fit | × no chips | two threads |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for name, (cells, depth) in cases.items():
        simulated = simulate(rng, cells, depth, n_genes)
        unit = min(simulated.unit_seconds() for _ in range(repeats))
        n_fits = n_genes * cells["donor"].nunique()
        with tempfile.TemporaryDirectory() as folder:
            path, plain = simulated.write(Path(folder) / "cells.h5ad"), None
            for confounders in [(), ("chip",)] if "chip" in cells else [()]:
                fit_seconds(path, confounders)
                runs = [[fit_seconds(path, confounders, n) for n in (1, 2)] for _ in range(repeats)]
                one, two = np.min(runs, axis=0)
                plain = plain or one
                label = f"{name}, {cells['chip'].nunique()} chips" if confounders else name
                print(
                    f"| {label} | {(simulated.counts == 0).mean():.0%} | {one:.2f} "
                    f"| {one / unit:.2f} | {1e6 * one / n_fits:.1f} | {one / plain:.1f} "
                    f"| {one / two:.2f} × |",
                    flush=True,
                )
    print(f"\n{describe_assembly()}")


if __name__ == "__main__":
    main()
