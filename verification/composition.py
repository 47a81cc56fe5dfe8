"""Genes that take more of the library in one condition do not make the others seem to fall."""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from varqtl.seeds import generator
from verification.conditions import FOLDS, compared, simulated, thinned
from verification.findings import Finding, is_calibrated, rates, share

INDUCED = 30


def responding(design, donors, genes, rng, others=0, unevenly=False):
    """Return cells in which 30 genes rise until they take 15% of the library.

    `others` is the share of genes that rise by half. `unevenly`, donors differ in their response.
    """
    rising = round(others * genes)
    kinds = ["induced"] * INDUCED + ["higher"] * rising + ["same"] * (genes - INDUCED - rising)
    fold = 0.15 / 0.85 * (genes - INDUCED) / INDUCED
    cells = simulated(design, donors, kinds, rng, folds=FOLDS | {"induced": (fold, 1)})
    counts = cells.X.toarray()
    if unevenly:
        kept = rng.uniform(0.2, 1, donors)[cells.obs["donor"].to_numpy(int)]
        kept = np.where(cells.obs["condition"] == "b", kept, 1)[:, None]
        counts[:, :INDUCED] = rng.binomial(counts[:, :INDUCED], kept)
    return anndata.AnnData(
        sparse.csr_array(counts), cells.obs.assign(total=counts.sum(axis=1)), cells.var
    )


def real_cells(real, design, donors, rng):
    """Deal real cells into units, and thin 30 abundant genes to a quarter in the reference."""
    cells = thinned(real, design, donors, ["same"] * real.n_vars, rng)
    counts, reference = cells.X.toarray(), (cells.obs["condition"] == "a").to_numpy()
    parts = counts.sum(axis=0) / counts.sum()
    ranked = np.argsort(-parts)
    first = np.abs(np.convolve(parts[ranked], np.ones(INDUCED), "valid") - 0.15).argmin()
    chosen = ranked[first : first + INDUCED]
    counts[np.ix_(reference, chosen)] = rng.binomial(counts[np.ix_(reference, chosen)], 0.25)
    names = [f"{'induced' if gene in chosen else 'same'}_{gene}" for gene in range(len(parts))]
    obs = cells.obs.assign(total=counts.sum(axis=1))
    return anndata.AnnData(sparse.csr_array(counts), obs, pd.DataFrame(index=names))


def check(settings):
    genes, rng = 600 if settings.tiny else 1000, generator(0, "composition")
    cases = {
        "8 paired donors": lambda: responding("paired", 8, genes, rng),
        "3 paired donors": lambda: responding("paired", 3, genes, rng),
        "40 paired donors": lambda: responding("paired", 40, genes, rng),
        "16 unpaired donors": lambda: responding("unpaired", 16, genes, rng),
        "8 paired, who respond unevenly": lambda: responding("paired", 8, genes, rng, 0, True),
        "8 paired; a quarter of genes × 1.5": lambda: responding("paired", 8, genes, rng, 0.25),
    }
    if settings.data.is_dir() and not settings.tiny:
        real = anndata.read_h5ad(settings.data / "kang2018" / "ctrl_8donors.h5ad")
        cases["Kang, thinned; 8 paired"] = lambda: real_cells(real, "paired", 8, rng)
    rows, holds = [], True
    for name in settings.grid(*cases):
        studies = [cases[name]() for _ in range(1 if settings.tiny else 3)]
        options = {"traits": "mean,variance", "threads": settings.threads}
        scaled = pd.concat(compared(each, **options) for each in studies).dropna(subset="pvalue")
        plain = compared(studies[0], traits="mean", no_scaling=True).dropna(subset="pvalue")
        null = {t: own["pvalue"] for t, own in scaled.query("kind == 'same'").groupby("trait")}
        found = share(scaled.query("kind == 'induced' and trait == 'mean'")["qvalue"])
        holds &= all(map(is_calibrated, null.values())) and found >= 0.95
        rows.append(
            {"study": name, "tests": len(null["mean"])}
            | {trait: rates(pvalues) for trait, pvalues in null.items()}
            | {"mean, `--no-scaling`": rates(plain.query("kind == 'same'")["pvalue"])}
            | {"induced genes found": f"{found:.0%}"}
        )
    return Finding(rows, holds)
