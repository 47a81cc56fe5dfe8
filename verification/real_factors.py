"""Factors find more real eGenes in GEUVADIS than fixed components, and hold when shuffled."""

import tempfile
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd

from varqtl.stats.regression.pvalues import adaptive_qvalues
from verification.bulk_scans import Geuvadis
from verification.findings import Finding, is_calibrated, rates

FIXED = (0, 5, 10, 20, 30)
EVERYONE, SHUFFLES = 358, 3


def _egenes(study, **options):
    return int((study.scan(study.sites, study.values, **options)["qvalue"] <= 0.05).sum())


def _with_the_fixed_prior(study):
    """Scan a quarter of the genes at a time, which are too few to learn a prior from."""
    quarters = np.array_split(np.arange(len(study.sites)).astype(str), 4)
    scans = (study.scan(study.sites, study.values, gene_list=each.tolist()) for each in quarters)
    pvalues = pd.concat(scan["p_beta"].dropna() for scan in scans).to_numpy()
    return int((adaptive_qvalues(pvalues) <= 0.05).sum())


def _counts(study, settings):
    counts = {f"`--pcs {n}`": _egenes(study, pcs=n) for n in settings.grid(*FIXED)}
    unlearned = 0 if settings.tiny else _with_the_fixed_prior(study)
    return counts | {"default": _egenes(study), "with the fixed prior": unlearned}


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    rows, verdicts = [], []
    for people in settings.grid(60, 120, EVERYONE):
        with tempfile.TemporaryDirectory() as name:
            firsts = settings.grid(*range(0, EVERYONE - people + 1, people))
            studies = [Geuvadis(settings, Path(name), people, 3, first) for first in firsts]
            counts = pd.DataFrame(_counts(study, settings) for study in studies).mean()
            rng = np.random.default_rng(people)
            null = pd.concat(
                study.scan(study.sites, study.values, rng.permutation(study.people))["p_beta"]
                for study in islice(cycle(studies), 1 if settings.tiny else SHUFFLES)
            ).dropna()
        verdicts += [counts["default"] >= counts.filter(like="pcs").max(), is_calibrated(null)]
        found = counts.round().astype(int).to_dict()
        rows.append({"people": people, "subsets": len(studies), **found, "shuffled": rates(null)})
    return Finding(rows, all(verdicts))
