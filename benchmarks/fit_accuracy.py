"""Measure the fit against a multi-start SciPy search, and against known truth.

These are the checks of tests/stats/model at a larger size, on fresh draws. They need the real data.
"""

import argparse
import sys
from collections.abc import Iterator

import numpy as np
from fit_inputs import DATA, ROOT
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(ROOT))
from tests.reference.cohorts import paper_cells, real_cohort, varied_cohort
from tests.stats.model.comparison import joint_shortfalls, shortfalls
from tests.stats.model.recovery import coverage, recover

HSIAO, CELLBENCH = "hsiao2020_ipsc/counts.h5ad", "cellbench/celseq2_5lines.h5ad"
REAL_GENES = {
    "onek1k_cells/counts.h5ad": 25,
    HSIAO: 50,
    CELLBENCH: 100,
    "tung2017/counts.h5ad": 300,
    "kang2018/ctrl_8donors.h5ad": 20,
    "droplet_controls/zheng2017_ercc.h5ad": 92,
}


def gaps_by_case(rng: np.random.Generator, scale: float) -> Iterator[tuple[str, np.ndarray]]:
    def genes(n: int) -> int:
        return max(2, round(scale * n))

    n_cells = [12, 40, 100, 248]
    yield "simulated, ZINB", shortfalls(varied_cohort(rng, genes(500), n_cells))
    yield "simulated, NB", shortfalls(varied_cohort(rng, genes(150), n_cells), "nb")
    wide = varied_cohort(rng, genes(300), n_cells, rng.uniform(0, np.log(1000), sum(n_cells)))
    yield "simulated, sizes over a 1,000-fold range", shortfalls(wide)
    real = [shortfalls(real_cohort(DATA / p, (), genes(n), rng)) for p, n in REAL_GENES.items()]
    yield "real, six data sets", np.concatenate(real)

    cohort = varied_cohort(rng, genes(600), [30, 40, 50, 80])
    cohort.confounders = {"batch": rng.integers(0, 4, 200), "cycle": rng.normal(size=200)}
    yield "joint, simulated, 4 batches and a number", joint_shortfalls(cohort)
    real = [
        joint_shortfalls(real_cohort(DATA / path, [name], genes(n), rng))
        for path, name, n in [(HSIAO, "chip", 50), (CELLBENCH, "batch", 150)]
    ]
    yield "joint, real, 16 chips or 3 plates", np.concatenate(real)
    donors, chips, sizes = paper_cells(DATA)
    cohort = varied_cohort(rng, max(1, round(25 * scale)), np.bincount(donors), np.log(sizes))
    cohort.confounders = {"chip": chips}
    yield "joint, simulated, the paper's 79 chips", joint_shortfalls(cohort)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    scale = 0.005 if parser.parse_args().tiny else 1.0
    if not DATA.is_dir():
        print(f"No real data at {DATA}; set VARQTL_DATA to its folder.")
        return
    rng = np.random.default_rng(100)
    print("| counts | fits | within 0.01 nat | worst shortfall, nats |")
    print("| --- | ---: | ---: | ---: |")
    for name, gaps in gaps_by_case(rng, scale):
        within = (gaps <= 0.01).mean()
        print(f"| {name} | {len(gaps):,} | {within:.2%} | {max(gaps.max(), 0):.4f} |", flush=True)

    fits, truth = recover(DATA, rng, round(1000 * scale))
    print("\n| quantity | median estimate / truth | 95% intervals that cover |")
    print("| --- | ---: | ---: |")
    for name in ("mean", "variance", "dispersion"):
        ratio = np.median(getattr(fits, name) / truth[name])
        print(f"| {name} | {ratio:.3f} | {coverage(fits, name, truth[name]):.1%} |")
    effects = truth["beta"].ravel(), fits.beta.ravel()
    slope, correlation = np.polyfit(*effects, 1)[0], np.corrcoef(*effects)[0, 1]
    print(f"\nChip effects against the truth: slope {slope:.3f}, correlation {correlation:.3f}.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
