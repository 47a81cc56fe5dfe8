"""Joining pools: their names, the genes that they share, and their cells, each of them once.

With several files, the column `pool` names each cell's file, and a column that the run uses must be
in all of them. A gene that one file lacks gets the status `not_in_every_file`. An Ensembl id whose
version differs between files loses its version. Cells that two files both hold are refused.

Cells given twice are found by their barcodes and counts, where two files share a tenth of the
smaller one's barcodes. Renamed cells are not found.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from varqtl.arrays import IntArray
from varqtl.errors import InputError
from varqtl.readers.columns import (
    as_ids,
    as_labels,
    count_rows,
    first_column,
    plain,
    refuse_repeats,
)
from varqtl.readers.counts.blocks import Pool
from varqtl.readers.files import examples
from varqtl.readers.genes import unversioned

_SUFFIXES = r"(\.(gz|h5ad|h5|zarr|loom|mtx|tsv|csv|txt))+$"
_TOOL_NAMES = (
    r"[._-]?((sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces)(_h5)?|matrix)$"
    r"|^(outs|count|DGE|DGE_(un)?filtered)$"
)
_GENE_FEATURE = "Gene Expression"
_MIN_CELLS = 10
# Droplets of two pools share a few percent of their barcodes by chance.
_CHANCE = 0.1
BASES = "[ACGT]{12,}"
BARCODE_COLUMNS = [
    "barcode",
    "barcodes",
    "cell_barcode",
    "cell_id",
    "cell",
    "cell_name",
    "bc_wells",
]


def pool_names(pools: Sequence[Pool]) -> list[str]:
    """Name each pool by the last part of its path that tells it from the others."""
    parts = []
    for pool in pools:
        path = Path(pool.name).absolute()
        names = [re.sub(_TOOL_NAMES, "", re.sub(_SUFFIXES, "", part)) for part in path.parts]
        parts.append([name for name in reversed(names) if name])
    for names_at_depth in zip(*parts, strict=False):
        if len(set(names_at_depth)) == len(pools):
            return list(names_at_depth)
    return [pool.name for pool in pools]


def pool_of_cells(pools: Sequence[Pool]) -> pd.Categorical:
    codes = np.repeat(np.arange(len(pools)), [len(pool.cells) for pool in pools])
    return pd.Categorical.from_codes(codes, pool_names(pools))


def stack_cells(pools: Sequence[Pool], notes: list[str]) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return all cells and, for each column that a file lacks, the name of that file."""
    if len(pools) == 1:
        return pools[0].cells, {}
    tables = _spelt_alike([pool.cells for pool in pools])
    cells, lacking = pd.concat(tables), {}
    for name in cells:
        if without := [p.name for p, table in zip(pools, tables, strict=True) if name not in table]:
            lacking[name] = without[0]
        # Categories that differ between pools are lost in stacking.
        if all(isinstance(t[name].dtype, pd.CategoricalDtype) for t in tables if name in t):
            cells[name] = as_labels(cells[name])
    if first_column(cells, ["pool"]) is None:
        cells["pool"] = pool_of_cells(pools)
        notes.append(f"The column pool names each cell's file: {examples(pool_names(pools))}.")
    return cells, lacking


