"""Planted interactions are found, and their effects are estimated at their true size."""

import dataclasses

import pandas as pd

from verification.context_cohorts import (
    AGE,
    CELL_TYPE,
    CONDITION,
    NUMBER,
    SEX,
    Design,
    interactions,
)
from verification.findings import Finding, share

# The context, the trait, the effect per allele, and the least power that will do.
CASES = (
    (NUMBER, "mean", 0.04, 0.75),
    (CONDITION, "mean", 0.1, 0.82),
    (CONDITION, "dispersion", 0.35, 0.78),
    (CELL_TYPE, "mean", 0.1, 0.82),
    (CELL_TYPE, "dispersion", 0.35, 0.78),
    (SEX, "mean", 0.12, 0),
    (SEX, "dispersion", 0.35, 0),
    (AGE, "mean", 0.06, 0),
    (NUMBER, "mean", 0.3, 0.99),
    (CONDITION, "mean", 0.8, 0.99),
)


def trial(kind, **changes):
    spread = {"response_sd": 0.05 if kind == NUMBER else 0.1 * (kind not in (SEX, AGE))}
    return dataclasses.replace(Design(kind, **spread), **changes)


def check(settings):
    rows, verdicts = [], []
    sizes = {"genes": 12, "donors": 60} if settings.tiny else {"genes": 250}
    for kind, trait, effect, least in CASES[1:3] if settings.tiny else CASES:
        planted = {"interaction" if trait == "mean" else "dispersion_interaction": effect}
        design = trial(kind, **sizes, **planted)
        found = [interactions(design, settings, n, traits=trait) for n in settings.grid(0, 1)]
        leads, nominal = map(pd.concat, zip(*found, strict=True))
        power, size = share(leads["p_beta"]), nominal["beta"].mean() / effect
        coverage = ((nominal["beta"] - effect).abs() <= 1.96 * nominal["se"]).mean()
        verdicts.append(power >= least and abs(size - 1) <= 0.1 and coverage >= 0.9)
        rows.append(
            {"context": kind, "trait": trait, "effect": effect, "power": f"{power:.2f}"}
            | {"beta / truth": f"{size:.2f}", "95% intervals that cover": f"{coverage:.0%}"}
        )
    return Finding(rows, all(verdicts))
