"""With nothing planted, all three traits are calibrated, gene by gene and variant by variant."""

import itertools

from verification.cohorts import PLAIN, cohorts, decided, fitted
from verification.findings import Finding, is_calibrated, rates, save_qq

TRAITS = ["mean", "variance", "dispersion"]
TAILS = {
    "gamma": {"family": "gamma"},
    "heavy-tailed": {"family": "lognormal", "dispersion": (1.0, 3.0)},
}


def _batches(settings, **design):
    """Yield one row per gene: each trait's p_beta, and its nominal p-values under 0.001."""
    for cohort in cohorts(PLAIN, genes=min(500, settings.tests), molecules=(0.15, 5), **design):
        with fitted(cohort, settings, model="nb") as study:
            results = study.scan(fdr=0)
            nominal = results.nominal()
            small = (nominal["pvalue"] < 1e-3).groupby([nominal["gene_id"], nominal["trait"]]).sum()
            genes = results.qtls.set_index(["gene_id", "trait"]).assign(small=small)
            yield genes[["p_beta", "n_variants", "small"]].astype(float).unstack().dropna()


def _nominal_rate(genes):
    return (genes["small"].sum() / genes["n_variants"].sum()).max()


def _passes(genes):
    return all(is_calibrated(genes["p_beta"][t]) for t in TRAITS) and _nominal_rate(genes) <= 0.002


def check(settings):
    rows, verdicts, panels = [], [], {}
    grid = (settings.grid(53, 300, 1000), settings.grid(*TAILS), settings.grid(10, 0))
    for donors, tail, covariates in itertools.product(*grid):
        batches = _batches(settings, donors=donors, covariates=covariates, **TAILS[tail])
        genes, mark = decided(batches, settings, _passes)
        verdicts.append(_passes(genes))
        rows.append(
            {"donors": donors, "λ": tail, "covariates": covariates, "genes": f"{len(genes)}{mark}"}
            | {trait: rates(genes["p_beta"][trait]) for trait in TRAITS}
            | {"nominal p < 0.001, worst trait": f"{_nominal_rate(genes):.2%}"}
        )
        for trait in TRAITS:
            panel = panels.setdefault(f"{donors:,} donors", {})
            panel.setdefault(trait, []).extend(genes["p_beta"][trait])
    save_qq(settings.figures / "no_effect.png", panels)
    return Finding(rows, all(verdicts))
