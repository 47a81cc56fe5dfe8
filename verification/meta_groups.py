"""The joint analysis of a meta-analysis makes nearly the calls of one on all cells."""

import tempfile
from pathlib import Path

import anndata
import numpy as np

import varqtl
from verification.cell_types import Design, cohort_of
from verification.findings import Finding

CASES = {
    "one variant a gene": {},
    "two variants in a third": {"two_variants": 1 / 3},
    "leaks between types": {"leaky": True},
}
SHARES = ("false pairs", "false genes", "right labels")


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    rows, verdicts = [], []
    for case in settings.grid(*CASES):
        cohort = cohort_of(Design(genes=500, types=6, cells=300, **CASES[case]), settings)
        with tempfile.TemporaryDirectory() as name:
            running = {"threads": settings.threads, "no_report": True}
            options = cohort.write(Path(name)) | {"traits": "mean", "model": "nb"} | running
            cells = anndata.read_h5ad(options.pop("cells"))
            scans = [
                varqtl.run(
                    cells[cells.obs["donor"].isin(own).to_numpy()].copy(),
                    **options | {"permutations": 100, "drop": "joint"},
                    out=f"{name}/{own[0]}",
                )
                for own in np.split(np.array(cohort.donors), [120])
            ]
            found = {"`meta`": varqtl.meta(scans, out=f"{name}/meta", **running)}
            if not settings.tiny:
                found["one scan"] = varqtl.run(cells, **options, out=f"{name}/all")
            for calls, results in found.items():
                own = cohort.judge(*map(cohort.numbered, (results.joint_genes, results.joint)))
                rows.append({"eQTLs": case, "calls": calls, "true pairs": f"{own['pairs']:,.0f}"})
                rows[-1] |= {"true genes": f"{own['genes']:.0f}"}
                rows[-1] |= {column: f"{own[column]:.1%}" for column in SHARES}
                verdicts.append(calls == "one scan" or own[list(SHARES[:2])].max() <= 0.07)
    return Finding(rows, all(verdicts))
