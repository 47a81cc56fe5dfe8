"""Compare the ZINB fit with statsmodels, pscl and glmmTMB, on one thread.

The peers fit a random choice of the (gene, donor) pairs that have a molecule. Their CPU time is
that of the fitting call alone; varqtl's is a whole `fit` of the matrix, over its number of pairs.
One independent likelihood scores every tool's estimates. A fit reaches the optimum if it comes
within 0.01 nat of the best of all the tools and a multi-start SciPy search.
"""

import argparse
import importlib.util
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fit_inputs import DEEP, DROPLET, ROOT, even_cells, fit_seconds, simulate
from scipy.special import expit
from threadpoolctl import threadpool_limits

from varqtl.stats.model import build_design, fit_genes

sys.path.insert(0, str(ROOT))
from tests.reference.likelihood import loglik
from tests.reference.optimum import best_loglik

Samples = list[tuple[np.ndarray, np.ndarray]]  # counts and size factors
# A fitter returns one row for each sample: mu, phi, pi and seconds.
Fitter = Callable[[Samples], np.ndarray]


def fit_varqtl(samples: Samples, seconds: float) -> np.ndarray:
    counts, sizes = (np.concatenate(parts) for parts in zip(*samples, strict=True))
    design = build_design(np.cumsum([0, *(len(y) for y, _ in samples)]), sizes, [])
    cells = np.flatnonzero(counts)
    fits = fit_genes(design, np.array([0, len(cells)]), cells, counts[cells])
    return np.column_stack([fits.mu[0], fits.phi[0], fits.pi[0], np.full(len(samples), seconds)])


def fit_statsmodels(samples: Samples, method: str) -> np.ndarray:
    from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP

    rows = []
    for y, sizes in samples:
        start = time.process_time()
        with warnings.catch_warnings(record=True):
            model = ZeroInflatedNegativeBinomialP(y, np.ones((len(y), 1)), exposure=sizes)
            try:
                logit_pi, log_mu, phi = model.fit(method=method, maxiter=2000, disp=False).params
            except np.linalg.LinAlgError:
                logit_pi = log_mu = phi = np.nan
            rows.append([np.exp(log_mu), phi, expit(logit_pi), time.process_time() - start])
    return np.array(rows)


def fit_in_r(samples: Samples, package: str) -> np.ndarray:
    tables = [
        pd.DataFrame({"sample": k, "count": y, "size": s}) for k, (y, s) in enumerate(samples)
    ]
    with tempfile.TemporaryDirectory() as folder:
        cells, fits = Path(folder) / "cells.csv", Path(folder) / "fits.csv"
        pd.concat(tables).to_csv(cells, index=False)
        script = Path(__file__).with_suffix(".R")
        subprocess.run(["Rscript", script, package, cells, fits], check=True)
        return pd.read_csv(fits).to_numpy(float)


def installed_peers() -> dict[str, Fitter]:
    peers: dict[str, Fitter] = {}
    if importlib.util.find_spec("statsmodels"):
        peers["statsmodels, BFGS"] = partial(fit_statsmodels, method="bfgs")
        peers["statsmodels, Nelder-Mead"] = partial(fit_statsmodels, method="nm")
    for package in ("pscl", "glmmTMB") if shutil.which("Rscript") else ():
        probe = subprocess.run(["Rscript", "-e", f"library({package})"], capture_output=True)
        if probe.returncode == 0:
            peers[package] = partial(fit_in_r, package=package)
    return peers


def score(samples: Samples, rows: np.ndarray) -> np.ndarray:
    """Return each fit's log likelihood, or −∞ if it failed or lies outside the model."""
    return np.array(
        [
            loglik(y, sizes, mu, phi, pi)
            if 0 < mu < np.inf and 0 <= phi < np.inf and pi < 1
            else -np.inf
            for (y, sizes), (mu, phi, pi, _) in zip(samples, rows, strict=True)
        ]
    )


def prepare(n_each: int, depth: float, n_genes: int, n_samples: int) -> tuple[Samples, float]:
    """Return the samples for the peers, and varqtl's seconds a fit."""
    rng = np.random.default_rng(0)
    simulated = simulate(rng, even_cells(rng, 50, n_each), depth, n_genes)
    sizes = simulated.cells["total_molecules"].to_numpy()
    rows = list(simulated.cells.groupby("donor").indices.values())
    pairs = np.argwhere([simulated.counts[own].any(axis=0) for own in rows])
    samples = [
        (simulated.counts[rows[donor], gene], sizes[rows[donor]] / sizes.mean())
        for donor, gene in rng.choice(pairs, n_samples, replace=False)
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = simulated.write(Path(folder) / "cells.h5ad")
        seconds = timeit.repeat(
            partial(fit_seconds, path), "", time.process_time, repeat=3, number=1
        )
        return samples, min(seconds) / len(pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    n_genes, n_samples = (20, 3) if parser.parse_args().tiny else (5000, 200)
    peers = installed_peers()
    print(f"| counts | tool | ms a fit | × varqtl | of {n_samples} fits, at the optimum | failed |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for name, n_each, depth in [("deep", 100, DEEP), ("droplet", 200, DROPLET)]:
        samples, ours = prepare(n_each, depth, n_genes, n_samples)
        fitters = {"varqtl": partial(fit_varqtl, seconds=ours), **peers}
        results = {tool: fitter(samples) for tool, fitter in fitters.items()}
        scores = {tool: score(samples, rows) for tool, rows in results.items()}
        best = np.nanmax([[best_loglik(*sample) for sample in samples], *scores.values()], axis=0)
        for tool, rows in results.items():
            seconds = rows[:, 3].mean()
            print(
                f"| {name} | {tool} | {1e3 * seconds:.3g} | {seconds / ours:,.0f} "
                f"| {(scores[tool] >= best - 0.01).mean():.1%} "
                f"| {(~np.isfinite(scores[tool])).mean():.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
