"""Write the fits: each donor's latent distribution, and the confounders' effects."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from varqtl.analyses.fit.library import write_library
from varqtl.analyses.fit.spec import CONFOUNDERS, FITS
from varqtl.analyses.fit.store import write_store
from varqtl.arrays import FloatArray
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.steps import Facts, Workspace
from varqtl.options import FitOptions
from varqtl.scan.cells import Cells
from varqtl.scan.store import Group, Store
from varqtl.seeds import generator
from varqtl.stats.model import STATUSES, Design, check_fits, fit_genes
from varqtl.wording import counted

_DIGITS = 6


def run(options: FitOptions, work: Workspace) -> Facts:
    cells: Cells = work.opened[work.analysis.name]
    write_store(
        cells.counts, cells.table, options.enough_cells, Parts(work.directory), work.executor
    )
    work.inputs_read()
    store, fits, effects = Store(work.folder), work.parts(FITS), work.parts(CONFOUNDERS)
    label = f"Fitting {counted(len(store.genes), 'gene')}"
    if cells.table.by:
        label += f" in {counted(len(store.groups), 'group')} of {cells.table.by}"
    task = partial(fit_partition, store, fits, effects)
    work.executor.complete(task, range(store.n_partitions), fits.part, label)
    tables.finish_parts(CONFOUNDERS, effects)
    fits.finish()
    return _facts(cells, store, fits) | {"capped_genes": write_library(store, fits)}


def fit_partition(store: Store, fits: Parts, effects: Parts, partition: int) -> None:
    """Fit one partition's genes in every group. Its part of the fits is written last."""
    counts, genes, options = store.counts(partition), store.gene_ids(partition), store.options
    fit_rows, effect_rows = [], []
    for group in store.groups:
        design = store.designs[group.name]
        own = group.select(counts)
        fitted = fit_genes(design, *own, model=options["model"])
        estimates = {
            c.name: getattr(fitted, c.name) for c in FITS.columns if hasattr(fitted, c.name)
        }
        if options["diagnostics"]:
            rngs = [generator(options["seed"], gene, group.name, "quantiles") for gene in genes]
            estimates |= check_fits(design, *own, fitted, rngs)
        fit_rows.append(_fit_rows(store, group, genes, estimates))
        if design.terms:
            effect_rows.append(_effect_rows(group, genes, design, fitted.beta))
    if effect_rows:
        tables.write_parquet(pa.concat_tables(effect_rows), effects.part(partition))
    huge = len(store.groups) > 1 and len(store.genes) * len(store.units) > tables.HUGE
    with tables.parquet_writer(FITS, fits.part(partition), _DIGITS if huge else None) as write:
        write(pa.concat_tables(fit_rows))


def _fit_rows(store: Store, group: Group, genes: list[str], estimates: dict[str, Any]) -> pa.Table:
    units = store.units.iloc[group.units]
    gene, unit = np.indices((len(genes), len(units)))
    columns = {name: values.ravel() for name, values in estimates.items()}
    columns |= {
        n: tables.labels(units[n], unit) for n in ("group", "donor", "condition") if n in units
    }
    columns["gene_id"] = tables.labels(genes, gene)
    columns["n_cells"] = units["n_cells"].to_numpy()[unit.ravel()]
    columns["status"] = tables.labels(STATUSES, estimates["status"])
    return tables.build(FITS, columns)


def _effect_rows(group: Group, genes: list[str], design: Design, beta: FloatArray) -> pa.Table:
    gene, term = np.indices((len(genes), len(design.terms)))
    columns = {
        "group": tables.labels([group.name], gene * 0),
        "gene_id": tables.labels(genes, gene),
        "confounder": tables.labels([name for name, _ in design.terms], term),
        "level": tables.labels([level for _, level in design.terms], term),
        "beta": beta.ravel(),
    }
    return tables.build(CONFOUNDERS, columns)


def _facts(cells: Cells, store: Store, fits: Parts) -> dict[str, Any]:
    statuses: Counter[str] = Counter()
    for partition in range(store.n_partitions):
        file = pq.ParquetFile(fits.part(partition), read_dictionary=["status"])
        tally = file.read(["status"])[0].value_counts().to_pylist()
        statuses.update({row["values"]: row["counts"] for row in tally})
    units, lost = store.units, store.table("dropped_cells")
    gone = lost[lost["donor"].notna() & ~lost["donor"].isin(units["donor"])]
    few = units[~units["usable"]].drop(columns=["usable", "median_depth", "n_cells"])
    dropped_donors = pd.concat(
        [gone[["donor", "reason"]].drop_duplicates(), few.assign(reason="too few cells")]
    )
    return {
        "by": cells.table.by,
        "estimated": {n: _estimated(store.designs.values(), n) for n in cells.options.confounders},
        "sizes_are_totals": store.sizes_are_totals,
        "used": {
            "cells": int(units["n_cells"].sum()),
            "genes": len(store.genes),
            "donors": units["donor"].nunique(),
            "groups": [group.name for group in store.groups],
        },
        "dropped": {
            "cells": lost["reason"].value_counts().to_dict(),
            "donors": [row.dropna().to_dict() for _, row in dropped_donors.iterrows()],
            "input_genes": cells.counts.dropped_genes.to_dict("records"),
        },
        "statuses": {status: statuses[status] for status in STATUSES},
        "notes": [*cells.counts.notes, *cells.table.notes, *_aliasing_notes(store)],
    }


def _estimated(designs: Iterable[Design], name: str) -> int:
    """Count the groups in which some effect of a confounder can be told from donor."""
    terms = (zip(design.terms, design.identified, strict=True) for design in designs)
    return sum(any(known and term[0] == name for term, known in own) for own in terms)


def _aliasing_notes(store: Store) -> Iterator[str]:
    for name in store.options["confounders"]:
        designs = [design for design in store.designs.values() if name in design.donor_covariates]
        if not designs:
            continue
        fitted = _estimated(designs, name)
        where = f" in {counted(len(designs), 'group')}" if len(designs) < len(store.groups) else ""
        yield (
            f"{'Part of confounder' if fitted else 'Confounder'} {name} cannot be told from donor"
            f"{where}. It stays in the donors' means, for a scan to adjust for if it can."
        )
