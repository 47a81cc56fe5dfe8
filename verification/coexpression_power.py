"""A true change of covariance is found more often than by each donor's Spearman correlation."""

import numpy as np

import varqtl
from varqtl.seeds import generator
from varqtl.simulation.expression import linked_factors, relative_expression
from verification.findings import Finding, share
from verification.pair_cohorts import genotypes, listed, names, scanned, spearman_pvalues

DONORS, CELLS, NOISE, LEVEL = 300, 100, 0.25, 1e-3
DISPERSION = np.exp(0.25) * (1 + NOISE) - 1


def _row(molecules, settings):
    cohort = next(genotypes(DONORS, 12 if settings.tiny else 300))
    rng, donors = generator(0, str(molecules)), np.arange(DONORS).repeat(CELLS)
    # This is four standard errors, by the variance of a product of two counts.
    effect = 4 * (DISPERSION + 1 / molecules) / np.sqrt(0.42 * DONORS * CELLS)
    depths, counts = rng.lognormal(0, 0.4, len(donors)), []
    for dosage in cohort.dosages:
        for factors in linked_factors(0.05 + effect * (dosage[donors] - 1.0), rng):
            means = molecules * rng.lognormal(0, 0.15, DONORS)[donors] * depths
            noise = relative_expression("gamma", np.full(len(donors), NOISE), rng)
            counts.append(rng.poisson(means * factors * noise).astype(np.int32))
    counts, rows = np.array(counts), np.arange(len(counts)).reshape(-1, 2)
    totals = counts.sum(axis=0) + rng.poisson(20_000 * depths)
    options = {"traits": "mean", "fdr": 0, "gene_list": list(names(len(counts))[::2])}
    with scanned(cohort, counts, totals, donors, settings, **options) as results:
        found = varqtl.map(results, pairs=listed(rows), threads=settings.threads).coexpression
    found = found.dropna(subset="pvalue")
    ranked = spearman_pvalues(counts, totals, donors, rows, cohort.dosages)
    powers = share(found["pvalue"], LEVEL), share(ranked, LEVEL)
    return powers, {
        "molecules a cell": molecules,
        "effect": f"{effect:.3f}",
        "beta / effect": f"{found['beta'].mean() / effect:.2f}",
        "varqtl": f"{100 * powers[0]:.0f}",
        "Spearman": f"{100 * powers[1]:.0f}",
        "ratio": f"{powers[0] / max(powers[1], 1 / len(rows)):.2f}",
    }


def check(settings):
    powers, rows = zip(*(_row(each, settings) for each in settings.grid(2, 0.3, 10)), strict=True)
    return Finding(list(rows), all(ours >= 1.5 * theirs for ours, theirs in powers))
