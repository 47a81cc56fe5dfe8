"""Read what the plots need from a folder, which may hold a billion fits: columns and samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.dataset as ds

from varqtl.analyses.cis.spec import QTLS
from varqtl.analyses.compare.spec import COMPARISON
from varqtl.analyses.fit.spec import CONFOUNDERS, FITS
from varqtl.folder.analysis import POOLED
from varqtl.folder.atomic import part_name
from varqtl.plotting.style import TRAIT_COLOURS
from varqtl.results import Results, while_current
from varqtl.seeds import generator
from varqtl.stats.model import check_fits, fit_genes

Source = Results | str | Path

MAX_GENES = 2000
MAX_FITS = 1_000_000
# Checking a fit takes its counts again, so far fewer are checked than are read.
MAX_CHECKED_CELLS = 200_000
MIN_CHECKS, MAX_CHECKS = 20, 100
_DIAGNOSTICS = ["gof_pvalue", "zero_inflation_pvalue"]


@dataclass(frozen=True)
class Sample:
    """Rows that come from `n_genes` of a folder's genes."""

    rows: pd.DataFrame
    n_genes: int
    of_genes: int

    def __str__(self) -> str:
        if self.n_genes < self.of_genes:
            return f"a sample of {self.n_genes:,} of the {self.of_genes:,} genes"
        return f"all {self.of_genes:,} genes" if self.of_genes > 1 else "the one gene"


def opened(source: Source) -> Results:
    return source if isinstance(source, Results) else Results(source)


def has_fits(results: Results) -> bool:
    """Tell whether counts stand behind the results, here or in another folder."""
    scan = results.folder.finished("map")
    return scan is None or scan["method"] not in ("bulk", POOLED)


def scanned_traits(results: Results) -> list[str]:
    """Return the traits of the scan, dispersion first."""
    found = {each["trait"] for each in results.folder.require("map")["hits"]}
    return [trait for trait in TRAIT_COLOURS if trait in found]


def leads(
    results: Results,
    columns: list[str] | None = None,
    group: str | None = None,
    trait: str | None = None,
    where: ds.Expression | None = None,
) -> pd.DataFrame:
    """Return some columns of the QTL table's tested rows."""
    condition = ds.field("p_beta").is_valid()
    if where is not None:
        condition &= where
    if group is not None:
        names = [each["name"] for each in results.scan.plan["groups"]]
        condition &= ds.field("group") == results.choose("group", group, names)
    if trait is not None:
        condition &= ds.field("trait") == results.choose("trait", trait, scanned_traits(results))
    return read(results.file(QTLS), columns, condition)


def differences(results: Results, where: ds.Expression) -> pd.DataFrame:
    """Return some of the tests between conditions."""
    return read(results.file(COMPARISON), None, where)


def read(path: Path, columns: list[str] | None, where: ds.Expression) -> pd.DataFrame:
    """Return the rows of a Parquet file that pass a filter, never holding the others."""
    rows = ds.dataset(path).to_table(columns, where, use_threads=False, batch_readahead=0)
    return rows.to_pandas(use_threads=False)


def _sampled_genes(results: Results) -> pd.DataFrame:
    """Return a seeded sample of genes. Those of a partition come together, to open few files."""
    store = results.store
    rng = generator(store.options["seed"], "sampled genes")
    turn = rng.permutation(store.n_partitions)[store.genes["partition"]]
    order = np.lexsort((rng.random(len(turn)), turn))
    return store.genes.iloc[order[: np.clip(MAX_FITS // len(store.units), 1, MAX_GENES)]]


def _sampled_parts(results: Results, file: str, columns: list[str]) -> Iterator[pd.DataFrame]:
    for partition, genes in _sampled_genes(results).groupby("partition")["gene_id"]:
        path = results.store.path / file / part_name(partition)
        if path.exists():
            yield read(path, columns, ds.field("gene_id").isin(list(genes)))


def _sample(results: Results, parts: list[pd.DataFrame]) -> Sample:
    n_genes = len(_sampled_genes(results))
    return Sample(pd.concat(parts, ignore_index=True), n_genes, len(results.store.genes))


@while_current
def gene_summaries(results: Results) -> Sample:
    """Return `molecules` per cell and the donors' median `dispersion`, by group and gene."""
    columns = ["group", "gene_id", "n_cells", "n_molecules", "dispersion"]
    how = {"n_cells": "sum", "n_molecules": "sum", "dispersion": "median"}
    parts = []
    for fits in _sampled_parts(results, FITS.file, columns):
        genes = fits.groupby(["group", "gene_id"], as_index=False).agg(how).dropna()
        parts.append(genes.assign(molecules=genes["n_molecules"] / genes["n_cells"]))
    return _sample(results, parts)


@while_current
def confounder_sample(results: Results) -> Sample:
    """Return the `confounder` and `beta` of the effects that could be estimated."""
    columns = ["confounder", "beta"]
    parts = [part.dropna() for part in _sampled_parts(results, CONFOUNDERS.file, columns)]
    return _sample(results, parts or [pd.DataFrame(columns=columns)])


@while_current
def diagnostics(results: Results) -> Sample:
    """Return the fits' two diagnostic p-values: as stored, or else worked out for a sample."""
    store = results.store
    if store.options["diagnostics"]:
        return _sample(results, list(_sampled_parts(results, FITS.file, _DIAGNOSTICS)))
    seed, n_groups = store.options["seed"], len(store.groups)
    affordable = MAX_CHECKED_CELLS * n_groups // store.units["n_cells"].sum()
    size = min(len(store.genes), np.clip(affordable, MIN_CHECKS, MAX_CHECKS))
    rng = generator(seed, "checked genes")
    genes = store.genes.iloc[rng.choice(len(store.genes), size, replace=False)]
    parts = []
    for turn, gene in enumerate(genes.itertuples()):
        group = store.groups[turn % n_groups]
        design = store.designs[group.name]
        counts = group.select(store.counts(gene.partition, gene.row))
        # Fitting one gene again gives the stored fits, sooner than they could be read.
        fits = fit_genes(design, *counts, model=store.options["model"])
        rngs = [generator(seed, gene.gene_id, group.name, "quantiles")]
        tests = check_fits(design, *counts, fits, rngs)
        parts.append(pd.DataFrame({name: tests[name][0] for name in _DIAGNOSTICS}))
    return Sample(pd.concat(parts, ignore_index=True), len(genes), len(store.genes))
