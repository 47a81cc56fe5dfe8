"""From cells to calls, the groups together find far more than version 0.2.0 found in each alone.

VARQTL_020 names the `src` folder of that version.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import varqtl
from verification.cell_types import Design, cohort_of
from verification.findings import Finding

OLD = os.environ.get("VARQTL_020")
_RUN = "import json, sys, varqtl; varqtl.run(**json.loads(sys.argv[1]))"


def _alone(cohort, qtls):
    """Return a row for the hits of each type on its own, and for their union."""
    hits, truth = cohort.numbered(qtls[qtls["qvalue"] <= 0.05]), cohort.truth()
    right = truth[hits["gene_id"], hits["group"]]
    real = truth[hits["gene_id"].unique()].any(axis=1)
    small = right[hits["group"] >= cohort.design.types * 2 / 3].sum()
    false = {"false pairs": 1 - right.sum() / max(len(right), 1), "false genes": np.mean(~real)}
    return pd.Series({"pairs": right.sum(), "small": small, "genes": real.sum()} | false)


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    cohort = cohort_of(
        Design(types=4, cells=80, effect=0.3) if settings.tiny else Design(), settings
    )
    with tempfile.TemporaryDirectory() as name:
        options = cohort.write(Path(name)) | {"traits": "mean", "model": "nb"}
        options["threads"], found = settings.threads, {}
        if OLD and not settings.tiny:
            command = [sys.executable, "-c", _RUN, json.dumps(options | {"out": f"{name}/old"})]
            subprocess.run(command, env=os.environ | {"PYTHONPATH": OLD}, check=True)
            found["0.2.0"] = _alone(cohort, pd.read_csv(f"{name}/old/qtls.tsv", sep="\t"))
        results = varqtl.run(**options, no_report=True, out=f"{name}/new")
        found["each type alone"] = _alone(cohort, results.qtls)
        joint = cohort.judge(cohort.numbered(results.joint_genes), cohort.numbered(results.joint))
    before = next(iter(found.values()))
    rows = [
        {"calls": name, "true pairs": f"{each['pairs']:,.0f}"}
        | {"in the 4 smallest types": f"{each['small']:,.0f}", "true genes": f"{each['genes']:.0f}"}
        | {
            column: f"{each[column]:.1%}" if column in each else ""
            for column in ("false pairs", "false genes", "labelled", "right labels")
        }
        for name, each in (found | {"together": joint}).items()
    ]
    gains = joint["pairs"] >= 1.8 * before["pairs"] and joint["small"] >= 4 * before["small"]
    labels = joint["labelled"] >= 0.6 and joint["right labels"] >= 0.9
    return Finding(rows, gains and labels and joint[["false pairs", "false genes"]].max() <= 0.06)
