"""Far out in the tail, trans p-values hold for skewed traits. Importance sampling gets there."""

import numpy as np
from scipy import special

from varqtl.stats import trans
from varqtl.stats.regression.prepared import prepare_trait
from varqtl.stats.regression.variants import Panel
from varqtl.stats.traits.kinds import BULK, KINDS, TRAITS
from varqtl.stats.traits.records import pack
from verification.cohorts import PLAIN, cohorts, fitted
from verification.findings import Finding

LEVELS = np.array([1e-7, 1e-10])
TILTS = np.array([3, 4.5, 6, 8, 11, 15])[:, None] * [[1, -1]]
# Chance and the sampling of genes move a ratio by about this factor.
LIMIT = 1.5


def tilted_variants(prepared, rng):
    """Return a panel of null variants that often reach the far tail, and the weight of each row.

    Alleles are drawn more often for donors of high, or of low, score, and then weighted back.
    """
    frequency, scores = np.exp(rng.uniform(np.log(0.05), np.log(0.5))), np.zeros(len(prepared.used))
    scores[prepared.used] = prepared.null.whitening.transposed(prepared.null.residuals)
    scores /= np.sqrt(2 * frequency * (1 - frequency) * scores @ scores)
    tilts = np.repeat(TILTS.ravel(), 2)[:, None] * scores
    calls = rng.binomial(2, special.expit(special.logit(frequency) + tilts)).astype(np.float32)
    cumulants = 2 * np.logaddexp(np.log1p(-frequency), np.log(frequency) + tilts).sum(axis=1)
    weights = np.exp(-special.logsumexp(calls @ tilts.T - cumulants, axis=1))
    return Panel.of(calls, np.arange(len(scores)), 0.05), weights


def _ratios(prepared, rng):
    """Return how often `pvalue` and `p_robust` are under each level, over the level."""
    (panel, weights), found = tilted_variants(prepared, rng), np.zeros((2, len(LEVELS)))
    apart = np.arange(len(panel.held)) * 2 * trans.DISTANCE
    for row, each in trans.find_loci(prepared, panel, apart, LEVELS[0]):
        under = np.array([[each["pvalue"]], [each["p_robust"]]]) <= LEVELS
        found += under * weights[panel.rows[panel.held[row]]]
    return found / LEVELS


def _cases(settings, donors, rng):
    """Yield a name, a trait, its records (genes, donors) and its adjustment."""
    design = {"molecules": (0.15, 5), "family": "lognormal", "dispersion": (1.0, 3.0)}
    genes = 12 if settings.tiny else 500
    cohort = next(cohorts(PLAIN, genes=genes, donors=donors, covariates=5, variants=1, **design))
    with fitted(cohort, settings, model="nb") as study:
        scan = study.scan(fdr=0, permutations=10).scan
        records = [scan.records(gene) for part in scan.parts for gene in part]
        adjustments = scan.groups[0].adjustments
    for trait in TRAITS:
        yield trait, KINDS[trait], records, adjustments[trait]
    draws = {"normal": rng.standard_normal, "exponential": rng.standard_exponential}
    for name, draw in (draws | {"t with 4 d.f.": lambda size: rng.standard_t(4, size)}).items():
        yield (
            f"bulk, {name}",
            BULK,
            pack({BULK.name: draw((genes, donors))}),
            adjustments["variance"],
        )


def check(settings):
    rows, worst = [], 0.0
    for donors in settings.grid(100, 400, 1500):
        rng = np.random.default_rng(donors)
        for name, trait, records, adjustment in _cases(settings, donors, rng):
            prepared = (prepare_trait(each, trait, adjustment) for each in records)
            found = [_ratios(each, rng) for each in prepared if not isinstance(each, str)]
            ratios = np.mean(found, axis=0)
            worst = max(worst, ratios[1].max())
            rows.append({"donors": donors, "trait": name})
            for column, own in zip(("pvalue", "p_robust"), ratios, strict=True):
                rows[-1][f"`{column}`"] = " / ".join(f"{r:,.{2 * (r < 10)}f}" for r in own)
    return Finding(rows, worst <= LIMIT)