def _spelt_alike(tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Give each column its first spelling, unless some file has two columns spelt so."""
    spelt = {plain(name): name for table in reversed(tables) for name in table}
    for table in tables:
        names = table.columns.map(plain)
        for name in names[names.duplicated()]:
            spelt.pop(name, None)
    return [table.rename(columns=lambda name: spelt.get(plain(name), name)) for table in tables]


def barcode_column(table: pd.DataFrame) -> str | None:
    """Return the column that is named as barcodes are, or else one that looks like them."""
    alike = (name for name, values in table.head(1).items() if re.search(BASES, str(values.values)))
    return first_column(table, BARCODE_COLUMNS) or next(alike, None)


def are_numbers(names: pd.Index) -> bool:
    return all(name.isdigit() for name in names[:1000])


def is_gene(pool: Pool) -> np.ndarray:
    types = pool.genes["feature_type"].fillna("")
    # Other files use this column for the gene's biotype.
    if not types.isin([_GENE_FEATURE, "Antibody Capture", "Peaks"]).any():
        return np.ones(len(types), bool)
    return (types == _GENE_FEATURE).to_numpy()


def share_genes(pools: list[Pool], notes: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the genes that every pool has, and the rest: those are unknown in a pool, not zero."""
    for pool in pools:
        ids = pool.genes.loc[is_gene(pool), "gene_id"]
        if ids.empty or ids.isna().any() or (ids == "").any():
            raise InputError(f"{pool.name}: has no genes, or a gene with no id. Name every gene.")
        refuse_repeats(ids, pool.name, "gene ids", "Use unique ids, such as Ensembl's.")
    if len(pools) > 1:
        _drop_differing_versions(pools, notes)
    tables = [pool.genes.loc[is_gene(pool), ["gene_id", "symbol"]] for pool in pools]
    shared = tables[0]
    for pool, table in zip(pools, tables, strict=True):
        ids = table["gene_id"]
        shared = shared[shared["gene_id"].isin(ids)]
        if len(shared) < min(len(table), len(tables[0])) / 2:
            raise InputError(
                f"{pool.name}: shares only {len(shared):,} genes with the files before it. Its "
                f"genes begin {examples(ids)}, and theirs {examples(tables[0]['gene_id'])}. Give "
                "files with the same gene ids."
            )
    if others := max(len(p.genes) - len(t) for p, t in zip(pools, tables, strict=True)):
        notes.append(f"{others:,} features that are not genes, such as antibodies, are left out.")
    rest = pd.concat(tables).drop_duplicates("gene_id")
    rest = rest[~rest["gene_id"].isin(shared["gene_id"])].sort_values("gene_id")
    if len(rest):
        notes.append(
            f"{len(rest):,} genes that are not in every file of counts are left out: "
            f"{examples(rest['gene_id'])}."
        )
    return shared.reset_index(drop=True), rest.assign(reason="not_in_every_file")


def _drop_differing_versions(pools: list[Pool], notes: list[str]) -> None:
    """Rename in place the genes whose Ensembl version differs between pools."""
    ids = pd.concat([pool.genes["gene_id"] for pool in pools]).drop_duplicates()
    stems = unversioned(ids)
    stem_of = pd.Series(stems.to_numpy(), ids)[stems.duplicated(keep=False).to_numpy()]
    for pool in pools:
        # Two versions in one file are two genes, and only their full ids tell them apart.
        own = pool.genes["gene_id"].map(stem_of)
        stem_of = stem_of[~stem_of.isin(own[own.duplicated()])]
    if len(stem_of):
        for pool in pools:
            own = pool.genes["gene_id"].map(stem_of)
            pool.genes["gene_id"] = own.where(own.notna(), pool.genes["gene_id"])
        notes.append(
            f"{stem_of.nunique():,} genes have ids whose version differs between the files of "
            "counts, and are named without it."
        )


def refuse_copies(pools: Sequence[Pool], checksums: Callable[[Pool], IntArray]) -> None:
    """Refuse two files whose cells agree in name and counts. Only suspect files are read."""
    if len(pools) == 1:
        return
    names = [_names(pool) for pool in pools]
    sizes = np.array([len(each) for each in names])
    numbered = np.array([count_rows(each) for each in names])
    codes = pa.concat_arrays([_bases(each) for each in names]).dictionary_encode().indices
    cells = pd.DataFrame({"pool": np.repeat(np.arange(len(pools)), sizes), "name": codes})
    suspect = _shared(cells, "name", len(pools)) > _CHANCE * np.minimum.outer(sizes, sizes)
    suspect &= ~np.outer(numbered, numbered) | np.equal.outer(sizes, sizes)
    read = np.unique(np.nonzero(suspect))
    if not len(read):
        return
    cells = cells[cells["pool"].isin(read)]
    cells = cells.assign(counts=np.concatenate([checksums(pools[i]) for i in read]))
    # Counts that recur within a file, as in empty droplets, recur between files too.
    cells = cells.drop_duplicates(["pool", "counts"], keep=False)
    cells = cells.assign(cell=cells.groupby(["name", "counts"]).ngroup())
    same, namesakes = (_shared(cells, key, len(pools)) for key in ("cell", "name"))
    for first, second in np.argwhere((same >= _MIN_CELLS) & (same > namesakes / 2)):
        raise InputError(
            f"{pools[second].name}: {same[first, second]:,} of its cells are also in "
            f"{pools[first].name}, with the same barcodes and counts. Give each cell once."
        )


def _names(pool: Pool) -> pd.Index:
    column = barcode_column(pool.cells) if are_numbers(pool.cells.index) else None
    return pool.cells.index if column is None else as_ids(pool.cells[column])


def _bases(names: pd.Index) -> pa.Array:
    """Drop what tools put around a barcode."""
    texts = pa.array(names.to_numpy(object), pa.string())
    return pc.coalesce(pc.struct_field(pc.extract_regex(texts, f"(?P<bases>{BASES})"), 0), texts)


def _shared(cells: pd.DataFrame, key: str, n_pools: int) -> IntArray:
    """Return how many values of `key` each pair of pools shares, above the diagonal."""
    shape = (n_pools, cells[key].to_numpy().max(initial=0) + 1)
    has = sparse.csr_array((np.ones(len(cells), int), (cells["pool"], cells[key])), shape).sign()
    return np.triu((has @ has.T).toarray(), 1)
