"""Real cells, given an eQTL and then mixed with each other, make no dispersion QTL."""

import dataclasses

import anndata
import numpy as np

from varqtl.simulation.droplets import Droplets
from verification.cohorts import PLAIN, cohorts, decided, fitted
from verification.findings import Finding, is_calibrated
from verification.foreign_rna import columns
from verification.pooled import POOL, both_tests, mixed

EFFECT = 0.6
# Donors, the column that groups the cells, soup and doublets.
CASES = (
    (200, "cell_type", 0.05, 0.02),
    (800, "none", 0.05, 0.02),
)


def _batches(real, settings, donors, by, soup, doublets):
    own = real.X.toarray().T
    bare = cohorts(PLAIN, "mean_qtls", real.n_vars, donors=donors, cells=(1, 1))
    for seed, cohort in enumerate(bare):
        rng = np.random.default_rng(seed)
        dealt = rng.permutation(real.n_obs) % donors
        dosages = cohort.dosages[cohort.variants["variant"].isin(cohort.truth["variant"])]
        dosages[::2] = 2 - dosages[::2]
        thinned = (
            rng.binomial(y, np.exp(-EFFECT * x[dealt])) for y, x in zip(own, dosages, strict=True)
        )
        counts = mixed(thinned, Droplets.draw(dealt // POOL, soup, doublets, rng), rng)
        obs = real.obs.assign(
            donor=cohort.covariates.index[dealt], total_molecules=counts.sum(axis=1)
        )
        cohort = dataclasses.replace(cohort, genes=cohort.genes.assign(gene_id=real.var_names))
        with fitted(
            cohort, settings, anndata.AnnData(counts, obs, real.var), by=by, model="nb"
        ) as study:
            yield both_tests(study, group=None)


def check(settings):
    if not settings.data.is_dir():
        return None
    real = anndata.read_h5ad(settings.data / "kang2018" / "ctrl_8donors.h5ad")
    real = real[:, :30].copy() if settings.tiny else real
    rows, verdicts = [], []
    for donors, by, soup, doublets in settings.grid(*CASES):
        batches = _batches(real, settings, donors, by, soup, doublets)
        tests, mark = decided(batches, settings, lambda t: is_calibrated(t["default"]))
        batches.close()
        verdicts.append(is_calibrated(tests["default"]))
        row = {"donors": donors, "cell types": "mixed" if by == "none" else "apart"}
        row |= {"ambient RNA": f"{soup:.0%}", "doublets": f"{doublets:.0%}", "tests": len(tests)}
        rows.append(row | columns(tests, mark))
    return Finding(rows, all(verdicts))
