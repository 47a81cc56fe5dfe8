"""An effect that is the same in proportion in all contexts is no interaction."""

import dataclasses
import itertools

from verification.cohorts import decided
from verification.context_cohorts import AGE, KINDS, NUMBER, Design, interactions
from verification.findings import Finding, is_calibrated, rates

CASES = {
    "both QTLs": {"eqtl": 0.6, "dispersion_qtl": 0.5},
    "eQTL, 5% ambient RNA": {"eqtl": 0.6, "soup": 0.05},
}


def awkward(kind, **changes):
    """Return the design with everything at once that could pass for an interaction."""
    troubles = {"response": 1, "response_sd": 0.2, "shift": 0.3, "uneven": True}
    if kind in (NUMBER, AGE):
        troubles |= {"response": 0.5, "response_sd": 0.1, "bend": 0.15}
    return dataclasses.replace(Design(kind, cells=(30, 90), **troubles), **changes)


def _batches(design, settings):
    # Without soup, the test is denied its allowance for soup, which could hide a fault.
    options = {} if design.soup else {"contamination": 0}
    for number in itertools.count():
        rows, _ = interactions(design, settings, number, **options)
        yield rows.pivot(index="gene_id", columns="trait", values="p_beta")


def _all_calibrated(tests):
    return all(is_calibrated(tests[trait].dropna()) for trait in tests)


def check(settings):
    rows, verdicts = [], []
    sizes = {"genes": min(500, settings.tests)} | ({"cells": (60, 60)} if settings.tiny else {})
    for kind, donors in itertools.product(settings.grid(*KINDS), settings.grid(100, 300, 1000)):
        if kind == AGE and donors < 1000:  # It differs little from sex, and a bias grows with n.
            continue
        row = {"context": kind, "donors": donors}
        for name, effects in CASES.items():
            design = awkward(kind, donors=donors, **sizes, **effects)
            tests, mark = decided(_batches(design, settings), settings, _all_calibrated)
            verdicts.append(_all_calibrated(tests))
            for trait in ("mean", "dispersion"):
                row[f"{name}: {trait}"] = (
                    rates(tests[trait].dropna()) + mark if trait in tests else ""
                )
        rows.append(row)
    return Finding(rows, all(verdicts))
