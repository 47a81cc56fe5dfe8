"""An eQTL of one cell type makes no QTL in another, and a shared one is still found."""

import dataclasses

import anndata
import numpy as np
import pandas as pd
import scipy.sparse

from varqtl.seeds import generator
from varqtl.simulation.expression import draw_counts, sparse_column
from verification.cohorts import PLAIN, cohorts, fitted
from verification.findings import Finding, is_calibrated, share

DONORS, CELLS, MOLECULES, DISPERSION, EFFECT = 250, 30, 3.0, 0.4, 0.5
# A shared effect that about two thirds of genes reveal, by B's level.
WEAK = {1: 0.075, 1 / 3: 0.09}
# Of B's molecules or cells: the donor's own ambient RNA, and mislabelled cells of A.
LEAKS = {"2% ambient RNA": (0.02, 0), "1% mislabelled": (0, 0.01)}
MOST_FALSE, LEAST_KEPT = 0.05, 0.92


@dataclasses.dataclass(frozen=True)
class Case:
    level: float  # B's own expression over A's
    ambient: float = 0
    mislabelled: float = 0
    effects: tuple = (EFFECT, 0)  # in A and in B
    third: float = 0  # the level of a type C, which has no eQTL


def cells_of(case, cohort, rng):
    """Return cells of two or three types for a cohort's genotypes and planted variants."""
    levels = np.array([1, case.level, case.third][: 2 + bool(case.third)])
    n, k = len(cohort.covariates), len(levels)
    labels, donors = np.divmod(np.repeat(np.arange(k * n), CELLS), n)
    types = np.where((labels == 1) & (rng.random(len(labels)) < case.mislabelled), 0, labels)
    depths = np.ceil(5000 * rng.lognormal(0, 0.4, len(labels)))
    sizes, columns = depths / depths.mean(), []
    for row in pd.Index(cohort.variants["variant"]).get_indexer(cohort.truth["variant"]):
        shifts = np.outer([*case.effects, 0][:k], cohort.dosages[row] - 2 * PLAIN.planted_maf)
        logs = rng.choice([-1, 1]) * shifts + rng.normal(0, PLAIN.donor_sd, (k, n))
        means = (MOLECULES * levels[:, None] * np.exp(logs)).ravel()
        y = draw_counts(sizes, types * n + donors, means, np.full(k * n, DISPERSION), "gamma", rng)
        y = y + rng.poisson(case.ambient * np.bincount(donors, y)[donors] / (k * CELLS))
        columns.append(sparse_column(y))
    obs = {"donor": cohort.covariates.index[donors], "cell_type": np.array([*"ABC"])[labels]}
    return anndata.AnnData(
        scipy.sparse.hstack(columns),
        pd.DataFrame(obs | {"total_molecules": depths}, np.arange(len(labels)).astype(str)),
        pd.DataFrame(index=list(cohort.truth["gene_id"])),
    )


def _tests(case, settings, traits):
    """Return B's tested rows by default, with the `p_beta` of the plain test as `plain`."""
    genes = settings.tests
    cohort = next(cohorts(PLAIN, "mean_qtls", genes, donors=DONORS, cells=(1, 1)))
    cells = cells_of(case, cohort, generator(0, repr(case)))
    with fitted(cohort, settings, cells, by="cell_type", model="nb") as study:
        default, plain = (
            study.scan(traits=traits, group="B", fdr=0, contamination=each).qtls
            for each in (None, 0)
        )
    return default.assign(plain=plain["p_beta"]).query("status == 'tested'")


def _change(tests):
    if tests.empty:
        return "-"
    return f"{share(tests['plain']):.1%} → {share(tests['p_beta']):.1%}"


def _holds(tests):
    return is_calibrated(tests["p_beta"]) and share(tests["qvalue"]) <= MOST_FALSE


def _cases():
    for name, leak in LEAKS.items():
        yield "A alone", "0", name, Case(0, *leak)
        yield "A alone", "0.1", name, Case(0.1, *leak)
    yield "A alone, and C is twice A", "0", "both", Case(0, 0.02, 0.01, third=2)
    for level, effect in WEAK.items():
        yield "A and B", f"{level:.2g}", "none", Case(level, effects=(effect, effect))
    yield "A and B", "0.1", "none", Case(0.1, effects=(0.14, 0.14))


def check(settings):
    rows, verdicts = [], []
    for where, level, leak, case in settings.grid(*_cases()):
        shared = bool(case.effects[1])
        tests = _tests(case, settings, "mean" if shared else "mean,variance,dispersion")
        by_trait = {t: tests[tests["trait"] == t] for t in ("mean", "variance", "dispersion")}
        mean = by_trait["mean"]
        if not shared:
            verdicts += [_holds(own) for own in by_trait.values() if len(own)]
        elif case.level in WEAK:
            verdicts.append(share(mean["p_beta"]) >= LEAST_KEPT * share(mean["plain"]))
        marked = (mean["possible_artefact"] == "leakage").mean()
        rows.append({"eQTL in": where, "B over A": level, "leak": leak})
        rows[-1] |= {trait: _change(own) for trait, own in by_trait.items()}
        rows[-1]["marked `leakage`"] = f"{marked:.0%}"
    return Finding(rows, all(verdicts))
