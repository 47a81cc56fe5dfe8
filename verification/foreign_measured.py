"""Where the genes of sex tell doublets from soup, power comes back, and no false hits with it."""

import contextlib
import dataclasses

import pandas as pd

from verification.findings import Finding, is_calibrated, rates, share
from verification.foreign_power import BASE
from verification.pooled import Design, studies

NULL = Design(1000, sex_genes=True)
TRUE = dataclasses.replace(BASE, soup=(0.05, 0.05), doublets=(0.003, 0.003), sex_genes=True)
CASES = {
    "5% ambient RNA, 0.3% doublets; eQTLs of ±0.5": dataclasses.replace(
        TRUE, mean_effects=(0.5, -0.5)
    ),
    "15% ambient RNA, 0.3% doublets; eQTLs of ±0.5": dataclasses.replace(
        TRUE, mean_effects=(0.5, -0.5), soup=(0.15, 0.15)
    ),
    "5% ambient RNA, 0.3% doublets; eQTLs of ±1": dataclasses.replace(TRUE, mean_effects=(1, -1)),
    "5% ambient RNA, 1% doublets": dataclasses.replace(
        NULL, soup=(0.05, 0.05), doublets=(0.01, 0.01)
    ),
    "3% doublets": dataclasses.replace(NULL, doublets=(0.03, 0.03)),
    "0 to 8% and 0 to 2% by pool, in markers": dataclasses.replace(
        NULL, soup=(0, 0.08), doublets=(0, 0.02), marker_fold=10
    ),
}


def _tests(design, settings):
    """Return the `p_beta` by default and with the same share given, and what was measured."""
    genes = settings.tests if any(design.dispersion_effects) else settings.tests // 2
    with contextlib.closing(studies(design, genes, settings)) as source:
        study, options = next(source), {"traits": "dispersion", "group": "tested", "fdr": 0}
        default = study.scan(**options)
        found = default.record["map"]["contamination"]
        given = study.scan(**options, contamination=found["share"])
        tests = pd.DataFrame({"default": default.qtls["p_beta"], "given": given.qtls["p_beta"]})
    return tests.dropna(), found


def check(settings):
    rows, verdicts = [], []
    for name in settings.grid(*CASES):
        tests, found = _tests(design := CASES[name], settings)
        row = {"droplets": name, "donors": design.donors}
        row["allowed for"] = f"{found['share']:.1%}, {found['doublets']:.1%}"
        if any(design.dispersion_effects):
            verdicts.append(share(tests["default"]) >= share(tests["given"]))
            figures = [f"finds {share(tests[each]):.0%}" for each in ("given", "default")]
        else:
            verdicts.append(is_calibrated(tests["default"]))
            figures = [rates(tests[each]) for each in ("given", "default")]
        rows.append(row | dict(zip(("one share", "default"), figures, strict=True)))
    return Finding(rows, all(verdicts))
