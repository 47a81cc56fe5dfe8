"""Donors with a cell or two add eGenes, and no false ones, whatever decides their number."""

import dataclasses

import numpy as np
import pandas as pd
import scipy.sparse

from varqtl.seeds import generator
from verification import factor_cohorts as made
from verification.cohorts import decided, fitted
from verification.findings import Finding, is_calibrated, rates

DONORS, CELLS = 200, 900


def _numbers(share, rng, shifts=0):
    """Donors differ in their cells, and in the type's share of them."""
    return rng.poisson(CELLS * share * rng.lognormal(shifts - 0.18, 0.6, DONORS))


def _scan(cohort, settings, **options):
    with fitted(cohort, settings, model="nb", confounders="batch", **options) as study:
        return made.outcomes(study.scan(traits="mean", fdr=0), cohort.truth)


def _power(settings, share):
    rng, genes = generator(0, "rare types", str(share)), 2 * settings.tests
    genetics = made.Genetics.draw(DONORS, genes, genes, 0.17, rng)
    cohort = made.simulated(genetics, _numbers(share, rng), rng, 20, batches=4)
    return _scan(cohort, settings), _scan(cohort, settings, min_cells=10)


def _abundance(settings, share, source):
    """Yield null genes whose one variant doubles the type's share with each allele."""
    rng = generator(0, "rare types", str(share), source)
    while True:
        genetics = made.Genetics.draw(DONORS, settings.tests, settings.tests, 0, rng, 1)
        dosage = rng.binomial(2, 0.4, DONORS)
        genetics = dataclasses.replace(genetics, dosages=np.tile(dosage, (settings.tests, 1)))
        n_cells = _numbers(share, rng, np.log(2) * (dosage - 0.8))
        if source == "simulated":
            cohort = made.simulated(genetics, n_cells, rng, 0, batches=4)
        else:
            counts, cells = made.real_cells(settings.data, source, rng)
            dealt = rng.permutation(len(cells))[: n_cells.sum()]
            cells = cells.iloc[dealt].assign(donor=np.repeat(np.arange(DONORS), n_cells), batch="b")
            counts = scipy.sparse.csr_array(counts)[dealt][:, : settings.tests]
            cohort = genetics.cohort(counts, cells)
        yield _scan(cohort, settings)["p_beta"].to_numpy()


def check(settings):
    rows, verdicts, totals = [], [], np.zeros(2)
    for share in settings.grid(0.01, 0.02, 0.003):
        if share < 0.01:  # Too few donors have 10 cells.
            rng = generator(0, "rare types", str(share))
            genetics = made.Genetics.draw(DONORS, 2000, 2000, 0.17, rng)
            cohort = made.simulated(genetics, _numbers(share, rng), rng, 20, batches=4)
            scans = _scan(cohort, settings), pd.DataFrame({"qvalue": [], "effect": []})
        else:
            scans = _power(settings, share)
        hits = [int(((each["qvalue"] <= 0.05) & (each["effect"] != 0)).sum()) for each in scans]
        genes = scans[0]
        null, true = genes[genes["effect"] == 0], genes[genes["effect"] != 0]
        totals += hits if share >= 0.01 else 0
        verdicts += [is_calibrated(null["p_beta"]), is_calibrated(null["p"])]
        row = {"share": f"{share:.1%}", "true eGenes": hits[0], "with `--min-cells 10`": hits[1]}
        row["`beta` over the truth"] = f"{(true['true_beta'] / true['effect']).mean():.2f}"
        row |= {"null genes": rates(null["p_beta"]), "null variants": rates(null["p"])}
        for source in ("simulated", "Kang") if settings.data.is_dir() else ("simulated",):
            pvalues, mark = decided(_abundance(settings, share, source), settings)
            verdicts.append(is_calibrated(pvalues))
            row[f"abundance, {source}"] = rates(pvalues) + mark
        rows.append(row)
    return Finding(rows, all(verdicts) and totals[0] >= 1.25 * totals[1])
