"""The joint model's calls are seldom false, also under patterns that it does not assume."""

from dataclasses import replace

import numpy as np
from scipy import stats

from varqtl.analyses.joint.stats.signals import find_signals
from verification.cell_types import SCATTERED, Design, cohort_of
from verification.donor_values import alone, analyse, windows
from verification.findings import Finding

# Each with the largest share of false pairs that it may have.
DESIGNS = {
    "mostly shared or by lineage": (Design(), 0.06),
    "a third scattered": (SCATTERED, 0.07),
    "all scattered": (Design(patterns=(0, 0, 0, 1)), 0.07),
    "graded effects": (Design(graded=True), 0.06),
    "opposite signs in 30%": (Design(opposite=0.3), 0.06),
    "heavy tails": (Design(heavy_tails=True), 0.06),
    "two variants in half": (Design(two_variants=0.5), 0.06),
    "two variants of 0.25 in half": (Design(two_variants=0.5, effect=0.25), 0.06),
    "2 types": (Design(types=2, genes=3000), 0.06),
    "30 types": (replace(SCATTERED, types=30), 0.07),
    "40 donors, 20 types": (Design(donors=40, types=20), 0.06),
    "donors and genes missing": (Design(overlap=0.6, untested=0.25), 0.06),
    "no donor in two types": (Design(types=4, donors=358, overlap=0, genes=3000), 0.06),
    "eQTLs in 3% of genes": (Design(with_eqtl=0.03, genes=3000), 0.06),
    "no eQTL": (Design(with_eqtl=0), 0),
    "no eQTL, heavy tails": (Design(with_eqtl=0, heavy_tails=True), 0),
}
# Two variants are both within reach if each has this |z| in some type, given the other.
WITHIN_REACH = 4


def _within_reach(gene, window):
    rows = [row - gene.window.start for row in gene.causal]
    return len(set(rows)) == 2 and all(
        (np.abs(window.given([other]).z[:, row]) > WITHIN_REACH).any()
        for row, other in (rows, rows[::-1])
    )


def _percent(share):
    return "" if np.isnan(share) else f"{share:.1%}"


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    rows, verdicts = [], []
    for name, (design, limit) in settings.grid(*DESIGNS.items()):
        cohort = cohort_of(design, settings)
        signals, pvalues, reachable = zip(
            *(
                (find_signals(window), alone(window), _within_reach(gene, window))
                for gene, window in zip(cohort.genes, windows(cohort), strict=True)
            ),
            strict=True,
        )
        _, genes, effects = analyse(cohort, signals)
        found = cohort.judge(genes, effects)
        hits = stats.false_discovery_control(pvalues) <= 0.05
        split = np.isin(np.arange(len(signals)), effects["gene_id"][effects["signal"] > 1])
        two = np.array([len(gene.causal) == 2 for gene in cohort.genes])
        verdicts += [found["false pairs"] <= limit, found["false genes"] <= min(limit, 0.06)]
        verdicts.append(not found["right labels"] < 0.9)
        if design == Design():
            verdicts.append(found["labelled"] >= 0.6)
        if design.two_variants:
            verdicts.append(split[list(reachable)].mean() > 0.5)
        rows.append(
            {
                "cohort": name,
                "true pairs, alone": f"{(hits & cohort.truth()).sum():,}",
                "together": f"{found['pairs']:,.0f}",
                **{
                    column: _percent(found[column])
                    for column in (
                        "false pairs",
                        "astray",
                        "false genes",
                        "labelled",
                        "right labels",
                    )
                },
                "right `absent`": _percent(found["right absences"]),
                "split": f"{split[list(reachable)].sum()} of {sum(reachable)} within reach, "
                f"{split[two].sum()} of all {two.sum()}"
                if design.two_variants
                else split.sum(),
            }
        )
    return Finding(rows, all(verdicts))
