"""Write the traits of each comparison, and test them once all genes are there."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.compare.composition import unit_scales
from varqtl.analyses.compare.foreign import foreign_parts, leaks_by_condition
from varqtl.analyses.compare.plan import Comparison
from varqtl.analyses.compare.stats import compare_genes
from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.folder.atomic import Parts, atomic, read_arrays
from varqtl.readers.cells import MIN_GENES_FOR_SUM
from varqtl.scan.store import Store
from varqtl.stats.regression.pvalues import qvalues
from varqtl.stats.traits.conditions import (
    compared_counts,
    compared_spreads,
    matched_numbers,
    scaled_means,
    scaled_spreads,
)
from varqtl.stats.traits.foreign import Foreign
from varqtl.stats.traits.kinds import KINDS, Trait
from varqtl.stats.traits.records import Records

SUFFIX = ".npz"
_IN_STEP = 0.05  # how closely size factors follow the ln sums of counts, if they are made from them


def write_partition(
    store: Store, comparisons: Sequence[Comparison], share: float, parts: Parts, partition: int
) -> None:
    """Write one partition's traits, with some arrays for each comparison that can be made."""
    arrays: dict[str, Any] = {}
    expression = store.expression(partition, contamination=share)
    foreign = cache(partial(_foreign_of, store, partition, share))
    sums = cache(partial(_sums_by_group, store, partition))
    for number, (group, cells) in enumerate(zip(store.groups, expression, strict=True)):
        for index, each in enumerate(comparisons):
            if each.group != group.name or not each.contrast:
                continue
            arrays[f"{index}.counts"] = counts = compared_counts(cells, each.units)
            arrays[f"{index}.spread"] = compared_spreads(cells, each.units, each.contrast.treated)
            if share:
                conditions = frozenset(store.units["condition"].iloc[group.units].iloc[each.units])
                compared = np.isin(np.arange(len(group.usable)), each.units)
                sizes = store.size_factors[group.cells][np.repeat(compared, np.diff(group.offsets))]
                molecules = counts["molecules"].sum(axis=1, dtype=float)
                arrays[f"{index}.foreign"] = foreign_parts(foreign(conditions), molecules, sizes)
                if len(store.groups) > 1:
                    (reference,) = conditions - {each.level}
                    both = sums(reference, each.level)
                    arrays[f"{index}.leaks"] = leaks_by_condition(*both, share, number)
    with atomic(parts.part(partition, SUFFIX)) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def _foreign_of(store: Store, partition: int, share: float, conditions: frozenset[str]) -> Foreign:
    """Take the cells of all groups in some conditions, as the pools of others cannot reach them."""
    kept = np.repeat(store.units["condition"].isin(conditions).to_numpy(), store.units["n_cells"])
    counts = store.counts(partition)
    counts = counts.with_counts(counts.counts * kept[counts.cells])
    return Foreign.of(share, counts, store.size_factors[kept])


def _sums_by_group(store: Store, partition: int, *sides: str) -> tuple[FloatArray, FloatArray]:
    """Return the molecules (genes, groups, conditions), and the sums of size factors."""
    units, (indptr, cells, counts) = store.units, store.counts(partition)
    side = pd.Index(sides).get_indexer(units["condition"])
    n = 2 * len(store.groups)
    codes = np.where(side < 0, n, 2 * pd.factorize(units["group"])[0] + side)
    codes = np.repeat(codes, units["n_cells"])
    genes = (slice(*bounds) for bounds in pairwise(indptr))
    molecules = np.array([np.bincount(codes[cells[own]], counts[own], n)[:n] for own in genes])
    sizes = np.bincount(codes, store.size_factors, n)[:n].astype(float)
    return molecules.astype(float).reshape(len(molecules), -1, 2), sizes.reshape(-1, 2)


def cells_for_spread(offsets: IntArray, comparison: Comparison) -> IntArray:
    """Return how many of each compared unit's cells its variance and dispersion come from."""
    assert comparison.contrast
    return matched_numbers(np.diff(offsets)[comparison.units], comparison.contrast.treated)


def comparison_rows(
    store: Store,
    parts: Parts,
    traits: Sequence[str],
    scaling: bool,
    numbered: tuple[int, Comparison],
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return a row for each trait and gene of one comparison, and one for each of its units."""
    index, comparison = numbered
    names = {"group": comparison.group, "level": comparison.level}
    rows = store.genes[["gene_id", "symbol"]].reset_index(drop=True).assign(**names)
    if (contrast := comparison.contrast) is None:
        return pd.concat(rows.assign(trait=t, status=comparison.status) for t in traits), None
    arrays = _read(store, parts, index)
    counts = arrays["counts"]
    found = None
    if scaling and _needs_scaling(store, counts, contrast.treated):
        found = unit_scales(contrast, counts)
    scales = np.ones(len(comparison.units)) if found is None else found
    if (leaks := arrays.get("leaks")) is not None:
        leaks = leaks / [scales[side].mean() for side in (~contrast.treated, contrast.treated)]
    tests = []
    for trait in (KINDS[name] for name in traits):
        if trait.of_spread:
            records = scaled_spreads(arrays["spread"], scales)
        else:
            records = scaled_means(counts, contrast.treated, scales)
        own = _test(store, comparison, records, trait, arrays.get("foreign"), leaks)
        tests.append(rows.assign(trait=trait.name).join(own))
    units = {"unit": comparison.units, "scale": np.nan if found is None else found}
    return pd.concat(tests), pd.DataFrame(names | units | {"design": list(contrast.design)})


def _needs_scaling(store: Store, counts: Records, treated: BoolArray) -> bool:
    """Tell whether the size factors are the library's size, and the genes stand for all.

    Most genes of a chosen panel may truly change, and other size factors are the user's scaling.
    """
    sums, sizes = counts["molecules"].sum(axis=0, dtype=float), np.median(counts["exposure"], 0)
    if store.sizes_are_totals:
        return len(counts) >= MIN_GENES_FOR_SUM or bool(sums.sum() > sizes.sum() / 2)
    first, second = (sums[side].sum() / sizes[side].sum() for side in (treated, ~treated))
    return len(counts) >= MIN_GENES_FOR_SUM and bool(abs(first - second) < _IN_STEP * first)


def _read(store: Store, parts: Parts, index: int) -> dict[str, Any]:
    blocks: dict[str, list[Any]] = {}
    for partition in range(store.n_partitions):
        own = read_arrays(parts.part(partition, SUFFIX), f"{index}.")
        for name in own.keys() & {"counts", "spread", "foreign", "leaks"}:
            blocks.setdefault(name, []).append(own[name])
    return {name: np.vstack(each) for name, each in blocks.items()}


def _test(
    store: Store,
    comparison: Comparison,
    records: Records,
    trait: Trait,
    *foreign: FloatArray | None,
) -> pd.DataFrame:
    assert comparison.contrast
    design, units = store.designs[comparison.group], comparison.units
    n_cells = np.diff(design.offsets)[units]
    if trait.of_spread:
        n_cells = cells_for_spread(design.offsets, comparison)
    shared_errors = design.shared_errors()[units]
    status, genes, tests = compare_genes(
        comparison.contrast, records, trait, n_cells, shared_errors, *foreign
    )
    found = pd.DataFrame(tests._asdict(), genes).dropna()
    found["qvalue"] = qvalues(found["pvalue"].to_numpy())
    return found.reindex(range(len(records))).assign(status=status.astype(object))
