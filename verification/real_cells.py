"""The negative control on real cells, with their own donors and dealt into many."""

import dataclasses
import itertools
import tempfile

import anndata
import numpy as np
import pandas as pd

import varqtl
from verification.cohorts import PLAIN, cohorts, decided, fitted
from verification.findings import Finding, is_calibrated, rates, save_qq

METHODS = ["weighted", "two-stage", "counts", "log-counts"]


def _control(results, settings, seed):
    """Return one row per test, with each method's p_beta."""
    with tempfile.TemporaryDirectory() as out:
        varqtl.control(results, out=out, seed=seed, threads=settings.threads)
        tests = pd.read_parquet(f"{out}/control_tests.parquet")
    tests = tests.pivot(index=["group", "gene_id"], columns="method", values="p_beta")
    return tests.dropna(subset="weighted")


def _onek1k(settings, by):
    folder = settings.data / "onek1k_cells"
    cells = anndata.read_h5ad(folder / "counts.h5ad")
    with tempfile.TemporaryDirectory() as out:
        results = varqtl.run(
            cells[:, :150].copy() if settings.tiny else cells,
            donor="donor",
            by=by,
            size_factor="total_molecules",
            genotypes=folder / "genotypes.permuted.vcf.gz",
            genes=settings.data / "gene_coords" / "genes.GRCh37.tsv.gz",
            out=out,
            no_report=True,
            threads=settings.threads,
        )
        for seed in itertools.count():
            yield _control(results, settings, seed)


def _kang(settings, donors):
    cells = anndata.read_h5ad(settings.data / "kang2018" / "ctrl_8donors.h5ad")
    cells.obs["total_molecules"] = np.ravel(cells.X.sum(axis=1))
    cells = cells[:, :30].copy() if settings.tiny else cells
    # Only the genotypes and gene positions of these cohorts are used.
    for seed, cohort in enumerate(cohorts(PLAIN, genes=cells.n_vars, donors=donors, cells=(1, 1))):
        cohort = dataclasses.replace(cohort, genes=cohort.genes.assign(gene_id=cells.var_names))
        dealt = np.random.default_rng(seed).permutation(cells.n_obs) % donors
        cells.obs["donor"] = cohort.covariates.index[dealt]
        with fitted(cohort, settings, cells, by="none") as study:
            yield _control(study.scan(traits="dispersion", fdr=0), settings, seed)


def check(settings):
    if not settings.data.is_dir():
        return None
    cases = {
        "OneK1K, by cell type": _onek1k(settings, "cell_type"),
        "Kang, 200 donors": _kang(settings, 200),
        "OneK1K, pooled": _onek1k(settings, "none"),
        "Kang, 800 donors": _kang(settings, 800),
    }
    rows, verdicts, panels = [], [], {}
    for name in sorted(list(cases)[: 2 if settings.tiny else None]):
        tests, mark = decided(cases[name], settings, lambda t: is_calibrated(t["weighted"]))
        cases[name].close()
        verdicts.append(is_calibrated(tests["weighted"]))
        panels[name] = {method: tests[method].dropna() for method in METHODS}
        rows.append(
            {"cells": name, "tests": f"{len(tests)}{mark}"}
            | {m: rates(p) for m, p in panels[name].items()}
        )
    save_qq(settings.figures / "real_cells.png", panels)
    return Finding(rows, all(verdicts))
