"""Genes that vary together in cells, in clusters that each have one variant."""

import dataclasses
from contextlib import contextmanager

import anndata
import numpy as np
import pandas as pd
import scipy.sparse
from scipy import stats

from verification.cohorts import PLAIN, cohorts, fitted


def genotypes(donors, loci):
    """Yield cohorts without end. Only their variants, positions and covariates are of use."""
    return cohorts(PLAIN, "mean_qtls", loci, donors=donors, cells=(1, 1), variants=1, covariates=5)


def names(n_genes):
    return np.array([f"g{number:04d}" for number in range(n_genes)], object)


@contextmanager
def scanned(cohort, counts, totals, donors, settings, tested=None, **options):
    """Yield the scan of counts (genes, cells), which are dealt to the cohort's loci in runs."""
    genes = cohort.genes.loc[cohort.genes.index.repeat(len(counts) // len(cohort.genes))]
    cohort = dataclasses.replace(cohort, genes=genes.assign(gene_id=names(len(counts))))
    obs = {"donor": pd.Categorical.from_codes(donors, cohort.covariates.index)}
    if tested is not None:
        obs["cell_type"], options["group"] = pd.Categorical(np.where(tested, "a", "b")), "a"
    cells = anndata.AnnData(
        scipy.sparse.csr_array(counts.astype(np.int32)).T,
        obs=pd.DataFrame(obs | {"total_molecules": totals}, np.arange(len(donors)).astype(str)),
        var=pd.DataFrame(index=names(len(counts))),
    )
    with fitted(cohort, settings, cells, model="nb") as study:
        yield study.scan(permutations=200, **options)


def listed(rows):
    """Return pairs of genes' numbers as a table for `pairs`."""
    return pd.DataFrame(names(np.max(rows) + 1)[rows], columns=["gene_id", "partner_id"])


def spearman_pvalues(counts, totals, donors, rows, dosages):
    """Regress each donor's rank correlation of normalised counts on a dosage for each pair."""
    n_cells, ranks = np.bincount(donors), {}
    for gene in np.unique(rows):
        own = stats.rankdata(donors + 0.5 * counts[gene] / totals)
        own -= (np.bincount(donors, own) / n_cells)[donors]
        ranks[gene] = own / np.maximum(np.bincount(donors, own**2), 1e-9)[donors] ** 0.5
    found = []
    for (a, b), dosage in zip(rows, dosages, strict=True):
        z = np.arctanh(np.bincount(donors, ranks[a] * ranks[b]).clip(-0.999, 0.999))
        x, y = (np.sqrt(n_cells) * (v - np.average(v, weights=n_cells)) for v in (dosage, z))
        found.append(stats.pearsonr(x, y).pvalue)
    return np.array(found)
