"""The joint step's share of the CPU time of `map`, with all three traits on real linkage."""

import argparse
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import varqtl

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))
from verification.cell_types import Cohort, Design  # noqa: E402
from verification.geuvadis import haplotypes  # noqa: E402

DATA = Path(os.environ.get("VARQTL_DATA", ROOT.parent / "shared" / "data"))
# About as many genes for each variant as a real chromosome has.
VARIANTS_PER_GENE = 140


def seconds(design, folder):
    positions, people = haplotypes(DATA, VARIANTS_PER_GENE * design.genes)
    files = Cohort(design, positions, people.sum(axis=1).T, 0).write(folder)
    scan = {name: files.pop(name) for name in ("genotypes", "genes")}
    fits = varqtl.fit(**files, model="nb", out=folder / "results", threads=1)
    times = [time.process_time()]
    for options in (scan | {"drop": "joint"}, {}):
        varqtl.map(fits, **options, threads=1)
        times.append(time.process_time())
    return times[1] - times[0], times[2] - times[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that it still runs")
    parser.add_argument("--genes", type=int, default=200)
    options, tiny = parser.parse_args(), Design(genes=4, types=2, donors=30, two_variants=0.15)
    full = [replace(tiny, genes=options.genes, types=types, donors=200) for types in (12, 30)]
    print(
        "| groups | genes | the rest of `map` | the joint step | its share |\n" + "| --- " * 5 + "|"
    )
    # The small cohort also loads the compiled code.
    for design in [tiny] if options.tiny else [tiny, *full]:
        with tempfile.TemporaryDirectory() as folder:
            rest, joint = seconds(design, Path(folder))
        if options.tiny or design is not tiny:
            share = joint / (rest + joint)
            print(
                f"| {design.types} | {design.genes} | {rest:.1f} s | {joint:.1f} s | {share:.0%} |"
            )


if __name__ == "__main__":
    main()
