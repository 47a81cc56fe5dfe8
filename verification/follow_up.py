"""`driver` names what was planted, and `p_mean_matched` keeps true dispersion QTLs."""

import pandas as pd

from verification.cohorts import MODEST, enough_cohorts, fitted
from verification.findings import Finding, share

CASES = {"mean": "mean_qtls", "dispersion": "dispersion_qtls", "both": "both_qtls"}


def check(settings):
    rows, hits = [], {}
    for name, planted in CASES.items():
        found = []
        for cohort in enough_cohorts(
            settings, MODEST, planted, mean_effect=0.6, dispersion_effect=0.5
        ):
            with fitted(cohort, settings, model="nb") as study:
                found.append(study.scan(traits="variance,dispersion").hits)
        drivers = pd.concat(found).query("trait == 'variance'")["driver"]
        retests = pd.concat(found).query("trait == 'dispersion'")["p_mean_matched"]
        hits[name] = drivers, retests
        rows.append(
            {"planted": name, "variance hits": len(drivers)}
            | {f"driver `{d}`": f"{(drivers == d).mean():.1%}" for d in (*CASES, "unclear")}
            | {
                "dispersion hits": len(retests),
                "`p_mean_matched` ≤ 0.05": f"{share(retests):.1%}" if len(retests) else "",
            }
        )
    blamed = hits["mean"][0].isin(["dispersion", "both"]).mean()
    return Finding(rows, blamed <= 0.1 and share(hits["both"][1]) > 0.5)
