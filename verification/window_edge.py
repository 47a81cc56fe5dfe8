"""Weights by distance gain near the TSS, and cost little at the window's edge."""

import tempfile
from pathlib import Path

import numpy as np
import pysam

from verification.bulk_scans import Geuvadis
from verification.findings import Finding, share

PEOPLE, WINDOW, COPIES = 200, 100_000, 3
# The expected t of the causal variant: about 60% and 90% of such genes reach p ≤ 0.05.
STRENGTHS = (3.5, 4.5)


def _causal_dosages(study):
    """Return the genes with variants, and by place the dosages of a variant of each."""
    rows, places = [], {"the edge": [], "nearest the TSS": []}
    with pysam.TabixFile(str(study.genotypes)) as file:
        samples = file.header[-1].split("\t")[9:]
        columns = [samples.index(person) for person in study.people]
        for row, (contig, _, tss) in enumerate(study.sites.itertuples(index=False)):
            lines = [v.split("\t", 9) for v in file.fetch(contig, tss - WINDOW, tss + WINDOW)]
            if not lines:
                continue
            calls = np.array([np.frombuffer(v[9].encode(), np.uint8) for v in lines]) - ord("0")
            dosages = (calls[:, 0::4] + calls[:, 2::4])[:, columns].astype(float)
            common = np.abs(dosages.mean(axis=1) - 1) < 0.9
            if common.any():
                distances = np.abs(np.array([int(v[1]) for v in lines]) - tss)[common]
                rows.append(row)
                places["the edge"].append(dosages[common][distances.argmax()])
                places["nearest the TSS"].append(dosages[common][distances.argmin()])
    return rows, places


def check(settings):
    if not (settings.data / "geuvadis_chr22").is_dir():
        return None
    rng, table, verdicts = np.random.default_rng(0), [], []
    with tempfile.TemporaryDirectory() as name:
        study = Geuvadis(settings, Path(name), PEOPLE, covariates=3)
        rows, places = _causal_dosages(study)
        copies = 1 if settings.tiny else COPIES
        cases = [(place, t) for place in places for t in STRENGTHS]
        values = []
        for place, t in cases:
            dosages = np.tile(places[place], (copies, 1))
            centred = dosages - dosages.mean(axis=1, keepdims=True)
            effects = t * centred / np.linalg.norm(centred, axis=1, keepdims=True)
            values.append(effects + rng.normal(size=dosages.shape))
        sites = study.sites.iloc[rows * copies * len(cases)]
        found = {}
        for test in ("best", "summed"):
            qtls = study.scan(sites, np.vstack(values), test=test)
            pvalues = qtls["p_beta"].to_numpy()[qtls["gene_id"].astype(int).argsort()]
            found[test] = [share(each) for each in np.split(pvalues, len(cases))]
    for (place, t), best, summed in zip(cases, *found.values(), strict=True):
        ratio = np.divide(summed, best)
        verdicts.append(ratio >= (0.85 if place == "the edge" else 1))
        table.append(
            {"causal variant": place, "its t": t, "genes": f"{len(rows) * copies:,}"}
            | {"`best`": f"{best:.1%}", "`summed`": f"{summed:.1%}", "ratio": f"{ratio:.2f}"}
        )
    return Finding(table, all(verdicts))
