"""At a variant that is also an eQTL, dispersion's `beta` has its true size and right bounds."""

import contextlib
import dataclasses

import numpy as np
import pandas as pd
from scipy import stats

from verification.cohorts import PLAIN
from verification.findings import Finding
from verification.foreign_power import BASE
from verification.pooled import studies

DIRTY = {"soup": (0.05, 0.05), "doublets": (0.02, 0.02)}
CASES = (
    ("clean", 0.5, 0.6, {}),
    ("clean", 0.5, 5, {}),
    ("clean", 0, 0.6, {}),
    ("clean", 1, 5, {}),
    ("5% ambient RNA, 2% doublets", 0.5, 0.6, DIRTY),
    ("5% ambient RNA, 2% doublets", 0.5, 5, DIRTY),
)
MOST_BIAS, LEAST_COVERED = 0.1, 0.93


def _estimates(study, level):
    """Return the planted variants' rows, with the slope of the expected dispersion on dosage."""
    cohort = study.cohort
    rows = study.scan(traits="dispersion", fdr=0, permutations=10).nominal().merge(cohort.truth)
    dosages = cohort.dosages[pd.Index(cohort.variants["variant"]).get_indexer(rows["variant"])]
    logs = rows[["dispersion"]].to_numpy() * (dosages - 2 * PLAIN.planted_maf)
    true = level * np.exp(logs + PLAIN.donor_sd**2 / 2)
    return rows.assign(
        slope=[stats.linregress(*each).slope for each in zip(dosages, true, strict=True)]
    )


def check(settings):
    rows, verdicts = [], []
    for name, effect, molecules, droplets in settings.grid(*CASES):
        changes = {"mean_effects": (effect, -effect), "molecules": (molecules,) * 2} | droplets
        design = dataclasses.replace(BASE, **changes)
        with contextlib.closing(studies(design, settings.tests // 2, settings)) as source:
            found = _estimates(next(source), design.dispersion[0])
        sign = np.sign(found["slope"])
        ratio = (found["beta"] @ sign) / (found["slope"] @ sign)
        covered = found["slope"].between(found["beta_low"], found["beta_high"]).mean()
        verdicts.append(
            covered >= LEAST_COVERED and (bool(droplets) or abs(ratio - 1) <= MOST_BIAS)
        )
        rows.append(
            {
                "droplets": name,
                "effect on the mean": f"±{effect:g}" if effect else 0,
                "molecules per cell": molecules,
                "beta / true slope": f"{ratio:.2f}",
                "bounds cover": f"{covered:.1%}",
            }
        )
    return Finding(rows, all(verdicts))
