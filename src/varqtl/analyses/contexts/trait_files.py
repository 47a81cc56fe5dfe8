"""Make a context's traits for all genes: a value per contrast and scanned donor."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from varqtl.analyses.contexts import spec as kinds
from varqtl.analyses.contexts.context import Context, Contrast
from varqtl.folder.atomic import Parts, write_array
from varqtl.folder.executors import Executor
from varqtl.scan.opened import TRAIT_SUFFIX
from varqtl.scan.store import Group
from varqtl.stats.traits.contexts.donors import DonorContext, on_one_scale
from varqtl.stats.traits.contexts.levels import differences, level_moments
from varqtl.stats.traits.contexts.responses import Fields
from varqtl.stats.traits.contexts.slopes import slope_traits
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.foreign import Foreign
from varqtl.stats.traits.kinds import BULK
from varqtl.stats.traits.records import pack


def write_traits(context: Context, executor: Executor) -> None:
    """Write whatever of a context's traits is still missing."""
    parts, scan = Parts(context.path / "traits").start(), context.scan
    count = 1 if BULK.name in context.plan["traits"] else scan.store.n_partitions
    task, label = (
        partial(_write_partition, context, parts),
        f"Making the traits for {context.plan['name']}",
    )
    executor.complete(task, range(count), partial(parts.part, suffix=TRAIT_SUFFIX), label)
    parts.finish()


def _write_partition(context: Context, parts: Parts, partition: int) -> None:
    precision = np.float64 if BULK.name in context.plan["traits"] else np.float32
    with np.errstate(divide="ignore", invalid="ignore"):  # NaN marks what a donor cannot show.
        records = [
            pack(each, precision) for each in _MAKERS[context.plan["kind"]](context, partition)
        ]
    write_array(np.hstack(records), parts.part(partition, TRAIT_SUFFIX))


def _groups(context: Context, partition: int) -> Iterator[tuple[Group, Expression, list[Contrast]]]:
    """Yield each group that has contrasts to test, with the cells of its scanned donors in use."""
    scan, tested = context.scan, [context.contrasts[index] for index in context.tested]
    groups = [g for g in scan.store.groups if any(each.group == g.name for each in tested)]
    for group, cells in zip(groups, scan.expression(partition, groups), strict=True):
        yield group, cells, [each for each in tested if each.group == group.name]


def _scanned(context: Context, group: Group, fields: Fields) -> Fields:
    units = context.scan.group(group.name).units - group.units.start
    return {name: values[:, units] for name, values in fields.items()}


def _slopes(context: Context, partition: int) -> Iterator[Fields]:
    for group, cells, _ in _groups(context, partition):
        yield _scanned(context, group, slope_traits(cells, context.axes[group.name], cells.foreign))


def _level_differences(context: Context, partition: int) -> Iterator[Fields]:
    store, share = context.scan.store, context.scan.plan["contamination"]
    codes, min_cells = range(len(context.plan["levels"])), store.enough_cells
    # Levels may have shared their droplets' soup, or each may have had its own.
    apart: list[list[Foreign]] = [[] for _ in codes]
    if share:
        counts = store.counts(partition)
        for code in codes:
            inside = context.values == code
            apart[code] = [Foreign.of(share, counts.among(inside), store.size_factors[inside])]
    for group, cells, contrasts in _groups(context, partition):
        moments, pooled = {}, [cells.foreign] if cells.foreign else []
        for code in {code for each in contrasts for code in each.codes}:
            inside = context.values[group.cells] == code
            if (found := level_moments(cells, inside, min_cells, pooled + apart[code])) is not None:
                moments[code] = _scanned(context, group, found)
        for level, *others in (each.codes for each in contrasts):
            yield differences(moments[level], [moments[c] for c in others if c in moments])


def _group_differences(context: Context, partition: int) -> Iterator[Fields]:
    scan, contrasts = context.scan, [context.contrasts[index] for index in context.tested]
    numbers = sorted({number for each in contrasts for number in each.codes})
    groups, moments = [scan.store.groups[number] for number in numbers], {}
    for number, group, cells in zip(
        numbers, groups, scan.expression(partition, groups), strict=True
    ):
        everyone, pooled = (
            np.ones(cells.offsets[-1], bool),
            [cells.foreign] if cells.foreign else [],
        )
        found = level_moments(cells, everyone, 1, pooled)
        assert found is not None
        moments[number] = _scanned(context, group, found)
    for level, *others in (each.codes for each in contrasts):
        aligned = []
        for other in others:
            places = pd.Index(scan.groups[other].columns).get_indexer(scan.groups[level].columns)
            aligned.append(
                {n: np.where(places < 0, np.nan, v[:, places]) for n, v in moments[other].items()}
            )
        yield differences(moments[level], aligned)


def _rescaled(context: Context, partition: int) -> Iterator[Fields]:
    scan, records = context.scan, context.scan.partition(partition)
    share, soup = scan.plan["contamination"], None
    if share:
        # A droplet of any group holds this many foreign molecules, at the most.
        soup = share * records["molecules"].sum(axis=1, dtype=float) / len(scan.store.size_factors)
    for contrast in (context.contrasts[index] for index in context.tested):
        units = scan.group(contrast.group).units
        donors = DonorContext.of(context.values[units], contrast.codes, contrast.sd)
        if BULK.name in context.plan["traits"]:
            fields = {BULK.name: records[BULK.name][:, units[donors.members]]}
        else:
            group = scan.store.group(contrast.group)
            own = {n: records[n][:, group.units].astype(float) for n in records.dtype.names or ()}
            own["depth"] = scan.store.units["median_depth"].to_numpy()[None, group.units]
            per_cell = own["molecules"].sum(axis=1) / group.offsets[-1]
            members = units[donors.members] - group.units.start
            fields = on_one_scale(own, members, donors, None if soup is None else soup / per_cell)
        whole = {name: np.full((len(records), len(units)), np.nan) for name in fields}
        for name, values in fields.items():
            whole[name][:, donors.members] = values
        yield whole


_MAKERS: dict[str, Callable[[Context, int], Iterator[Fields]]] = {
    kinds.CELL_NUMBER: _slopes,
    kinds.CELL_CATEGORY: _level_differences,
    kinds.GROUPS: _group_differences,
    kinds.DONOR_NUMBER: _rescaled,
    kinds.DONOR_CATEGORY: _rescaled,
}
