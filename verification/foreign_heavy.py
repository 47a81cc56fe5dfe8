"""Far more ambient RNA than is assumed makes false hits, unless the cells show it."""

import itertools

from verification.findings import Finding, is_calibrated
from verification.foreign_rna import columns, decide
from verification.pooled import Design


def check(settings):
    rows, verdicts = [], []
    for soup, shown in itertools.product(settings.grid(0.25, 0.8), settings.grid(True, False)):
        donors = 48 if settings.tiny else 500
        design = Design(donors, soup=(soup, soup), doublets=(0.02, 0.02), sex_genes=shown)
        tests, mark = decide(design, settings, is_calibrated if shown else lambda _: True)
        verdicts.append(is_calibrated(tests["default"]) or not shown)
        row = {"ambient RNA": f"{soup:.0%}", "XIST and a Y gene": "present" if shown else "absent"}
        rows.append(row | {"allowed for": tests["allowed"].iloc[0]} | columns(tests, mark))
    return Finding(rows, all(verdicts))
