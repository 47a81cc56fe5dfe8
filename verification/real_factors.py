"""Factors find more real eGenes in GEUVADIS than fixed components, and hold when shuffled."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from varqtl.stats.regression.pvalues import adaptive_qvalues
from verification.bulk_scans import Geuvadis
from verification.findings import Finding, is_calibrated, rates

FIXED = (0, 5, 10, 20, 30)
SHUFFLES = 3


def _egenes(study, **options):
    return int((study.scan(study.sites, study.values, **options)["qvalue"] <= 0.05).sum())


def _with_the_fixed_prior(study):
    """Scan a quarter of the genes at a time, which are too few to learn a prior from."""
    quarters = np.array_split(np.arange(len(study.sites)).astype(str), 4)
    scans = (study.scan(study.sites, study.values, gene_list=each.tolist()) for each in quarters)
    pvalues = pd.concat(scan["p_beta"].dropna() for scan in scans).to_numpy()
    return int((adaptive_qvalues(pvalues) <= 0.05).sum())


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    rows, verdicts = [], []
    for people in settings.grid(60, 120, 358):
        with tempfile.TemporaryDirectory() as name:
            study, rng = Geuvadis(settings, Path(name), people, 3), np.random.default_rng(people)
            ours, fixed = _egenes(study), {n: _egenes(study, pcs=n) for n in settings.grid(*FIXED)}
            null = pd.concat(
                study.scan(study.sites, study.values, rng.permutation(study.people))["p_beta"]
                for _ in range(1 if settings.tiny else SHUFFLES)
            ).dropna()
            unlearned = "" if settings.tiny else _with_the_fixed_prior(study)
        verdicts += [ours >= max(fixed.values()), is_calibrated(null)]
        rows.append(
            {"people": people}
            | {f"`--pcs {pcs}`": count for pcs, count in fixed.items()}
            | {"default": ours, "with the fixed prior": unlearned, "shuffled": rates(null)}
        )
    return Finding(rows, all(verdicts))
