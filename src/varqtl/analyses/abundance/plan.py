"""Count each donor's cells in the groups of each condition, and lay that out as a scan."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.abundance.spec import CELLS
from varqtl.arrays import FloatArray
from varqtl.errors import InputError
from varqtl.folder.atomic import write_array, write_json
from varqtl.options import names_of
from varqtl.readers.columns import as_labels, plain
from varqtl.scan.cell_columns import CellColumns
from varqtl.scan.cohorts import Cohort, choose_cohorts
from varqtl.scan.inputs import ScanInputs
from varqtl.scan.opened import Scan, ScanGroup, write_group
from varqtl.scan.store import CONFOUNDER_PREFIX, Store
from varqtl.stats.regression.covariance import DonorCovariance
from varqtl.stats.regression.covariates import MIN_DONORS, with_confounders
from varqtl.stats.regression.least_squares import covariate_basis
from varqtl.stats.regression.prepared import Adjustment
from varqtl.stats.regression.related_donors import with_ancestry

_OF_TYPES = re.compile("celltype|subtype|cluster|annot|leiden|louvain|lineage")


def cells_file(directory: Path, condition: int) -> Path:
    return directory / f"cells-{condition:03d}.npy"


def write_plan(
    scan: Scan, inputs: ScanInputs, directory: Path
) -> tuple[list[Cohort], dict[str, Any]]:
    """Write a scan whose groups have all donors of their condition, even those who lack them.

    Return the cohorts of the conditions that can be tested, and facts.
    """
    store, entries, kept = scan.store, list[dict[str, Any]](), list[Cohort]()
    types, within, conditions = _conditions(store)
    units = store.units.assign(condition=store.units["group"].map(conditions))
    totals = units.groupby(["condition", "donor"], as_index=False)["n_cells"].sum()
    totals = totals.assign(
        group=totals["condition"], usable=totals["n_cells"] >= store.enough_cells
    )
    shared = [each for each in inputs.covariates if each.group is None]
    options = replace(inputs.options, group=(), pcs=None)
    untested = dict.fromkeys(conditions.index, "too_few_donors")
    for cohort in choose_cohorts(
        inputs.subjects.name, totals, set(inputs.samples), shared, options, False
    ):
        own = units[(units["condition"] == cohort.group) & units["donor"].isin(cohort.donors)]
        cells = own.pivot(index="group", columns="donor", values="n_cells")
        cells = cells.reindex(columns=cohort.donors)[cells.count(axis=1) >= MIN_DONORS].fillna(0)
        if cohort.status or len(cells) < 2:
            untested |= dict.fromkeys(cells.index, cohort.status or "alone")
            continue
        cells = cells.iloc[np.argsort(cells.sum(axis=1).to_numpy(), kind="stable")]
        untested = {name: why for name, why in untested.items() if name not in cells.index}
        if len(cells) == 2:  # Their two tests would be one.
            untested[cells.index[1]] = "the_larger_of_two"
        group, facts = _group(cohort, inputs, dict(_of_samples(store, own, cohort.donors)))
        write_array(cells.to_numpy(np.int64), cells_file(directory, len(entries)))
        entries.append(write_group(group, directory, len(entries)) | facts)
        entries[-1]["names"] = list(cells.index)
        kept.append(cohort)
    if not entries:
        raise InputError(
            f"{store.folder.name}: --abundance needs two groups that {MIN_DONORS} donors have"
            f"{f' in one level of {within[0]}' if within else ''}. Check --by."
        )
    plan = {name: scan.plan[name] for name in ("method", "window", "maf")}
    write_json(plan | {"groups": entries}, directory / "plan.json")
    return kept, {"types": types, "within": within, "conditions": entries, "untested": untested}


def _conditions(store: Store) -> tuple[str, list[str], pd.Series]:
    """Return the column of --by that has the cell types, the others, and each group's condition.

    That column is the finest whose name says so, or else the first. A column that follows from it,
    as a lineage does, is no condition.
    """
    columns, by = CellColumns(store), store.folder.require("fit")["by"]
    names, firsts = names_of([by] if by in columns.names() else by), store.groups
    labels = pd.DataFrame(index=[group.name for group in firsts])
    if len(names) == 1:
        return names[0], [], pd.Series("all", labels.index)
    for name in names:
        values = columns.read(name).iloc[[group.cells.start for group in firsts]]
        labels[name] = np.asarray(as_labels(values), object)
    likely = [name for name in names if _OF_TYPES.search(plain(name))] or names[:1]
    types = max(likely, key=lambda name: labels[name].nunique())
    within = [name for name in names if labels.groupby(types)[name].nunique().max() > 1]
    return types, within, labels[within].apply(lambda row: "_".join(row) or "all", axis=1)


def _of_samples(
    store: Store, units: pd.DataFrame, donors: list[str]
) -> Iterator[tuple[str, FloatArray]]:
    """Yield the confounders in which most donors' cells agree, such as pools, as donors' averages.

    The average of any other would follow the donor's mixture of cells, and absorb its QTLs.
    """
    places = np.full(len(store.units), -1)
    places[units.index] = pd.Index(donors).get_indexer(units["donor"])
    for name in store.options["confounders"]:
        cells = store.table("cells", ["unit", CONFOUNDER_PREFIX + name])
        owners = places[cells["unit"]]
        values, owners = cells.iloc[owners >= 0, 1], owners[owners >= 0]
        if values.groupby(owners).nunique().median() > 1:
            continue
        if isinstance(values.dtype, pd.CategoricalDtype):
            counts = values.groupby(owners).value_counts(normalize=True).unstack()
            yield name, counts.to_numpy(float)
        else:
            yield name, values.groupby(owners).mean().to_numpy(float)[:, None]


def _group(
    cohort: Cohort, inputs: ScanInputs, confounders: dict[str, FloatArray]
) -> tuple[ScanGroup, dict[str, Any]]:
    columns = pd.Index(list(inputs.samples)).get_indexer(cohort.donors)
    ancestry, families = inputs.relatives.among(columns)
    basis, taken, left = with_confounders(covariate_basis(cohort.covariates), confounders, 0)
    basis, _ = with_ancestry(basis, ancestry, 0)
    adjustments = {CELLS.name: Adjustment(basis, DonorCovariance(families=families))}
    facts = {"donors": len(columns), "dropped": cohort.dropped, "confounders": taken}
    group = ScanGroup(cohort.group, None, np.arange(len(columns)), columns, adjustments)
    return group, facts | {"confounders_left_out": left}
