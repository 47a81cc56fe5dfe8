"""Allowing for foreign RNA costs power only where the variant also changes the mean."""

import contextlib
import dataclasses

from verification.findings import Finding, share
from verification.pooled import Design, both_tests, studies

BASE = Design(300, 80, molecules=(0.6, 0.6), dispersion=(0.4, 0.4), dispersion_effects=(0.3, -0.3))
# The effect on the mean, whether another variant has it, and the least share of power to keep.
CASES = (
    (0, False, 0.95),
    *((effect, False, 0.7) for effect in (0.25, -0.25)),
    *((effect, False, 0) for effect in (0.5, -0.5, 1, -1)),
    (0.6, True, 0),
)


def _change(tests):
    return f"{share(tests['plain']):.0%} → {share(tests['default']):.0%}"


def check(settings):
    rows, verdicts = [], []
    for effect, unlinked, least in settings.grid(*CASES):
        design = dataclasses.replace(BASE, mean_effects=(effect,), unlinked=unlinked)
        genes = settings.tests if least else settings.tests // 2
        with contextlib.closing(studies(design, genes, settings)) as source:
            study = next(source)
            tests = both_tests(study).merge(study.cohort.truth)
        kept = share(tests["default"]) / max(share(tests["plain"]), 1e-9)
        verdicts.append(kept >= least)
        rows.append(
            {
                "effect on the mean": f"{effect:g}" + ", at an unlinked variant" * unlinked,
                "genes": len(tests),
                "dispersion +0.3": _change(tests[tests["dispersion"] > 0]),
                "dispersion −0.3": _change(tests[tests["dispersion"] < 0]),
                "both": _change(tests),
                "power kept": f"{kept:.0%}",
            }
        )
    return Finding(rows, all(verdicts))
