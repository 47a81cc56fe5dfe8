"""The genes that all pools share, and those that are left out."""

import numpy as np
import pandas as pd

from varqtl.errors import InputError
from varqtl.readers.columns import refuse_repeats
from varqtl.readers.counts.blocks import Pool
from varqtl.readers.files import examples
from varqtl.readers.genes import unversioned

_GENE_FEATURE = "Gene Expression"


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
