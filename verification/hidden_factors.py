"""Factors as random effects find more than any number of fixed components, and nothing false."""

import numpy as np

from varqtl.seeds import generator
from verification import factor_cohorts as made
from verification.cohorts import fitted
from verification.findings import Finding, is_calibrated, rates

FIXED = (0, 3, 5, 10, 20, 30, 40)


def _simulated(settings, genes, factors):
    rng = generator(0, "hidden factors", str(factors))
    genes, tested = (60, 12) if settings.tiny else (genes, 2000)
    genetics = made.Genetics.draw(100, genes, tested, 0.15, rng)
    n_cells = np.rint(np.exp(rng.uniform(*np.log([10, 40]), 100))).astype(int)
    return made.simulated(genetics, n_cells, rng, factors, (0.1, 20))


def _real(settings, source, effect, depth=1.0):
    rng = generator(0, "hidden factors", source, str(depth))
    return made.thinned(*made.real_cells(settings.data, source, rng), effect, rng, depth)


def _cases(settings):
    """Yield each cohort, and the least that the default must reach of the best fixed number."""
    yield "15,000 genes, 60 factors", _simulated(settings, 15_000, 60), 1.05
    if settings.tiny:
        return
    yield "3,000 genes, no factor", _simulated(settings, 3000, 0), 0.999
    if settings.data.is_dir():
        yield "OneK1K", _real(settings, "OneK1K", 0.3), 0.95
        yield "Kang", _real(settings, "Kang", 0.15), 0.95
        yield "Kang, a twentieth of the depth", _real(settings, "Kang", 0.4, 0.05), 0.95


def _found(study, **options):
    truth = study.cohort.truth
    results = study.scan(gene_list=list(truth["gene_id"]), fdr=0, **options)
    return made.outcomes(results, truth)


def _summary(genes):
    """Return the mean z² at the planted variants, and the true eGenes."""
    own = genes[(genes["trait"] == "mean") & (genes["effect"] != 0)]
    return float((own["z"] ** 2).mean()), int((own["qvalue"] <= 0.05).sum())


def check(settings):
    rows, verdicts = [], []
    for name, cohort, least in _cases(settings):
        donors = len(cohort.covariates)
        with fitted(cohort, settings, model="nb") as study:
            genes = _found(study)
            fixed = {
                pcs: _summary(_found(study, traits="mean", pcs=pcs))
                for pcs in settings.grid(*FIXED)
                if 2 * pcs <= donors
            }
        best, ours = max(fixed, key=fixed.get), _summary(genes)
        unplanted = genes["effect"] == 0
        null = dict(list(genes[unplanted].groupby("trait")["p_beta"]))
        verdicts += [ours[0] >= least * fixed[best][0], *map(is_calibrated, null.values())]
        rows.append(
            {"cells": name, "donors": donors, "none": "{:.2f} ({})".format(*fixed[0])}
            | {"best fixed": "{:.2f} ({}) with {}".format(*fixed[best], best)}
            | {"default": "{:.2f} ({})".format(*ours)}
            | {
                "false eGenes": int(
                    ((genes["qvalue"] <= 0.05) & unplanted)[genes["trait"] == "mean"].sum()
                )
            }
            | {f"null {trait}": rates(null[trait]) for trait in ("mean", "variance", "dispersion")}
        )
    return Finding(rows, all(verdicts))
