"""Find each context that the user names, work out its kind, and check that it can be tested."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.contexts import spec as kinds
from varqtl.analyses.contexts.contrasts import Definition, contrasts_of
from varqtl.analyses.contexts.spec import ContextOptions
from varqtl.arrays import FloatArray
from varqtl.errors import InputError
from varqtl.options import STATED, names_of
from varqtl.readers.columns import as_labels, as_predictor, find_column, plain
from varqtl.readers.counts.embeddings import embedding_columns, read_embedding
from varqtl.readers.covariates import of_group
from varqtl.readers.files import examples
from varqtl.scan.cell_columns import CellColumns
from varqtl.scan.cells import Cells, Layout
from varqtl.scan.inputs import Donors, Subjects
from varqtl.scan.store import Store
from varqtl.stats.regression.covariates import MIN_DONORS
from varqtl.stats.traits.contexts.donors import MIN_DONORS_PER_SIDE
from varqtl.stats.traits.contexts.levels import MAX_LEVELS
from varqtl.stats.traits.kinds import BULK, DISPERSION, MEAN
from varqtl.stats.traits.methods import DEFAULT_METHOD


@dataclass(frozen=True)
class Columns:
    """The cells' columns, in the order of the `units`: from the store, or else from the input."""

    source: str
    units: pd.DataFrame  # group, donor, n_cells, usable
    names: list[str]
    read: Callable[[str], pd.Series]
    by: tuple[str, ...] = ()
    min_cells: int = 1
    hint: str = ""
    bulk: bool = False

    @classmethod
    def of(cls, source: Store | Cells | None, subjects: Subjects) -> "Columns":
        if isinstance(source, Cells):
            return cls._of_input(source, source.expected_layout)
        if (store := source) is None:
            hint = " With --phenotypes, a context is a column of --covariates."
            return cls(
                subjects.name, subjects.units, [], pd.DataFrame().__getitem__, hint=hint, bulk=True
            )
        columns, fit = CellColumns(store), store.folder.require("fit")
        by = names_of([fit["by"]] if fit["by"] in columns.names() else fit["by"])
        hint = (
            " An earlier varqtl made these fits, and kept no other column that varies within "
            "donors. To test one, run `varqtl fit` again, into a new folder."
        )
        return cls(
            store.folder.name,
            store.units,
            columns.names(),
            columns.read,
            by,
            store.enough_cells,
            "" if columns.complete else hint,
        )

    @classmethod
    def _of_input(cls, cells: Cells, layout: Layout) -> "Columns":
        counts, by = cells.counts, cells.table.by
        embeddings = embedding_columns(counts.pools)
        places = {c: (name, k) for name, own in embeddings.items() for k, c in enumerate(own)}

        def read(name: str) -> pd.Series:
            if name in places:
                key, k = places[name]
                return pd.Series(
                    read_embedding(counts.pools, key, k + 1, layout.order)[k], name=name
                )
            counts.refuse_partial_columns([name], "--context")
            return counts.cells[name].iloc[layout.order]

        names = [*counts.cells.columns.unique(), *places]
        by_names = names_of([by] if by and by in names else by)
        return cls(counts.name, layout.units, names, read, by_names, cells.options.enough_cells)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.units["n_cells"].to_numpy()))


def define_contexts(
    options: ContextOptions, columns: Columns, donors: Donors, scan: Mapping[str, Any]
) -> list[Definition]:
    """Return each context with its contrasts, given the options of the `scan`."""
    if scan["method"] != DEFAULT_METHOD:
        raise InputError(
            f"--context builds on the {DEFAULT_METHOD} traits, and this scan has --method "
            f"{scan['method']}. Scan without --method, with another --out."
        )
    traits = [BULK.name] if columns.bulk else scan["traits"]
    found = {
        each.name: each for each in (_define(n, options, columns, donors) for n in options.context)
    }
    references = _references(options.reference, list(found.values()))
    defined = []
    for context in found.values():
        possible = [MEAN, BULK] + [DISPERSION] * (context.kind != kinds.CELL_NUMBER)
        tested = [name for name in traits if name in [trait.name for trait in possible]]
        if not tested:
            what = "the mean" if context.kind == kinds.CELL_NUMBER else "mean and dispersion"
            raise InputError(
                f"--context {context.name} is {kinds.DESCRIPTIONS[context.kind]}, which is tested "
                f"for {what}. Add mean to --traits."
            )
        context = replace(context, traits=tested, reference=references.get(context.name))
        for stated in STATED:
            if plain(context.name) in map(plain, getattr(options, stated)):
                context = replace(context, stated=stated)
        if context.kind in kinds.OF_DONORS:
            values = np.where(columns.units["usable"], context.values, np.nan)
            context = replace(context, values=values)
        contrasts = contrasts_of(context, columns.units, donors.cohorts, columns.min_cells)
        if all(each.status for each in contrasts):
            raise InputError(_untestable(context, columns, max(each.donors for each in contrasts)))
        defined.append(replace(context, contrasts=contrasts))
    return defined


