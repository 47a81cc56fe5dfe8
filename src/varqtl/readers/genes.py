"""Finding each gene of the counts in an annotation, by id or by symbol.

Genes are matched by id, then by Ensembl id without its version, then as a symbol. A main chromosome
wins over a patch, and X over Y. A symbol with several positions gets the status
`ambiguous_in_annotation`; an id with several in a table is refused.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from varqtl.errors import InputError
from varqtl.readers.annotation import Annotation, read_annotation
from varqtl.readers.files import examples
from varqtl.readers.genome import Extents, find_numbering, last_positions, rename_chromosomes

_LOCATION = ["chromosome", "tss", "strand", "problem"]
_ENSEMBL = r"ENS[A-Z]*\d+"
_MAIN_CHROMOSOME = r"\d+|X|Y|MT"


@dataclass(frozen=True)
class GeneLocations:
    """`table` has a row for each gene asked for. Its chromosomes have their plain names."""

    name: str
    build: str | None
    notes: list[str]
    table: pd.DataFrame
    extents: Extents


def locate_genes(source: str | Path | pd.DataFrame, genes: pd.DataFrame) -> GeneLocations:
    annotation = read_annotation(source)
    known = annotation.genes.reset_index(drop=True)
    ids = genes["gene_id"].astype(object).reset_index(drop=True)
    symbols = genes.reindex(columns=["symbol"])["symbol"].astype(object).reset_index(drop=True)

    matches = {"id": _look_up(ids, known["gene_id"], known, annotation)}
    rest = ids.drop(matches["id"].index)
    matches["id without its version"] = _look_up(
        unversioned(rest), unversioned(known["gene_id"]), known, annotation
    )
    rest = rest.drop(matches["id without its version"].index)
    matches["symbol"] = _look_up(rest, known["symbol"], known)
    # A symbol may have moved to another gene, so it stands in for an id only where ids are no use.
    if all(match.empty for match in matches.values()):
        names = known["symbol"].astype("string").fillna(known["gene_id"].astype("string"))
        matches["symbol"] = _look_up(symbols, names, known)
    matches = {rule: match for rule, match in matches.items() if len(match)}
    if not matches:
        raise InputError(
            f"{annotation.name}: has none of the genes of the counts. Those begin {examples(ids)}; "
            f"the file's begin {examples(known['gene_id'].dropna())}. Give an annotation with the "
            "same kind of ids or symbols."
        )

    found = pd.concat([match.astype(object) for match in matches.values()])
    table = found.reindex(ids.index).astype({"tss": "Int64"})
    table.loc[~ids.index.isin(found.index), "problem"] = "not_in_annotation"
    table["symbol"] = symbols.where(symbols.notna(), table["symbol"])
    table.insert(0, "gene_id", ids)
    table["span"] = 0
    notes = [
        f"{len(match):,} of {len(ids):,} genes are matched to {annotation.name} by {rule}."
        for rule, match in matches.items()
        if rule != "id"
    ]
    return GeneLocations(annotation.name, annotation.build, notes, table, extents_of(known))


def count_ensembl(names: Iterable[object]) -> int:
    """Count Ensembl ids. A symbol, such as ENSA, may begin as they do."""
    return sum(bool(re.match(_ENSEMBL, str(name))) for name in names)


def unversioned(ids: pd.Series) -> pd.Series:
    """Strip versions from Ensembl ids only: in a symbol such as AC004556.1 the suffix matters.

    _PAR_Y stays, since it names the copy on Y, which has counts of its own.
    """
    pattern = rf"^({_ENSEMBL})\.\d+(?:_\d+)?(_PAR_Y)?$"
    return ids.astype("string").str.replace(pattern, r"\1\2", regex=True)


def extents_of(genes: pd.DataFrame) -> Extents:
    return last_positions(genes.dropna(subset="tss").groupby("chromosome")["tss"].max().items())


def _look_up(
    wanted: pd.Series, keys: pd.Series, known: pd.DataFrame, strict: Annotation | None = None
) -> pd.DataFrame:
    """Return the symbol and location of each wanted key that is known, under the same index."""
    rows = known[["symbol", *_LOCATION]].assign(key=keys.astype(object))
    rows = rows[keys.isin(wanted.dropna())].drop_duplicates(["key", "chromosome", "tss"])
    # Genes recur on patches and haplotypes, and those of the pseudoautosomal regions on Y.
    numbering = find_numbering(extents_of(known), {})
    chromosome = rename_chromosomes(rows["chromosome"], numbering).astype("string").fillna("")
    on_x = rows["key"].isin(rows["key"][chromosome == "X"])
    rank = 2 * chromosome.str.fullmatch(_MAIN_CHROMOSOME).astype(int)
    rank -= (on_x & (chromosome == "Y")).astype(int)
    rows = rows[rank == rank.groupby(rows["key"]).transform("max")]
    repeated = rows["key"].duplicated(keep=False)
    if strict and strict.is_table and repeated.any():
        raise InputError(
            f"{strict.name}: has duplicate gene ids with different positions: "
            f"{examples(rows['key'][repeated].unique())}. Keep one row for each gene."
        )
    rows = rows.astype(object)
    rows.loc[repeated, _LOCATION] = [None, None, None, "ambiguous_in_annotation"]
    rows = rows.drop_duplicates("key").set_index("key")
    wanted = wanted[wanted.isin(rows.index)]
    return rows.loc[wanted.to_numpy(object)].set_axis(wanted.index)
