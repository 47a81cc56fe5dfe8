"""In pooled droplets, a pure mean effect makes no dispersion QTL."""

import dataclasses

from verification.cohorts import decided
from verification.findings import Finding, is_calibrated, rates, share
from verification.pooled import Design, both_tests, studies

SOUP, DOUBLETS = {"soup": (0.08, 0.08)}, {"doublets": (0.04, 0.04)}
VARIED = {"soup": (0, 0.08), "doublets": (0, 0.04)}
SIZES = (100, 500, 2000)
CASES = {
    "8% ambient RNA": (SIZES, SOUP),
    "4% doublets": (SIZES, DOUBLETS),
    "8% ambient RNA and 4% doublets": (SIZES, SOUP | DOUBLETS),
    "0 to 8% and 0 to 4%, by pool": (SIZES, VARIED),
    "the same, in markers of another type": (SIZES, VARIED | {"marker_fold": 10}),
    "8% ambient RNA; ±0.3 at 20 molecules": (
        (2000,),
        SOUP | {"mean_effects": (0.3, -0.3), "molecules": (20, 20)},
    ),
    "8% ambient RNA; ±1.5 at 0.3 molecules": (
        (2000,),
        SOUP | {"mean_effects": (1.5, -1.5), "molecules": (0.3, 0.3)},
    ),
    "8% ambient RNA and 4% doublets; no eQTL": (
        (100, 500),
        SOUP | DOUBLETS | {"mean_effects": (0,)},
    ),
}


def decide(design, settings, passes=is_calibrated):
    """Return the tests that decide a design's rate, and their mark."""
    source = studies(design, settings.tests, settings)
    tests, mark = decided(map(both_tests, source), settings, lambda t: passes(t["default"]))
    source.close()
    return tests, mark


def columns(tests, mark=""):
    return {"default": rates(tests["default"]) + mark, "`--contamination 0`": rates(tests["plain"])}


def _near_five(pvalues):
    return is_calibrated(pvalues) and share(pvalues) >= 0.03


def check(settings):
    rows, verdicts = [], []
    for name in settings.grid(*CASES):
        sizes, changes = CASES[name]
        for donors in settings.grid(*sizes):
            design = dataclasses.replace(Design(donors), **changes)
            passes = is_calibrated if any(design.mean_effects) else _near_five
            tests, mark = decide(design, settings, passes)
            verdicts.append(passes(tests["default"]))
            rows.append({"droplets": name, "donors": donors} | columns(tests, mark))
    return Finding(rows, all(verdicts))
