"""Real cells with a real context, dealt to 300 donors and thinned by genotype."""

import dataclasses

import anndata
import numpy as np
import scipy.sparse
from scipy.sparse.linalg import svds

from verification.cohorts import PLAIN, cohorts, decided, fitted
from verification.findings import Finding, is_calibrated, rates, share

DONORS, VARIANTS, EQTL = 300, 12, 0.6
# The file, and the planted interaction per allele.
CASES = {"state": ("ctrl_8donors", 0.2), "condition": ("ctrl_stim_3donors", 0.5)}


def _cells(settings, context):
    """Return the cells, and their context as numbers from 0 up."""
    cells = anndata.read_h5ad(settings.data / "kang2018" / f"{CASES[context][0]}.h5ad")
    if context == "condition":
        return cells, (cells.obs["condition"] == "stim").to_numpy(float)
    cells.obs["total_molecules"] = totals = np.ravel(cells.X.sum(axis=1))
    logs = np.log1p(
        cells.X[:, : 60 if settings.tiny else None].toarray() / (totals[:, None] / 1000)
    )
    state = svds(logs - logs.mean(axis=0), 1, random_state=0)[0][:, 0]
    cells.obs["state"] = state = state / state.std() * np.sign(np.mean(state**3))
    return cells, state - state.min()


def _batches(settings, context, eqtl, interaction):
    cells, values = _cells(settings, context)
    cells = cells[:, :12] if settings.tiny else cells
    real = scipy.sparse.coo_array(cells.X)
    design = {"genes": cells.n_vars, "donors": DONORS, "variants": VARIANTS, "maf": (0.25, 0.5)}
    for seed, cohort in enumerate(cohorts(PLAIN, **design, cells=(1, 1))):
        cohort = dataclasses.replace(cohort, genes=cohort.genes.assign(gene_id=cells.var_names))
        rng = np.random.default_rng(seed)
        dealt = rng.permutation(cells.n_obs) % DONORS
        dosages = cohort.dosages[VARIANTS // 2 :: VARIANTS][real.col, dealt[real.row]]
        kept = rng.binomial(real.data, np.exp(-dosages * (eqtl + interaction * values[real.row])))
        thinned = anndata.AnnData(
            scipy.sparse.csr_array((kept, real.coords), real.shape),
            obs=cells.obs.assign(donor=cohort.covariates.index[dealt]),
            var=cells.var[[]],
        )
        with fitted(cohort, settings, thinned, by="none", model="nb") as study:
            options = {"traits": "mean" if context == "state" else "mean,dispersion", "fdr": 0}
            options |= {"contamination": 0} if eqtl else {}
            rows = study.scan(context=context, **options).interactions
            yield rows.pivot(index="gene_id", columns="trait", values="p_beta").dropna(how="all")


def _all_calibrated(tests):
    return all(is_calibrated(tests[trait].dropna()) for trait in tests)


def check(settings):
    if not settings.data.is_dir():
        return None
    rows, verdicts = [], []
    for context in settings.grid("condition", "state"):
        effect = CASES[context][1]
        null, mark = decided(_batches(settings, context, EQTL, 0), settings, _all_calibrated)
        planted = next(_batches(settings, context, 0, effect))["mean"].dropna()
        verdicts += [_all_calibrated(null), share(planted) >= 0.5]
        row = {"context": context}
        for trait in ("mean", "dispersion"):
            tests = null[trait].dropna() if trait in null else ()
            row[f"eQTL: {trait}"] = f"{rates(tests)} of {len(tests):,}{mark}" if len(tests) else ""
        rows.append(
            row | {"interaction": effect, "found": f"{share(planted):.0%} of {len(planted):,}"}
        )
    return Finding(rows, all(verdicts))
