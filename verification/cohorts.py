"""Simulate cohorts, and put them through the product as a user would."""

import dataclasses
import itertools
import tempfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import varqtl
from varqtl.simulation.cohort import Cohort, simulate_cohort
from varqtl.simulation.files import as_anndata, write_vcf
from varqtl.simulation.recipe import Recipe
from verification.findings import Settings, is_calibrated

# Cell numbers that differ tenfold, rare alleles, and nothing planted.
PLAIN = Recipe(
    cells=(20, 200), maf=(0.05, 0.5), mean_qtls=0, dispersion_qtls=0, batches=1, covariates=0
)
# The design in which the power for dispersion is stated.
MODEST = dataclasses.replace(
    PLAIN, donors=300, cells=(80, 80), molecules=(0.6, 0.6), dispersion=(0.4, 0.4)
)


def cohorts(base, planted=None, genes=500, **changes):
    """Yield cohorts without end, each with a seed of its own. `planted` is for all genes."""
    if planted:
        changes[planted] = genes
    recipe = dataclasses.replace(base, genes=genes, **changes)
    for number in itertools.count():
        seed = zlib.crc32(f"{recipe} {number}".encode())
        yield simulate_cohort(dataclasses.replace(recipe, seed=seed))


def enough_cohorts(settings, base, planted=None, genes=500, **changes):
    """Yield the cohorts that hold the genes of one rate."""
    genes = min(genes, settings.tests)
    return itertools.islice(cohorts(base, planted, genes, **changes), settings.tests // genes)


@dataclasses.dataclass(frozen=True)
class Study:
    cohort: Cohort
    folder: Path
    settings: Settings

    def scan(self, **options):
        covariates = self.cohort.covariates
        return varqtl.map(
            self.folder / "fits",
            genotypes=self.folder / "genotypes.vcf.gz",
            genes=self.cohort.genes.drop(columns="tss"),
            covariates=covariates.reset_index() if covariates.shape[1] else None,
            out=tempfile.mkdtemp(dir=self.folder),
            no_report=True,
            threads=self.settings.threads,
            **options,
        )

    def pvalues(self, trait, **options):
        """Return the gene-level p-values of the tested genes. No hit is followed up."""
        return self.scan(traits=trait, fdr=0, **options).qtls["p_beta"].dropna().to_numpy()


@contextmanager
def fitted(cohort, settings, cells=None, **options):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        blocks = [(cohort.variants, cohort.dosages)]
        write_vcf(folder / "genotypes.vcf.gz", list(cohort.covariates.index), blocks)
        varqtl.fit(
            as_anndata(cohort) if cells is None else cells,
            donor="donor",
            out=folder / "fits",
            threads=settings.threads,
            **({"size_factor": "total_molecules"} | options),
        )
        yield Study(cohort, folder, settings)


def decided(batches, settings, passes=is_calibrated):
    """Return the tests that decide a rate, and a mark if a first try was over a limit.

    `batches` yields fresh tests without end. Chance alone puts some of many rates over a limit,
    so such a case is run again on four times as many, and that run decides.
    """

    def take(n):
        taken = [next(batches)]
        while sum(map(len, taken)) < n:
            taken.append(next(batches))
        return pd.concat(taken) if isinstance(taken[0], pd.DataFrame) else np.concatenate(taken)

    first = take(settings.tests)
    if settings.tiny or passes(first):
        return first, ""
    return take(4 * settings.tests), " *"
