"""Time --abundance in 30 groups on one core, beside --trans for 30 genes on the same genotypes."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from added_step import add_step

import varqtl

sys.path.append(str(Path(__file__).parents[1]))
from verification.abundance_cohorts import SHARES, draw_cells, inputs, write_genome


def rows(folder, n_donors, n_variants, steps):
    rng = np.random.default_rng(0)
    sites, _ = write_genome(folder, n_donors, n_variants, False, rng)
    counts = draw_cells(rng.normal(0, 0.3, (len(SHARES), n_donors)), rng, (100, 400))
    cells, options = inputs(folder, counts, sites, len(SHARES), rng)
    results = varqtl.run(cells, **options, out=folder / "results", threads=1)
    for step in steps:
        seconds, peak = add_step(results.path, **{step: True})
        facts = results.record[step]
        tests = facts.get("tests") or facts["scans"][0]["pairs"]
        yield f"`--{step}`", f"{n_variants:,}", f"{tests:,}", f"{seconds:.1f}", f"{peak:.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=5_000_000, help="of the larger genome")
    parser.add_argument("--tiny", action="store_true", help="only show that the script still runs")
    options = parser.parse_args()
    cases = [
        (1000, options.variants // 10, ["abundance", "trans"]),
        (1000, options.variants, ["abundance"]),
    ]
    print("| scan | variants | tests | CPU seconds | peak GiB |\n" + "| --- " * 5 + "|")
    for case in [(60, 2200, ["abundance"])] if options.tiny else cases:
        with tempfile.TemporaryDirectory() as name:
            for row in rows(Path(name), *case):
                print(f"| {' | '.join(row)} |", flush=True)
