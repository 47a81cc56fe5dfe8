"""For the mean, the default test loses nothing to rank-normalised pseudobulk."""

import itertools

import numpy as np
import pandas as pd
import scipy.sparse
from scipy import stats

import varqtl
from verification.cohorts import PLAIN, cohorts, fitted
from verification.findings import Finding, share

# Donors, cells, molecules per cell, an effect that about half of the genes show, and the least
# that the default must find for each that pseudobulk finds.
DESIGNS = (
    (300, (20, 200), 0.1, 0.11, 1.15),
    (300, (80, 80), 0.1, 0.11, 0.95),
    (300, (80, 80), 0.6, 0.065, 0.95),
    (300, (20, 200), 5, 0.055, 0.95),
    (300, (80, 80), 20, 0.055, 0.95),
    (53, (20, 200), 0.6, 0.18, 0.95),
    (53, (80, 80), 5, 0.14, 0.95),
)


def _pseudobulk(study):
    cohort = study.cohort
    members = scipy.sparse.csr_array(pd.get_dummies(cohort.cells["donor"]).to_numpy(int).T)
    ratios = (members @ cohort.counts).toarray().T / (
        members @ cohort.cells["total_molecules"].to_numpy()
    )
    scores = stats.norm.ppf((stats.rankdata(ratios, axis=1) - 0.5) / ratios.shape[1])
    genes = cohort.genes
    sites = {
        "#chr": genes["chromosome"],
        "start": genes["tss"] - 1,
        "end": genes["tss"],
        "id": genes["gene_id"],
    }
    table = pd.concat(
        [pd.DataFrame(sites), pd.DataFrame(scores, columns=cohort.covariates.index)], axis=1
    )
    table.to_csv(study.folder / "pseudobulk.bed", sep="\t", index=False)
    return varqtl.map(
        no_report=True,
        phenotypes=study.folder / "pseudobulk.bed",
        genotypes=study.folder / "genotypes.vcf.gz",
        out=study.folder / "pseudobulk",
        threads=study.settings.threads,
    ).qtls["p_beta"]


def check(settings):
    rows, verdicts = [], []
    for donors, cells, molecules, effect, least in settings.grid(*DESIGNS):
        design = {"donors": donors, "cells": cells, "molecules": (molecules,) * 2, "donor_sd": 0.2}
        ours, theirs = [], []
        genes = min(500, settings.tests)
        # From 1,000 genes, a ratio above 1 has an SD of 0.05: too much to measure a gain of 0.15.
        needed = settings.tests * (10 if least > 1 and not settings.tiny else 1)
        drawn = cohorts(PLAIN, "mean_qtls", genes, mean_effect=effect, **design)
        for cohort in itertools.islice(drawn, needed // genes):
            with fitted(cohort, settings, model="nb") as study:
                ours.extend(study.scan(traits="mean", fdr=0).qtls["p_beta"])
                theirs.extend(_pseudobulk(study))
        ratio = np.divide(share(ours), share(theirs))
        verdicts.append(ratio >= least)
        rows.append(
            {
                "donors": donors,
                "cells": " to ".join(map(str, sorted(set(cells)))),
                "molecules per cell": molecules,
                "effect": effect,
                "genes": len(ours),
                "varqtl": f"{share(ours):.1%}",
                "pseudobulk": f"{share(theirs):.1%}",
                "ratio": f"{ratio:.2f}",
            }
        )
    return Finding(rows, all(verdicts))
