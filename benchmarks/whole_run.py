"""The CPU time and the bytes of a whole `run` of 12 cell types, beside those of another release."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from timing import ONE_THREAD, VARQTL, measure

import varqtl

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))
from verification.cell_types import Cohort, Design  # noqa: E402
from verification.geuvadis import haplotypes  # noqa: E402

DATA = Path(os.environ.get("VARQTL_DATA", ROOT.parent / "shared" / "data"))


def real_linkage(folder, tiny):
    """The joint analysis's trial: long windows, weak eQTLs, and no dispersion QTL."""
    design = Design(genes=4, types=2, donors=30) if tiny else Design(genes=500)
    positions, people = haplotypes(DATA, 160 * design.genes)
    return Cohort(design, positions, people.sum(axis=1).T, 0).write(folder)


def many_hits(folder, _):
    """The product's own simulation, with many hits to follow up."""
    sizes = {"cell_types": 12, "genes": 500, "cells": 900, "variants": 200, "molecules": 1}
    planted = {"mean_qtls": 250, "dispersion_qtls": 50, "mean_effect": 0.25}
    study = varqtl.simulate(folder / "study", **sizes, **planted, ambient=0.03, doublets=0.01)
    files = {name: getattr(study, name) for name in ("cells", "genotypes", "genes", "covariates")}
    return files | {"donor": "donor", "by": "cell_type", "size_factor": "total_molecules"}


def cost(write, sources, tiny, repeats):
    """Return each source's least CPU time in some runs, and the bytes of its folder."""
    with tempfile.TemporaryDirectory() as folder:
        files, found = write(Path(folder), tiny), {}
        words = ["run", files.pop("cells"), "--threads", 1]
        words += [f"--{name.replace('_', '-')}={value}" for name, value in files.items()]
        for turn, name in enumerate([*sources] * repeats):
            out = Path(folder) / str(turn)
            run = measure(*VARQTL, *words, "--out", out, **ONE_THREAD, PYTHONPATH=sources[name])
            size = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
            found[name] = min(found.get(name, (run.cpu_seconds, size)), (run.cpu_seconds, size))
        return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that it still runs")
    parser.add_argument("--other", type=Path, help="the checkout of another release")
    parser.add_argument("--repeats", type=int, default=2, help="the first may have to compile")
    options = parser.parse_args()
    sources = {"this one": str(ROOT / "src")}
    sources |= {"the other": str(options.other.resolve() / "src")} if options.other else {}
    print("| cohort | release | CPU time | × the last | folder | × the last |")
    print("| --- " * 6 + "|")
    for write in [real_linkage] if options.tiny else [real_linkage, many_hits]:
        found = cost(write, sources, options.tiny, 1 if options.tiny else options.repeats)
        *_, (most_seconds, most_bytes) = found.values()
        for name, (seconds, size) in found.items():
            print(
                f"| {write.__name__.replace('_', ' ')} | {name} | {seconds:.1f} s "
                f"| {seconds / most_seconds:.2f} | {size / 1e6:.1f} MB | {size / most_bytes:.2f} |"
            )


if __name__ == "__main__":
    main()
