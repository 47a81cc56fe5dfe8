"""Twelve neighbours that share a variant do not become a factor that hides them."""

import dataclasses

import numpy as np

from varqtl.seeds import generator
from verification import factor_cohorts as made
from verification.cohorts import fitted
from verification.findings import Finding

NEIGHBOURS, EFFECT, DONORS = 12, 0.5, 200


def neighbours(genes, chromosomes, rng, donors=DONORS):
    """Return a cohort with five hidden factors, whose first genes all follow one variant."""
    genetics = made.Genetics.draw(donors, genes, 1, EFFECT, rng)
    table, shifts = genetics.genes.copy(), genetics.shifts.copy()
    if chromosomes == 1:
        table["chromosome"], table["tss"] = "1", 250_000 + np.arange(genes) * (10**8 // genes)
    table.loc[: NEIGHBOURS - 1, "chromosome"] = "1"
    table.loc[: NEIGHBOURS - 1, "tss"] = 250_000 + 500 * np.arange(NEIGHBOURS)
    shifts[:NEIGHBOURS] = shifts[0]
    genetics = dataclasses.replace(
        genetics,
        genes=table.assign(start=table["tss"], end=table["tss"]),
        truth=table[["gene_id"]][:NEIGHBOURS].merge(genetics.truth.iloc[:, 1:], how="cross"),
        shifts=shifts,
    )
    return made.simulated(genetics, np.full(donors, 20), rng, 5, (1, 5))


def check(settings):
    rows, verdicts = [], []
    for genes, chromosomes in settings.grid((250, 22), (250, 1), (3000, 22)):
        rng = generator(0, "shared variant", f"{genes} {chromosomes}")
        cohort = neighbours(genes, chromosomes, rng, 40 if settings.tiny else DONORS)
        row = {"genes": f"{genes:,}", "chromosomes": chromosomes}
        with fitted(cohort, settings, model="nb") as study:
            for label, pcs in settings.grid(("default", None), ("`--pcs 6`", 6)):
                results = study.scan(
                    traits="mean", pcs=pcs, gene_list=list(cohort.truth["gene_id"])
                )
                found = made.outcomes(results, cohort.truth)
                hits, beta = (found["qvalue"] <= 0.05).sum(), found["true_beta"].mean()
                row[label] = f"{hits} found, with a mean `beta` of {beta:.2f}"
                verdicts.append(pcs or (hits == NEIGHBOURS and abs(beta / EFFECT - 1) <= 0.1))
        rows.append(row)
    return Finding(rows, all(verdicts))
