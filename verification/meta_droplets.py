"""In ten cohorts of pooled droplets, a pure mean effect makes no dispersion QTL."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

import varqtl
from varqtl.simulation.files import write_vcf
from verification.findings import Finding, is_calibrated, rates
from verification.pooled import POOL, Design, drawn

VARIED = {"soup": (0, 0.08), "doublets": (0, 0.04)}
# Each cohort's pools, what differs from the usual design, and the options of its scan.
CASES = {
    "8% ambient RNA": (3, {"soup": (0.08, 0.08)}, {}),
    "4% doublets": (3, {"doublets": (0.04, 0.04)}, {}),
    "0 to 8% and 0 to 4%, by pool": (12, VARIED, {}),
    "none, and `--contamination 0`": (12, {}, {"contamination": 0}),
}


def scans(case, settings, folder):
    """Return the planted variants, and the folders of cohorts that share no pool."""
    (pools, changes, options), n = CASES[case], 2 if settings.tiny else 10
    cohort, cells = next(drawn(Design(n * pools * POOL, **changes), settings.tests))
    donors = list(cohort.covariates.index)
    write_vcf(genotypes := folder / "g.vcf.gz", donors, [(cohort.variants, cohort.dosages)])
    options = options | {"genes": cohort.genes.drop(columns="tss"), "genotypes": genotypes}
    options |= {"traits": "dispersion", "permutations": 100, "fdr": 0, "no_report": True}
    options |= {"donor": "donor", "size_factor": "total_molecules", "model": "nb"}
    return cohort.truth, [
        varqtl.run(
            cells[cells.obs["donor"].isin(own).to_numpy()].copy(),
            out=folder / f"cohort{number}",
            threads=settings.threads,
            **options,
        ).path
        for number, own in enumerate(np.split(np.array(donors), n))
    ]


def judged(case, truth, folders, settings):
    with tempfile.TemporaryDirectory() as out:
        results = varqtl.meta(folders, out=out, no_report=True, threads=settings.threads)
        pvalues, hits = results.qtls["p_beta"].dropna(), len(results.hits)
        planted = results.nominal().merge(truth[["gene_id", "variant"]])
    plain = 2 * stats.norm.sf(np.abs(planted["beta"] / planted["plain_se"]))
    row = {"droplets": case, "donors a cohort": CASES[case][0] * POOL, "genes": rates(pvalues)}
    row |= {"hits": hits, "at the eQTL": rates(planted["pvalue"])}
    return row | {"there, by inverse variance alone": rates(plain)}, is_calibrated(pvalues)


def check(settings):
    found = []
    for case in settings.grid(*CASES):
        with tempfile.TemporaryDirectory() as name:
            found.append(judged(case, *scans(case, settings, Path(name)), settings))
    return Finding([row for row, _ in found], all(holds for _, holds in found))
