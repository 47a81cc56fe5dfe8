"""Factors as random effects find more than any number of fixed components, and nothing false."""

import itertools
from functools import partial

import numpy as np
from scipy import special

from varqtl.seeds import generator
from verification import factor_cohorts as made
from verification.cohorts import decided, fitted
from verification.findings import Finding, is_calibrated, rates

FIXED = (0, 3, 5, 10, 20, 30, 40)
TRAITS = ("mean", "variance", "dispersion")


def _simulated(settings, factors, rng):
    genes, tested = (300, 24) if settings.tiny else (15_000, 2000)
    genetics = made.Genetics.draw(100, genes, tested, 0.15, rng)
    n_cells = np.rint(np.exp(rng.uniform(*np.log([10, 40]), 100))).astype(int)
    return made.simulated(genetics, n_cells, rng, factors, (0.1, 20))


def _real(settings, source, effect, depth, rng):
    return made.thinned(*made.real_cells(settings.data, source, rng), effect, rng, depth)


def _cases(settings):
    """Yield a maker of cohorts, the fixed numbers, and what the default must reach of the best."""
    yield "15,000 genes, 60 factors", partial(_simulated, settings, 60), FIXED, 1.05
    if settings.tiny:
        return
    yield "15,000 genes, no factor", partial(_simulated, settings, 0), FIXED[:2], 1
    if settings.data.is_dir():
        yield "OneK1K", partial(_real, settings, "OneK1K", 0.3, 1), FIXED[:5], 0.95
        yield "Kang", partial(_real, settings, "Kang", 0.15, 1), FIXED[:5], 0.95
        yield "Kang, 5% of the depth", partial(_real, settings, "Kang", 0.4, 0.05), FIXED[:5], 0.95


def _found(study, **options):
    truth = study.cohort.truth
    return made.outcomes(study.scan(gene_list=list(truth["gene_id"]), fdr=0, **options), truth)


def _summary(genes):
    """Return the mean z² at the planted variants, and the true and false eGenes."""
    own = genes[genes["trait"] == "mean"]
    planted, hits = own["effect"] != 0, own["qvalue"] <= 0.05
    squares = special.ndtri(own["p"][planted] / 2) ** 2
    return squares.mean(), (hits & planted).sum(), (hits & ~planted).sum()


def _fresh(make, settings, rng):
    while True:
        with fitted(make(rng), settings, model="nb") as study:
            yield _found(study)


def _nulls(genes):
    return genes[genes["effect"] == 0].pivot(index="gene_id", columns="trait", values="p_beta")


def _calibrated(nulls):
    return all(is_calibrated(nulls[trait].dropna()) for trait in TRAITS)


def check(settings):
    rows, verdicts = [], []
    for name, make, numbers, least in _cases(settings):
        rng = generator(0, "hidden factors", name)
        with fitted(make(rng), settings, model="nb") as study:
            genes = _found(study)
            fixed = {
                n: _summary(_found(study, traits="mean", pcs=n)) for n in settings.grid(*numbers)
            }
        best, ours = max(fixed, key=fixed.get), _summary(genes)
        scans = itertools.chain([genes], _fresh(make, settings, rng))
        nulls, mark = decided(map(_nulls, scans), settings, _calibrated)
        verdicts += [ours[0] >= least * fixed[best][0], _calibrated(nulls)]
        rows.append(
            {"cells": name, "none": "{:.2f} ({})".format(*fixed[0])}
            | {"best fixed": "{:.2f} ({})".format(*fixed[best]), "its number": best}
            | {"default": "{:.2f} ({})".format(*ours), "ratio": f"{ours[0] / fixed[best][0]:.2f}"}
            | {"false eGenes": ours[2]}
            | {f"null {trait}": rates(nulls[trait].dropna()) + mark for trait in TRAITS}
        )
    return Finding(rows, all(verdicts))
