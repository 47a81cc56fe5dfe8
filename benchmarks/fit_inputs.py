"""Simulated counts for the benchmarks of the fit, and the timing of a whole `varqtl.fit`."""

import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse, stats

import varqtl

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("VARQTL_DATA", ROOT.parent / "shared" / "data"))
DEEP, DROPLET = 8.0, 0.08  # molecules of the median gene in an average cell


@dataclass
class Simulated:
    cells: pd.DataFrame
    counts: np.ndarray  # (cells, genes)
    mu: np.ndarray  # per gene, in an average cell
    phi: np.ndarray

    def write(self, path: Path) -> Path:
        genes = pd.DataFrame(index=[f"gene{g}" for g in range(len(self.mu))])
        cells = self.cells.set_axis([f"cell{j}" for j in range(len(self.cells))])
        anndata.AnnData(sparse.csr_matrix(self.counts), cells, genes).write_h5ad(path)
        return path

    def unit_seconds(self) -> float:
        """Time one call of `scipy.stats.nbinom.logpmf` over the whole matrix."""
        sizes = self.cells["total_molecules"].to_numpy()
        p = 1 / (1 + np.outer(sizes / sizes.mean(), self.mu * self.phi))
        start = time.perf_counter()
        stats.nbinom.logpmf(self.counts, 1 / self.phi, p)
        return time.perf_counter() - start


def even_cells(rng: np.random.Generator, n_donors: int, n_each: int) -> pd.DataFrame:
    donors = rng.permutation(np.repeat([f"donor{i}" for i in range(n_donors)], n_each))
    return pd.DataFrame({"donor": donors, "total_molecules": rng.lognormal(9, 0.4, len(donors))})


def batched_cells(rng: np.random.Generator, n_donors: int, n_batches: int) -> pd.DataFrame:
    """Return donors that have ten cells in each of three batches, and no batch without a donor."""
    batches = rng.permutation(np.arange(3 * n_donors) % n_batches)
    cells = even_cells(rng, n_donors, 30).sort_values("donor")
    return cells.assign(chip=[f"chip{batch}" for batch in batches.repeat(10)])


def paper_cells() -> pd.DataFrame | None:
    """Return the cells of Sarkar et al. 2019, if the real data are at hand."""
    path = DATA / "sarkar2019_design" / "cells.tsv.gz"
    if not path.exists():
        return None
    cells = pd.read_csv(path, sep="\t", dtype={"chip": str})
    cells = cells.loc[cells["pass_qc"], ["donor", "chip", "total_molecules"]]
    return cells.assign(chip="chip" + cells["chip"])


def simulate(
    rng: np.random.Generator, cells: pd.DataFrame, depth: float, n_genes: int
) -> Simulated:
    """Draw ZINB counts whose genes differ in mean, dispersion and share of excess zeros."""
    mu = depth * rng.lognormal(0, 1, n_genes)
    phi, pi = rng.lognormal(np.log(0.3), 0.6, n_genes), rng.beta(1, 15, n_genes)
    sizes = cells["total_molecules"].to_numpy()
    rate = np.outer(sizes / sizes.mean(), mu)
    for column in cells.columns.intersection(["donor", "chip"]):
        codes, levels = pd.factorize(cells[column])
        rate *= rng.lognormal(0, 0.2, (len(levels), n_genes))[codes]
    rate *= rng.gamma(1 / phi, phi, rate.shape) * (rng.random(rate.shape) >= pi)
    return Simulated(cells, rng.poisson(rate).astype(np.int32), mu, phi)


def fit_seconds(path: Path, confounders: tuple[str, ...] = (), threads: int = 1) -> float:
    """Time a whole fit, from the file to the finished folder."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        varqtl.fit(
            path,
            donor="donor",
            out=Path(folder) / "out",
            size_factor="total_molecules",
            confounders=list(confounders),
            threads=threads,
        )
        return time.perf_counter() - start
