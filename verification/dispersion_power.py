"""The default test finds dispersion QTLs more often than the paper's procedure."""

from verification.cohorts import MODEST, enough_cohorts, fitted
from verification.findings import Finding, share

TESTS = {
    "weighted": {},
    "two-stage": {"method": "two-stage"},
    "weighted, `--test best`": {"test": "best"},
    "weighted, `--test best --contamination 0`": {"test": "best", "contamination": 0},
}


def check(settings):
    pvalues = {name: [] for name in TESTS}
    for cohort in enough_cohorts(settings, MODEST, "dispersion_qtls", dispersion_effect=0.3):
        with fitted(cohort, settings) as study:
            for name, found in pvalues.items():
                found.extend(study.pvalues("dispersion", **TESTS[name]))
    ours, theirs = share(pvalues["weighted"]), share(pvalues["two-stage"])
    rows = [{"method": m, "genes": len(p), "found": f"{share(p):.1%}"} for m, p in pvalues.items()]
    return Finding(rows, ours >= 0.65 and ours >= 1.5 * theirs)
