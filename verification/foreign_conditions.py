"""Conditions that share a pool and differ only in mean do not differ in dispersion."""

import itertools

import numpy as np
import pandas as pd

from varqtl.seeds import generator
from varqtl.simulation.droplets import Droplets
from verification.cohorts import decided
from verification.conditions import compared, simulated
from verification.findings import Finding, is_calibrated
from verification.foreign_rna import columns
from verification.pooled import POOL, mixed


def batches(design, donors, soup, doublets, genes, threads=1):
    """Yield the dispersion tests of genes whose mean is a third as high in one condition."""
    rng = generator(0, design, donors, soup, doublets)
    while True:
        cells = simulated(design, donors, ["third"] * genes, rng)
        droplets = Droplets.draw(cells.obs["donor"].to_numpy(int) // POOL, soup, doublets, rng)
        cells.X = mixed(cells.X.toarray().T, droplets, rng)
        cells.obs["total"] = droplets.fill(np.ceil(cells.obs["total"].to_numpy()), rng)
        options = {"traits": "dispersion", "threads": threads}
        found = (compared(cells, contamination=each, **options)["pvalue"] for each in (None, 0))
        yield pd.DataFrame(dict(zip(("default", "plain"), found, strict=True))).dropna()


def check(settings):
    rows, verdicts = [], []
    for (design, donors), shares in itertools.product(
        settings.grid(("paired", 8), ("paired", 40), ("unpaired", 200)),
        settings.grid((0.08, 0), (0, 0.04)),
    ):
        source = batches(design, donors, *shares, round(1.1 * settings.tests), settings.threads)
        tests, mark = decided(source, settings, lambda t: is_calibrated(t["default"]))
        verdicts.append(is_calibrated(tests["default"]))
        row = {"design": design, "donors": donors}
        row |= {"ambient RNA": f"{shares[0]:.0%}", "doublets": f"{shares[1]:.0%}"}
        rows.append(row | columns(tests, mark))
    return Finding(rows, all(verdicts))
