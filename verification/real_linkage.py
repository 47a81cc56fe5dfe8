"""On real genotypes and expression, the summed test finds more genes, and holds when shuffled."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from verification.bulk_scans import Geuvadis
from verification.findings import Finding

# People, covariates, and the fewest eGenes that the default test may find.
DESIGNS = ((120, 13, 190), (358, 53, 0))
LEVELS = (0.05, 0.01, 0.001)
SHUFFLES, PLACES = 25, 10


def _shuffled(study, settings):
    """Yield p-values with the people's genotypes shuffled, and each gene at several genes' TSS."""
    rng = np.random.default_rng(len(study.people))
    places = 1 if settings.tiny else PLACES
    for _ in range(1 if settings.tiny else SHUFFLES):
        rows = np.concatenate([rng.permutation(len(study.sites)) for _ in range(places)])
        sites = pd.concat([study.sites] * places)
        yield study.scan(sites, study.values[rows], rng.permutation(study.people))["p_beta"]


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    rows, verdicts = [], []
    for people, covariates, fewest in settings.grid(*DESIGNS):
        with tempfile.TemporaryDirectory() as name:
            study = Geuvadis(settings, Path(name), people, covariates)
            found = {
                test: int(
                    (study.scan(study.sites, study.values, test=test)["qvalue"] <= 0.05).sum()
                )
                for test in ("best", "summed")
            }
            null = pd.concat(_shuffled(study, settings)).dropna()
        counts = {level: int((null <= level).sum()) for level in LEVELS}
        verdicts.append(found["summed"] >= max(fewest, found["best"]))
        verdicts += [n <= stats.binom.ppf(0.99, len(null), 1.1 * at) for at, n in counts.items()]
        rows.append(
            {"people": people, "covariates": covariates}
            | {f"eGenes, `{test}`": count for test, count in found.items()}
            | {"shuffled tests": f"{len(null):,}"}
            | {f"p ≤ {level}": f"{count / len(null):.3%}" for level, count in counts.items()}
        )
    return Finding(rows, all(verdicts))
