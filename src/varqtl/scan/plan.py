"""Write the scan's folder: genotypes, traits, each group's adjustments, and the parts."""

from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varqtl.folder import commit, tables
from varqtl.folder.atomic import Parts, write_json
from varqtl.folder.folder import Folder
from varqtl.folder.steps import Workspace
from varqtl.scan import genotypes as genotype_copy
from varqtl.scan.adjustments import AllGenes, adjust, folds_of
from varqtl.scan.contamination import entry_of, settle
from varqtl.scan.genotype_copy import write_genotype_copy
from varqtl.scan.inputs import ScanInputs
from varqtl.scan.opened import Gene, Scan, ScanGroup, write_group
from varqtl.scan.relatives import Relatives
from varqtl.scan.store import Store
from varqtl.scan.trait_files import traits_key, write_bulk_traits, write_cell_traits
from varqtl.stats.regression.variants import cis_windows, split_runs
from varqtl.stats.traits.contamination import CLEAN
from varqtl.stats.traits.methods import DEFAULT_METHOD

_DOSAGES_PER_PART = 8_000_000
_MAX_GENES_PER_PART = 64


def prepare_scan(inputs: ScanInputs, work: Workspace, target: Parts, dropped: Parts) -> Scan:
    """Fill the scan's directory `target`, unless that is done already."""
    if target.finished:
        return Scan(work.folder, target.final)
    path, options, executor = target.start().path, inputs.options, work.executor
    source = inputs.bulk or Store(work.folder.fits_folder())
    copy = write_genotype_copy(inputs, path / "genotypes", dropped, executor)
    genes = inputs.genes[["gene_id", "symbol", "chromosome", "tss", "strand", "problem", "span"]]
    traits, found, foreign_rna, key = Parts(path / "traits"), CLEAN, None, None
    if isinstance(source, Store) and options.method == DEFAULT_METHOD:
        found = settle(source, options.contamination, genes)
        foreign_rna = entry_of(source, found)
    if isinstance(source, Store):
        key = traits_key(source, options.method, found)
        if not work.on_new_ground or not work.before.finished(work.analysis.name):
            _take_over_traits(key, (work.before, source.folder.seen_with()), traits)
        write_cell_traits(source, options.method, found, traits, executor)
        genes = genes.merge(source.genes[["gene_id", "partition", "row"]], on="gene_id")
    else:
        write_bulk_traits(source.values, traits)
        rows = pd.Index(source.genes["gene_id"]).get_indexer(genes["gene_id"])
        genes = genes.assign(partition=0, row=rows)
    folds, near = folds_of(genes, options.window)
    genes = genes.assign(fold=folds)
    tables.write_frame(_plan_parts(genes, copy, options.window), path / "genes.parquet")
    store = source if isinstance(source, Store) else None
    (relatives,) = executor.local.run(attrgetter("relatives"), [inputs], "Looking for relatives")
    tables.write_frame(relatives.table(list(inputs.samples)), path / "relatives.parquet")
    task = partial(
        _write_group, inputs, store, relatives, AllGenes(traits, near, options.pcs), path
    )
    groups = executor.local.run(task, range(len(inputs.cohorts)), "Finding factors of expression")
    plan = {
        "method": options.method if isinstance(source, Store) else "bulk",
        "traits_key": key,
        "bulk_samples": inputs.bulk and inputs.bulk.samples,
        "every_donor": not all(cohort.enough.all() for cohort in inputs.cohorts),
        "window": options.window,
        "maf": options.maf,
        "contamination": found.share,
        "doublets": found.doublets,
        "own_ambient": found.own if store and len(store.groups) > 1 else 0.0,
        "foreign_rna": foreign_rna,
        "relatedness": relatives.facts,
        "groups": groups,
    }
    write_json(plan, path / "plan.json")
    target.finish()
    return Scan(work.folder, target.final)


def _take_over_traits(key: str, folders: tuple[Folder, ...], traits: Parts) -> None:
    """Start from the traits of an earlier scan in one of some folders, if they are the same."""
    for folder in folders:
        if folder.finished("map") and (scan := Scan.of(folder)).plan["traits_key"] == key:
            own = folder.require("map")["files"].items()
            whole = commit.files_in(scan.traits).items() & {
                (name.removeprefix("scan/traits/"), size) for name, size in own
            }
            commit.link(scan.traits, traits.start().path, dict(whole))


def _plan_parts(genes: pd.DataFrame, copy: genotype_copy.GenotypeCopy, window: int) -> pd.DataFrame:
    """Put the genes in genome order, and number runs of neighbours that have variants."""
    genes = genes.assign(
        number=pd.to_numeric(genes["chromosome"], errors="coerce"),
        tss=genes["tss"].fillna(0).astype(np.int64),
        part=-1,
    ).sort_values(["number", "chromosome", "tss", "gene_id"], ignore_index=True)
    wanted = genes[genes["problem"].isna()]
    max_genes = int(np.clip(len(wanted) // 24, 4, _MAX_GENES_PER_PART))
    for chromosome, own in wanted.groupby("chromosome", sort=False):
        starts, stops = cis_windows(
            copy.positions(str(chromosome)), own["tss"].to_numpy(), window, own["span"].to_numpy()
        )
        some = stops > starts
        runs = split_runs(
            starts[some], stops[some], max_genes, _DOSAGES_PER_PART // len(copy.samples)
        )
        genes.loc[own.index[some], "part"] = genes["part"].max() + 1 + runs
    return genes[list(Gene._fields)]


def _write_group(
    inputs: ScanInputs,
    store: Store | None,
    relatives: Relatives,
    genes: AllGenes,
    path: Path,
    index: int,
) -> dict[str, Any]:
    cohort = inputs.cohorts[index]
    adjustments: dict = {}
    facts: dict = {}
    columns = pd.Index(list(inputs.samples)).get_indexer(cohort.donors)
    if cohort.status is None:
        design, first = None, 0
        if store is not None:
            design, first = store.designs[cohort.group], store.groups[index].units.start
        adjustments, facts = adjust(cohort, design, first, genes, *relatives.among(columns))
    group = ScanGroup(cohort.group, cohort.status, cohort.units, columns, adjustments)
    return write_group(group, path, index) | {"donors": len(cohort.donors)} | facts
