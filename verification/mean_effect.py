"""A pure mean effect makes no dispersion QTL, whatever the depth and the distribution of λ."""

import itertools

from varqtl.simulation.expression import FAMILIES
from verification.cohorts import PLAIN, cohorts, decided, fitted
from verification.findings import Finding, is_calibrated, rates, save_qq


def _batches(settings, **design):
    genes = min(500, settings.tests)
    for cohort in cohorts(PLAIN, "mean_qtls", genes, mean_effect=0.6, **design):
        with fitted(cohort, settings, model="nb") as study:
            yield study.pvalues("dispersion")


def check(settings):
    rows, verdicts, panels = [], [], {}
    for donors, molecules in itertools.product(
        settings.grid(53, 300, 1000), settings.grid(0.15, 0.6, 5)
    ):
        row = {"donors": donors, "molecules per cell": molecules}
        for family in FAMILIES:
            batches = _batches(settings, donors=donors, molecules=(molecules,) * 2, family=family)
            pvalues, mark = decided(batches, settings)
            verdicts.append(is_calibrated(pvalues))
            row[family] = rates(pvalues) + mark
            panels.setdefault(f"{donors:,} donors", {}).setdefault(family, []).extend(pvalues)
        rows.append(row)
    save_qq(settings.figures / "mean_effect.png", panels)
    return Finding(rows, all(verdicts))
