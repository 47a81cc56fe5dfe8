"""Write the traits of each comparison, and test them once all genes are there."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from varqtl.analyses.compare.plan import Comparison
from varqtl.analyses.compare.stats import compare_genes
from varqtl.arrays import IntArray
from varqtl.folder.atomic import Parts, atomic
from varqtl.scan.store import Store
from varqtl.stats.regression.pvalues import qvalues
from varqtl.stats.traits.conditions import compared_means, compared_spreads, matched_numbers
from varqtl.stats.traits.kinds import KINDS, Trait
from varqtl.stats.traits.records import Records

SUFFIX = ".npz"


def write_partition(
    store: Store, comparisons: Sequence[Comparison], share: float, parts: Parts, partition: int
) -> None:
    """Write one partition's traits, with two arrays for each comparison that can be made."""
    arrays: dict[str, Any] = {}
    expression = store.expression(partition, contamination=share)
    for group, cells in zip(store.groups, expression, strict=True):
        for index, each in enumerate(comparisons):
            if each.group == group.name and each.contrast:
                arrays[f"{index}.mean"] = compared_means(cells, each.units, each.contrast.treated)
                arrays[f"{index}.spread"] = compared_spreads(
                    cells, each.units, each.contrast.treated
                )
    with atomic(parts.part(partition, SUFFIX)) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def cells_for_spread(offsets: IntArray, comparison: Comparison) -> IntArray:
    """Return how many of each compared unit's cells its variance and dispersion come from."""
    assert comparison.contrast
    return matched_numbers(np.diff(offsets)[comparison.units], comparison.contrast.treated)


def comparison_rows(
    store: Store, parts: Parts, traits: Sequence[str], numbered: tuple[int, Comparison]
) -> pd.DataFrame:
    """Return a row for each trait and gene of one comparison."""
    index, comparison = numbered
    rows = store.genes[["gene_id", "symbol"]].reset_index(drop=True)
    rows = rows.assign(group=comparison.group, level=comparison.level)
    if comparison.status:
        return pd.concat(rows.assign(trait=trait, status=comparison.status) for trait in traits)
    tests = (
        _test(store, comparison, _read(store, parts, index, KINDS[t]), KINDS[t]) for t in traits
    )
    return pd.concat(rows.assign(trait=t).join(each) for t, each in zip(traits, tests, strict=True))


def _read(store: Store, parts: Parts, index: int, trait: Trait) -> Records:
    blocks = []
    for partition in range(store.n_partitions):
        with np.load(parts.part(partition, SUFFIX)) as file:
            blocks.append(file[f"{index}.{'spread' if trait.of_spread else 'mean'}"])
    return np.vstack(blocks)


def _test(store: Store, comparison: Comparison, records: Records, trait: Trait) -> pd.DataFrame:
    assert comparison.contrast
    design, units = store.designs[comparison.group], comparison.units
    n_cells = np.diff(design.offsets)[units]
    if trait.of_spread:
        n_cells = cells_for_spread(design.offsets, comparison)
    shared_errors = design.shared_errors()[units]
    status, genes, tests = compare_genes(
        comparison.contrast, records, trait, n_cells, shared_errors
    )
    found = pd.DataFrame(tests._asdict(), genes).dropna()
    found["qvalue"] = qvalues(found["pvalue"].to_numpy())
    return found.reindex(range(len(records))).assign(status=status.astype(object))
