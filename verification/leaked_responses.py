"""A gene that responds in one cell type does not seem to respond in another."""

import anndata
import numpy as np
import pandas as pd

from varqtl.seeds import generator
from varqtl.simulation.droplets import Droplets
from verification.conditions import compared, simulated
from verification.findings import Finding, is_calibrated, rates, share
from verification.pooled import mixed

FOLDS = {"same": (1, 1), "alone": (3, 1), "shared": (1.2, 1.2)}  # in A and in B
LEAST_KEPT = 0.9


def two_types(level, kinds, rng, **options):
    """Return cells of types A and B in one pool for each condition, with 5% ambient RNA.

    B has `level` times A's expression, and each gene responds up or down.
    """
    cells = simulated("paired", 12, kinds, rng, folds=dict.fromkeys(FOLDS, (1, 1)), **options)
    obs, folds = cells.obs, np.array([FOLDS[kind] for kind in kinds]).T
    second, treated = rng.random(len(obs)) < 0.5, (obs["condition"] == "b").to_numpy()
    lower = treated[:, None] == (rng.random(len(kinds)) < 0.5)
    kept = np.where(second, level, 1)[:, None] / np.where(lower, folds[second.astype(int)], 1)
    counts = rng.binomial(cells.X.toarray(), kept)
    droplets = Droplets.draw(treated.astype(int), 0.05, 0, rng)
    totals = droplets.fill(np.ceil(obs["total"].to_numpy()), rng)
    obs = obs.assign(cell_type=np.where(second, "B", "A"), total=totals)
    return anndata.AnnData(mixed(counts.T, droplets, rng), obs, cells.var)


def check(settings):
    rows, holds = [], True
    kinds = ["same", "alone", "shared"] * (12 if settings.tiny else 160)
    for level in settings.grid(0, 0.1, 1 / 3):
        rng = generator(0, "leaked responses", level)
        studies = [two_types(level, kinds, rng) for _ in range(1 if settings.tiny else 7)]
        options = {"traits": "mean", "threads": settings.threads}
        default, plain = (
            pd.concat(compared(each, contamination=given, **options) for each in studies)
            .query("group == 'B' and status == 'tested'")
            .groupby("kind")["pvalue"]
            .agg(list)
            for given in (None, 0)
        )
        kept = share(default["shared"]) / max(share(plain["shared"]), 1e-9)
        holds &= is_calibrated(default["alone"]) and (level < 1 / 3 or kept >= LEAST_KEPT)
        found = f"{share(plain['shared']):.0%} → {share(default['shared']):.0%}"
        rows.append(
            {"B over A": f"{level:.2g}", "A alone: default": rates(default["alone"])}
            | {"A alone: `--contamination 0`": rates(plain["alone"])}
            | {"both: found": found if level else ""}
        )
    return Finding(rows, holds)
