"""Small stored results hold every number. Run this file to replace them, and say why in the commit.

python -m tests.golden.test_golden_master
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import varqtl
from varqtl.simulation.cohort import simulate_cohort
from varqtl.simulation.files import as_anndata, write_vcf
from varqtl.simulation.recipe import Recipe
from verification.mixed_model_peers import write_bulk
from verification.related_cohorts import bred, heritable

HERE = Path(__file__).parent
NAMES = (
    *("qtls", "signals", "nominal", "control", "comparison", "power", "pilot", "bulk"),
    *("interactions", "finemapped", "credible_sets", "coloc", "trans", "between_groups"),
    *("relatives", "families"),
)
RECIPE = Recipe(
    donors=60,
    cells=(20, 80),
    genes=210,
    variants=8,
    mean_qtls=60,
    dispersion_qtls=60,
    mean_effect=0.5,
    dispersion_effect=1.0,
    molecules=(0.1, 5),
)


def make_results(folder):
    cohort = simulate_cohort(RECIPE)
    cells, rng = as_anndata(cohort), np.random.default_rng(0)
    write_vcf(folder / "g.vcf.gz", cohort.covariates.index, [(cohort.variants, cohort.dosages)])
    genes, covariates = cohort.genes.drop(columns="tss"), cohort.covariates.reset_index()
    chosen = list(genes["gene_id"][::10])
    fitting = {"donor": "donor", "size_factor": "total_molecules", "confounders": "batch"}
    scan = {"genotypes": folder / "g.vcf.gz", "covariates": covariates, "gene_list": chosen}
    run = varqtl.run(cells, **fitting, **scan, genes=genes, conditional=True, out=folder / "run")
    varqtl.control(run)

    # A third of the donors are paired, and the others have one arm each.
    donors = pd.factorize(cells.obs["donor"])[0] % 3
    cells.obs["arm"] = np.where(donors == 2, rng.integers(2, size=len(donors)), donors).astype(str)
    arms = {"condition": "arm", "reference": "0", "covariates": covariates, "no_report": True}
    compared = varqtl.compare(cells[:, :30].copy(), **fitting, **arms, out=folder / "compare")

    sites = cohort.genes[["chromosome"]].assign(
        start=cohort.genes["tss"] - 1, end=cohort.genes["tss"], gene_id=genes["gene_id"]
    )
    values = pd.DataFrame(np.log(cohort.means), columns=cohort.covariates.index)
    bed = sites.rename(columns={"chromosome": "#chr"}).join(values)
    bed.to_csv(folder / "bulk.bed", sep="\t", index=False)
    bulk = varqtl.map(phenotypes=folder / "bulk.bed", **scan, pcs=2, out=folder / "bulk")

    plans = [
        varqtl.power(trait="mean", cells=100, effect=0.1, power=0.8),
        varqtl.power(donors=100, cells=50, effect=0.8, alpha=1e-3),
    ]
    return {
        "qtls": run.qtls[run.qtls["gene_id"].isin(chosen)],
        "signals": run.signals,
        "nominal": run.nominal(gene=chosen[:3]),
        "control": pd.read_parquet(run.path / "control_tests.parquet"),
        "comparison": compared.comparison,
        "power": pd.DataFrame([plan.as_dict() for plan in plans]),
        "pilot": varqtl.power(run, donors=400, effect=0.5).splits,
        "bulk": bulk.qtls[bulk.qtls["gene_id"].isin(chosen)],
        **further_steps(folder),
        **with_relatives(folder),
    }


def further_steps(folder):
    sizes = {"donors": 90, "cells": 80, "genes": 14, "variants": 10, "interactions": 3}
    planted = {"mean_qtls": 3, "dispersion_qtls": 3, "dispersion_effect": 1.0}
    study = varqtl.simulate(folder / "study", **sizes, **planted)
    fitting = {"donor": "donor", "size_factor": "total_molecules", "genotypes": study.genotypes}
    steps = {"context": "state,condition,sex", "finemap": True}
    found = varqtl.run(study.cells, **fitting, genes=study.genes, **steps, out=folder / "steps")
    varqtl.coloc(found, gwas=study.gwas)
    # Half of the genes are put elsewhere, so that their QTLs are in trans.
    genes = pd.read_csv(study.genes, sep="\t")
    genes.loc[::2, ["start", "end"]] += 20_000_000
    steps = {"by": "condition", "context": "condition", "trans": True}
    apart = varqtl.run(study.cells, **fitting, genes=genes, **steps, out=folder / "apart")
    names = ("interactions", "finemapped", "credible_sets", "coloc")
    of_groups = {"trans": apart.trans, "between_groups": apart.interactions}
    return {name: getattr(found, name) for name in names} | of_groups


def with_relatives(folder):
    rng = np.random.default_rng(0)
    genomes = bred("two populations with families", 160, rng, loci=400)
    (folder := folder / "relatives").mkdir()
    files = write_bulk(genomes, heritable(genomes, np.full(30, 0.8), rng), folder)
    found = varqtl.map(**files, permutations=100, no_report=True, out=folder / "out")
    return {"relatives": found.qtls, "families": found.donors[["donor", "family"]]}


def write(table, path):
    table.dropna(axis="columns", how="all").to_csv(path, sep="\t", index=False, float_format="%.6g")
    return path


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make_results(tmp_path_factory.mktemp("golden"))


@pytest.mark.parametrize("name", NAMES)
def test_a_result_is_the_stored_one(made, name, tmp_path):
    files = write(made[name], tmp_path / "made.tsv"), HERE / f"{name}.tsv"
    now, stored = (pd.read_csv(file, sep="\t") for file in files)
    assert len(stored)
    # Permutations are in single precision, and processors differ in how they add.
    pd.testing.assert_frame_equal(now, stored, rtol=1e-3, atol=0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, table in make_results(Path(scratch)).items():
            write(table, HERE / f"{name}.tsv")
