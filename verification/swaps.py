"""One swapped pair is named and nobody else is, and sound cohorts name nobody."""

import numpy as np
import pandas as pd

from verification.cohorts import fitted
from verification.findings import Finding
from verification.related_cohorts import bred, with_cells


def _named(results):
    donors = results.donors.set_index("donor")
    return donors["better_match"][donors[["better_match", "doubt"]].notna().any(axis=1)].to_dict()


def check(settings):
    rng, rows, holds = np.random.default_rng(0), [], True
    runs, n, n_genes = (1, 48, 20) if settings.tiny else (20, 152, 200)
    for design in settings.grid("sibships of 4", "unrelated"):
        eqtls, quiet, exact = [], 0, 0
        for _ in range(runs):
            genomes = bred(design, n, rng, loci=300)
            effects = rng.uniform(0.2, 0.5, n_genes) * rng.choice([-1, 1], n_genes)
            cohort = with_cells(genomes, rng.uniform(0, 0.8, n_genes), rng, (effects, 0), (20, 60))
            pair = list(rng.choice(cohort.covariates.index, 2, replace=False))
            swap = pd.DataFrame({"donor": pair, "sample": pair[::-1]})
            with fitted(cohort, settings, model="nb") as study:
                options = {"traits": "mean", "permutations": 100, "fdr": 0}
                quiet += not _named(study.scan(**options))
                swapped = study.scan(**options, donor_map=swap)
                exact += _named(swapped) == {donor: donor for donor in pair}
                eqtls.append(swapped.record["map"]["labels"]["eqtls"])
        rows.append(
            {"donors": design, "eQTLs found": f"{np.mean(eqtls):.0f}"}
            | {"sound runs that name nobody": f"{quiet} of {runs}"}
            | {"swapped runs that name just the pair": f"{exact} of {runs}"}
        )
        holds &= min(quiet, exact) >= 0.95 * runs
    return Finding(rows, holds)
