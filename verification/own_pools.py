"""Where each condition has pools of its own, their differences do not pass for the condition's."""

import numpy as np
import pandas as pd

from varqtl.seeds import generator
from verification.conditions import TRAITS, compared, simulated, units_of
from verification.findings import Finding, is_calibrated, rates, share

# The design, its donors, each condition's pools by their relative sizes, and the pools' SD.
STUDIES = {
    "24 unpaired donors in 3 + 3 pools": ("unpaired", 24, ([1] * 3, [1] * 3), 0.1),
    "the same, where pools have no effect": ("unpaired", 24, ([1] * 3, [1] * 3), 0),
    "16 unpaired in 2 + 2": ("unpaired", 16, ([1] * 2, [1] * 2), 0.1),
    "48 unpaired in 2 + 5 of unequal size": ("unpaired", 48, ([3, 1], [5, 3, 2, 1, 1]), 0.1),
    "12 paired in 3 + 3, dealt anew": ("paired", 12, ([1] * 3, [1] * 3), 0.1),
    "24 donors, half paired, in 3 + 3": ("mixed", 24, ([1] * 3, [1] * 3), 0.1),
}


def pooled(design, donors, sizes, sd, kinds, rng, **options):
    """Return cells with a column `pool`. Pools' effects have heavy tails, and differ by gene."""
    treated = units_of(design, donors)[1]
    pools = np.empty(len(treated), int)
    for side, own in enumerate(sizes):
        places = (rng.permutation(np.sum(treated == side)) + 0.5) / np.sum(treated == side)
        pools[treated == side] = 100 * side + np.searchsorted(np.cumsum(own) / sum(own), places)

    def effects():
        return np.exp(sd * rng.lognormal(0, 0.4) * rng.standard_t(6, pools.max() + 1))[pools]

    cells = simulated(design, donors, kinds, rng, effects=effects, **options)
    donor, keys = units_of(design, donors)[0].astype(str), cells.obs[["donor", "condition"]]
    units = pd.MultiIndex.from_arrays([donor, np.where(treated, "b", "a")])
    cells.obs["pool"] = pools[units.get_indexer(pd.MultiIndex.from_frame(keys))].astype(str)
    return cells


def check(settings):
    rows, holds = [], True
    kinds = (["same"] * 9 + ["higher"]) * (6 if settings.tiny else 45)
    for name in settings.grid(*STUDIES):
        rng = generator(0, name)
        studies = [pooled(*STUDIES[name], kinds, rng) for _ in range(1 if settings.tiny else 5)]
        tests = pd.concat(compared(each, threads=settings.threads) for each in studies)
        del studies[0].obs["pool"]
        unaware = compared(studies[0], traits="mean").query("kind == 'same'")
        tests = tests.dropna(subset="pvalue")
        null = {t: tests[(tests.kind == "same") & (tests.trait == t)]["pvalue"] for t in TRAITS}
        found = share(tests.query("kind == 'higher' and trait == 'mean'")["pvalue"])
        holds &= all(map(is_calibrated, null.values()))
        rows.append(
            {"study": name, "tests": len(null["mean"])}
            | {trait: rates(pvalues) for trait, pvalues in null.items()}
            | {"mean, pools unknown": rates(unaware["pvalue"].dropna())}
            | {"found: mean × 1.5": f"{found:.0%}"}
        )
    return Finding(rows, holds)
