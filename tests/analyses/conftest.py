from dataclasses import dataclass
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import varqtl
from varqtl.simulation.cohort import Cohort, simulate_cohort
from varqtl.simulation.files import as_anndata, write_vcf
from varqtl.simulation.recipe import Recipe


@dataclass(frozen=True)
class Halves:
    """One population of two cell types, scanned as two cohorts. Do not write into them."""

    cohort: Cohort
    cells: anndata.AnnData
    genotypes: Path
    first: varqtl.Results
    second: varqtl.Results


@pytest.fixture(scope="session")
def halves(tmp_path_factory):
    planted = {"mean_qtls": 14, "dispersion_qtls": 4, "mean_effect": 0.3, "dispersion_effect": 0.8}
    cohort = simulate_cohort(Recipe(donors=150, cells=(50, 90), genes=28, variants=12, **planted))
    folder, cells = tmp_path_factory.mktemp("halves"), as_anndata(cohort)
    cells.obs["cell_type"] = np.random.default_rng(0).choice(["B", "CD4 T"], len(cells))
    # Each variant has a twin beside it, of which every other one counts the other allele.
    twins = cohort.variants.assign(variant=cohort.variants["variant"] + "b")
    twins["position"] += 1
    turned = np.where(np.arange(len(twins))[:, None] % 2, 2 - cohort.dosages, cohort.dosages)
    variants = pd.concat([cohort.variants, twins]).sort_index(kind="stable")
    dosages = np.stack([cohort.dosages, turned], axis=1).reshape(len(variants), -1)
    write_vcf(genotypes := folder / "g.vcf.gz", cohort.covariates.index, [(variants, dosages)])
    first = cells.obs["donor"].isin(cohort.covariates.index[:80]).to_numpy()
    scans = [
        varqtl.run(
            cells[own].copy(),
            donor="donor",
            size_factor="total_molecules",
            genotypes=genotypes,
            genes=cohort.genes.drop(columns="tss"),
            model="nb",
            no_report=True,
            threads=1,
            out=folder / name,
        )
        for name, own in (("first", first), ("second", ~first))
    ]
    return Halves(cohort, cells, genotypes, *scans)
