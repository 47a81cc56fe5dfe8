"""Donors with a cell or two add eGenes, and no false ones, whatever decides their number."""

import dataclasses

import numpy as np
import scipy.sparse

from varqtl.seeds import generator
from verification import factor_cohorts as made
from verification.cohorts import decided, fitted
from verification.findings import Finding, is_calibrated, rates

DONORS, CELLS = 200, 900


def _numbers(share, rng, shifts=0, donors=DONORS):
    """Donors differ in their cells, and in the type's share of them."""
    return rng.poisson(CELLS * share * rng.lognormal(shifts - 0.18, 0.6, donors))


def _scan(cohort, settings, **options):
    with fitted(cohort, settings, model="nb", confounders="batch", **options) as study:
        return made.outcomes(study.scan(traits="mean", fdr=0), cohort.truth)


def _true_egenes(genes):
    return int(((genes["qvalue"] <= 0.05) & (genes["effect"] != 0)).sum())


def _abundance(settings, share, source, donors):
    """Yield null genes whose one variant doubles the type's share with each allele."""
    rng = generator(0, "rare types", str(share), source)
    while True:
        genetics = made.Genetics.draw(donors, settings.tests, settings.tests, 0, rng, 1)
        dosage = rng.binomial(2, 0.4, donors)
        genetics = dataclasses.replace(genetics, dosages=np.tile(dosage, (settings.tests, 1)))
        n_cells = _numbers(share, rng, np.log(2) * (dosage - 0.8), donors)
        if source == "simulated":
            cohort = made.simulated(genetics, n_cells, rng, 0, batches=4)
        else:
            counts, cells = made.real_cells(settings.data, source, rng)
            dealt = rng.permutation(len(cells))[: n_cells.sum()]
            cells = cells.iloc[dealt].assign(donor=np.repeat(np.arange(donors), n_cells), batch="b")
            counts = scipy.sparse.csr_array(counts)[dealt][:, : settings.tests]
            cohort = genetics.cohort(counts, cells)
        yield _scan(cohort, settings)


def _passes(genes):
    return is_calibrated(genes["p_beta"])


def check(settings):
    rows, verdicts, totals = [], [], np.zeros(2)
    designs = [("simulated", DONORS), ("simulated", 5 * DONORS)]
    designs += [("Kang", DONORS)] * settings.data.is_dir()
    for share in settings.grid(0.01, 0.02, 0.003):
        rng, n = generator(0, "rare types", str(share)), 2 * settings.tests
        genetics = made.Genetics.draw(DONORS, n, n, 0.17, rng)
        cohort = made.simulated(genetics, _numbers(share, rng), rng, 20, batches=4)
        genes = _scan(cohort, settings)
        null, true = genes[genes["effect"] == 0], genes[genes["effect"] != 0]
        verdicts += [is_calibrated(null["p_beta"]), is_calibrated(null["p"])]
        ours, before = _true_egenes(genes), "too few donors"
        if share >= 0.01:
            totals += ours, (before := _true_egenes(_scan(cohort, settings, min_cells=10)))
        row = {"share": f"{share:.1%}", "true eGenes": ours, "with `--min-cells 10`": before}
        row["`beta` over the truth"] = f"{(true['true_beta'] / true['effect']).mean():.2f}"
        row |= {"null genes": rates(null["p_beta"]), "null variants": rates(null["p"])}
        for source, donors in settings.grid(*designs):
            genes, mark = decided(_abundance(settings, share, source, donors), settings, _passes)
            verdicts.append(_passes(genes))
            cell = f"{rates(genes['p_beta'])}{mark} ({genes['z'].mean():+.2f})"
            row[f"abundance: {source}, {donors:,} donors"] = cell
        rows.append(row)
    return Finding(rows, all(verdicts) and totals[0] >= 1.25 * totals[1])
