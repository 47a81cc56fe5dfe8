"""Large effects on the mean have their true size, in `map` and in `compare`."""

import itertools

import numpy as np
import pandas as pd

from varqtl.seeds import generator
from verification.cohorts import PLAIN, cohorts, fitted
from verification.conditions import compared, simulated
from verification.findings import Finding


def scanned_effects(effect, settings, genes, **design):
    """Return `beta` and `se` at the planted variants, whose `effect` has either sign."""
    cohort = next(cohorts(PLAIN, "mean_qtls", genes, mean_effect=effect, variants=5, **design))
    with fitted(cohort, settings, model="nb") as study:
        return study.scan(traits="mean", fdr=0, permutations=100).nominal().merge(cohort.truth)


def compared_effects(effect, settings, genes, molecules):
    """Return `beta` and `se` for 8 paired donors. As many genes again do not respond."""
    rng = generator(0, "large effects", effect, molecules)
    folds = {"same": (1, 1), "planted": (np.exp(effect), 1)}
    cells = simulated(
        "paired", 8, list(folds) * genes, rng, molecules=(molecules,) * 2, folds=folds
    )
    tests = compared(cells, traits="mean", threads=settings.threads)
    return tests[tests["kind"] == "planted"].dropna(subset="beta").assign(effect=effect)


def accuracy(found):
    """Return the average of beta over the truth, and how often its 95% interval holds the truth."""
    errors = found["beta"] - found["effect"]
    return (found["beta"] / found["effect"]).mean(), (errors.abs() <= 1.96 * found["se"]).mean()


def _cases(settings):
    genes = settings.tests // 2
    for (donors, maf), molecules, effect in itertools.product(
        settings.grid((53, 0.3), (200, 0.1)), settings.grid(0.1, 2), settings.grid(2.5, 1)
    ):
        design = {"donors": donors, "planted_maf": maf, "molecules": (molecules,) * 2}
        found = scanned_effects(effect, settings, genes, cells=(20, 100), **design)
        yield f"`map`, {donors} donors, frequency {maf}", molecules, found
    for molecules in settings.grid(0.1, 2):
        found = [
            compared_effects(each, settings, genes, molecules) for each in settings.grid(6, 3, -3)
        ]
        yield "`compare`, 8 paired donors", molecules, pd.concat(found)


def check(settings):
    rows, holds = [], True
    for study, molecules, found in _cases(settings):
        for effect, own in found.groupby("effect"):
            ratio, covered = accuracy(own)
            holds &= abs(ratio - 1) <= 0.05 and covered >= 0.9
            rows.append(
                {
                    "study": study,
                    "molecules per cell": molecules,
                    "effect": f"{effect:+g}",
                    "genes": len(own),
                    "beta / effect": f"{ratio:.2f}",
                    "95% intervals cover": f"{covered:.1%}",
                }
            )
    return Finding(rows, holds)
