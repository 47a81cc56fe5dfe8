"""A gene that takes more of the library with one allele gives its neighbours no QTL."""

import dataclasses

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from varqtl.seeds import generator
from varqtl.simulation.expression import draw_counts
from verification.cohorts import PLAIN, cohorts, fitted
from verification.findings import Finding, is_calibrated, rates

INDUCED, CELLS, REPEATS = 30, 20, 4
# The first gene's share of the library, its eQTL in each condition, and the other genes' response.
CASES = {
    "an eQTL in 10% of the library": (0.1, (0.5, 0.5), False),
    "an eQTL in 2% of the library": (0.02, (0.5, 0.5), False),
    "an eQTL in 10%, in one condition": (0.1, (0, 0.5), False),
    "30 induced genes take 15%; neighbours have eQTLs": (0.002, (0, 0), True),
}


def shifted(cohort, share, effects, responds, rng):
    """Give the first gene's neighbours its variant, and all donors cells in two conditions."""
    genes, donors = cohort.dosages.shape
    dosages = cohort.dosages.copy()
    neighbours = genes // 2
    dosages[: neighbours + 1] = dosages[0]
    unit = np.repeat(np.arange(2 * donors), CELLS)
    donor, treated = np.divmod(np.arange(2 * donors), 2)
    dosage = (dosages[0] - dosages[0].mean())[donor]
    means = rng.lognormal(0, 0.5, (genes, 1)) * rng.lognormal(0, 0.15, (genes, donors))[:, donor]
    means[0] *= share / (1 - share) * means[1:].mean(axis=1).sum() / means[0].mean()
    means[0] *= np.exp(np.take(effects, treated) * dosage)
    if responds:
        means[-INDUCED:] *= (0.15 / 0.85 * (genes / INDUCED - 1)) ** treated
        means[1 : neighbours + 1] *= np.exp(np.outer(rng.choice([-0.5, 0.5], neighbours), dosage))
    sizes, spread = rng.lognormal(0, 0.4, len(unit)), np.full(2 * donors, 0.4)
    counts = np.array([draw_counts(sizes, unit, each, spread, "gamma", rng) for each in means]).T
    obs = pd.DataFrame(
        {
            "donor": cohort.covariates.index[donor[unit]],
            "condition": np.where(treated[unit], "b", "a"),
            "total_molecules": counts.sum(axis=1),
        }
    ).rename(index=str)
    var = pd.DataFrame(index=list(cohort.genes["gene_id"]))
    cells = anndata.AnnData(sparse.csr_array(counts.astype(np.int32)), obs, var)
    return dataclasses.replace(cohort, dosages=dosages), cells


def check(settings):
    sizes = {"genes": 120, "donors": 60} if settings.tiny else {"genes": 600, "donors": 250}
    source = cohorts(PLAIN, cells=(1, 1), variants=1, maf=(0.3, 0.3), **sizes)
    rows, holds = [], True
    for name in settings.grid(*CASES):
        rng, main, interactions = generator(0, name), [], []
        for _ in range(1 if settings.tiny else REPEATS):
            cohort, cells = shifted(next(source), *CASES[name], rng)
            with fitted(cohort, settings, cells, model="nb") as study:
                # So many copies of one variant would pass for ancestry, and be adjusted away.
                options = {"kinship": "none", "fdr": 0, "permutations": 10}
                results = study.scan(traits="mean", context="condition", **options)
                near = list(cohort.genes["gene_id"][1 : len(cohort.genes) // 2 + 1])
                for found, table in ((main, results.qtls), (interactions, results.interactions)):
                    found += list(table.set_index("gene_id")["pvalue"][near])
        nulls = {"interaction": interactions} | ({} if CASES[name][2] else {"eQTL": main})
        holds &= all(map(is_calibrated, nulls.values()))
        row = {"study": name, "tests": len(main), "eQTL": ""}
        rows.append(row | {kind: rates(pvalues) for kind, pvalues in nulls.items()})
    return Finding(rows, holds)
