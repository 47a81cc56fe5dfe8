"""A condition whose droplets hold more foreign RNA does not seem to differ for that."""

import numpy as np
import pandas as pd

from varqtl.seeds import generator
from varqtl.simulation.droplets import Droplets
from verification.conditions import TRAITS, compared, simulated
from verification.findings import Finding, is_calibrated, rates, share
from verification.pooled import mixed

# The paired donors, each condition's ambient RNA and doublets, and if there are two cell types.
STUDIES = {
    "2% and 8% ambient RNA": (24, (0.02, 0.08), (0, 0), False),
    "the same in 8 donors": (8, (0.02, 0.08), (0, 0), False),
    "the same in two cell types": (24, (0.02, 0.08), (0, 0), True),
    "1% and 6% doublets": (24, (0, 0), (0.01, 0.06), False),
    "2% and 14% ambient RNA, 4% and 1% doublets": (24, (0.02, 0.14), (0.04, 0.01), True),
    "5% ambient RNA in both": (24, (0.05, 0.05), (0, 0), False),
}


def in_droplets(donors, ambient, doublets, two_types, kinds, rng, **options):
    """Return cells from one pool for each condition. A fifth of genes mark each of two types."""
    cells = simulated("paired", donors, kinds, rng, **options)
    counts = cells.X.toarray()
    if two_types:
        cells.obs["cell_type"] = np.where(second := rng.random(len(counts)) < 0.5, "y", "x")
        kept = rng.permuted(np.tile([[0.1], [1]], len(kinds)), axis=0)
        kept[:, rng.random(len(kinds)) > 0.4] = 1
        counts = rng.binomial(counts, kept[second.astype(int)])
    pools = (cells.obs["condition"] == "b").to_numpy(int)
    droplets = Droplets.draw(pools, np.array(ambient), np.array(doublets), rng)
    cells.X = mixed(counts.T, droplets, rng)
    cells.obs["total"] = droplets.fill(np.ceil(cells.obs["total"].to_numpy()), rng)
    return cells


def check(settings):
    rows, holds = [], True
    kinds = (["same"] * 9 + ["noisier"]) * (6 if settings.tiny else 45)
    for name in settings.grid(*STUDIES):
        rng = generator(0, name)
        studies = [
            in_droplets(*STUDIES[name], kinds, rng) for _ in range(1 if settings.tiny else 3)
        ]
        row, found = {"study": name}, []
        for label, contamination in (("", None), (", `--contamination 0`", 0)):
            options = {"contamination": contamination, "threads": settings.threads}
            tests = pd.concat(compared(each, **options) for each in studies).dropna(subset="pvalue")
            null = {t: tests[(tests.kind == "same") & (tests.trait == t)]["pvalue"] for t in TRAITS}
            row |= {trait + label: rates(pvalues) for trait, pvalues in null.items()}
            holds &= bool(label) or all(map(is_calibrated, null.values()))
            found += [share(tests.query("kind == 'noisier' and trait == 'dispersion'")["pvalue"])]
        rows.append(row | {"found: dispersion × 2": f"{found[1]:.0%} → {found[0]:.0%}"})
    return Finding(rows, holds)