def _define(name: str, options: ContextOptions, columns: Columns, donors: Donors) -> Definition:
    tables = donors.covariate_names
    ours = [*columns.by, *tables]
    known = [*ours, *(c for c in columns.names if plain(c) not in map(plain, ours))]
    name = find_column(dict.fromkeys(known), name, columns.source, "--context", columns.hint)
    if name in columns.by:
        return _of_groups(name, columns)
    of_cells = name not in tables
    column = columns.read(name) if of_cells else _covariate(name, columns.units, donors)
    if of_cells:
        column = as_predictor(column, columns.source, options.categorical, options.numeric)
    values, levels = _coded(column)
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{columns.source}: --context {name} has {len(levels):,} levels ({examples(levels)}), "
            f"and the limit is {MAX_LEVELS}. Merge some, or give --numeric {name} for a quantity."
        )
    notes = _reading(name, values, levels)
    if of_cells:
        low, high = (pick.reduceat(values, columns.starts[:-1]) for pick in (np.fmin, np.fmax))
        if (low < high).any():
            kind = kinds.CELL_CATEGORY if levels else kinds.CELL_NUMBER
            return Definition(name, kind, values, levels, notes + _gaps(values, "cells"))
        values = low
    kind = kinds.DONOR_CATEGORY if levels else kinds.DONOR_NUMBER
    by_donor = pd.Series(values).groupby(columns.units["donor"].to_numpy()).max()
    return Definition(name, kind, values, levels, notes + _gaps(by_donor.to_numpy(), "donors"))


def _covariate(name: str, units: pd.DataFrame, donors: Donors) -> pd.Series:
    """Return a covariate by unit, as a table may give each group its own."""
    parts = [
        each.table[name].reindex(own["donor"]).set_axis(own.index)
        for group, own in units.groupby("group", sort=False)
        for each in of_group(donors.covariates, str(group))
        if name in each.table
    ]
    column = pd.concat(parts)
    column = column[~column.index.duplicated()].reindex(units.index)
    return column if column.dtype.kind == "f" else pd.Series(as_labels(column))


def _of_groups(name: str, columns: Columns) -> Definition:
    """Only groups that agree in the other columns of --by are set against each other."""
    labels = {
        each: np.asarray(as_labels(columns.read(each).iloc[columns.starts[:-1]]), object)
        if len(columns.by) > 1
        else columns.units["group"].to_numpy()
        for each in columns.by
    }
    values, levels = _coded(pd.Series(pd.Categorical(labels.pop(name))))
    families = pd.MultiIndex.from_arrays([np.zeros(len(values)), *labels.values()]).factorize()[0]
    return Definition(name, kinds.GROUPS, values, levels, [], families)


def _coded(column: pd.Series) -> tuple[FloatArray, list[str]]:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.to_numpy(float), []
    labels = column.cat.remove_unused_categories().cat
    return np.where(labels.codes < 0, np.nan, labels.codes), list(labels.categories)


def _reading(name: str, values: FloatArray, levels: list[str]) -> list[str]:
    if len(levels) > 2 and all(level.lstrip("-").isdigit() for level in levels):
        return [f"--numeric {name} makes it a number."]
    if not levels and (np.nan_to_num(values) % 1 == 0).all():
        return [f"--categorical {name} makes it a category."]
    return []


def _gaps(values: FloatArray, what: str) -> list[str]:
    missing = int(np.isnan(values).sum())
    return [f"Left out {missing:,} of {len(values):,} {what}, no value"] if missing else []


def _references(given: Any, contexts: list[Definition]) -> dict[str, str]:
    """Give each context its level of --reference: by name, by its turn, or as the one it has."""
    levels = {context.name: context.levels for context in contexts}
    every = [level for own in levels.values() for level in own]
    named, wanted = dict(given) if isinstance(given, Mapping) else {}, []
    for text in () if named else given or ():
        whole = text in every or text.partition("=")[2] in every
        for word in [text] if whole else [word.strip() for word in text.split(",")]:
            name, _, level = word.partition("=")
            if word not in every and level:
                named[name] = level
            else:
                wanted.append(word)
    found = {}
    for name, level in named.items():
        name = find_column(levels, name, "The list of --context", "--reference")
        found[name] = _level(level, [name], levels[name])
    rest = {name: own for name, own in levels.items() if own and name not in found}
    for level in wanted:
        _level(level, list(rest or levels), [each for own in rest.values() for each in own])
    in_turn = dict(zip(rest, wanted, strict=False))
    if len(wanted) == len(rest) and all(in_turn[name] in rest[name] for name in rest):
        return found | in_turn
    for name, own in rest.items():
        if len(fitting := [level for level in own if level in wanted]) > 1:
            raise InputError(
                f"--reference could give {name} the level {' or '.join(fitting)}. Say which, as in "
                f"--reference {name}={fitting[0]}."
            )
        found |= dict(zip([name], fitting, strict=False))
    return found


def _level(level: str, names: list[str], levels: list[str]) -> str:
    if level not in levels:
        remedy = f"Choose from {examples(levels, 20)}." if levels else "A number has none."
        raise InputError(f"--reference {level} is no level of {', '.join(names)}. {remedy}")
    return level


def _untestable(context: Definition, columns: Columns, donors: int) -> str:
    start = f"{columns.source}: --context {context.name}"
    if not np.nan_to_num(context.values - np.fmin.reduce(context.values)).any():
        return f"{start} has fewer than two values. Name another column."
    needs = {
        kinds.CELL_NUMBER: "in whose cells it varies",
        kinds.CELL_CATEGORY: f"with {columns.min_cells} cells or more in each of two levels",
        kinds.GROUPS: "that two scanned groups share",
        kinds.DONOR_NUMBER: "that have a value, and differ in it",
        kinds.DONOR_CATEGORY: f"that have a value, with {MIN_DONORS_PER_SIDE} on either side",
    }
    remedy = "Check the column." if context.kind != kinds.GROUPS else "Scan more groups."
    if context.kind in kinds.OF_DONORS:
        remedy = "If it names kinds of cells, fit with it as --by, or with --by none."
    return (
        f"{start} is {kinds.DESCRIPTIONS[context.kind]}. A test needs {MIN_DONORS} donors of a "
        f"group {needs[context.kind]}, and the most are {donors}. {remedy}"
    )
