"""At the planted variant, `beta` estimates the slope of the donors' true trait on dosage."""

import numpy as np
import pandas as pd
from scipy import stats

from verification.cohorts import MODEST, enough_cohorts, fitted
from verification.findings import Finding

PLANTED = {"mean": ("mean", "variance"), "dispersion": ("dispersion", "variance")}


def _estimates(study, traits):
    cohort = study.cohort
    relative = cohort.means / cohort.means.mean(axis=1, keepdims=True)
    true = {
        "mean": np.log(relative),
        "variance": relative**2 * cohort.dispersions,
        "dispersion": cohort.dispersions,
    }
    rows = (
        study.scan(traits=traits, fdr=0, permutations=10)
        .nominal()
        .merge(cohort.truth.drop(columns="trait"))
    )
    genes = pd.Index(cohort.genes["gene_id"]).get_indexer(rows["gene_id"])
    variants = pd.Index(cohort.variants["variant"]).get_indexer(rows["variant"])
    slopes = [
        stats.linregress(cohort.dosages[variant], true[trait][gene]).slope
        for trait, gene, variant in zip(rows["trait"], genes, variants, strict=True)
    ]
    return rows.assign(slope=slopes)


def check(settings):
    rows, verdicts = [], []
    for planted, traits in PLANTED.items():
        for molecules in settings.grid(0.6, 0.15, 5):
            design = {f"{planted}_effect": 0.3, "molecules": (molecules,) * 2}
            found = []
            for cohort in enough_cohorts(settings, MODEST, f"{planted}_qtls", **design):
                with fitted(cohort, settings, model="nb") as study:
                    found.append(_estimates(study, traits))
            for trait, own in pd.concat(found).groupby("trait"):
                sign = np.sign(own["effect"])
                ratio = (own["beta"] @ sign) / (own["slope"] @ sign)
                covered = np.mean(np.abs(own["beta"] - own["slope"]) <= 1.96 * own["se"])
                verdicts.append(abs(ratio - 1) <= 0.15 and covered >= 0.9)
                rows.append(
                    {
                        "effect on": planted,
                        "molecules per cell": molecules,
                        "trait": trait,
                        "beta / true slope": f"{ratio:.2f}",
                        "95% intervals cover": f"{covered:.1%}",
                    }
                )
    return Finding(rows, all(verdicts))
