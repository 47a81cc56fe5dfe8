"""Bulk phenotypes in BED, with tensorQTL's four leading columns or QTLtools' six."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from varqtl.arrays import FloatArray
from varqtl.errors import InputError
from varqtl.readers.annotation import find_tss
from varqtl.readers.columns import parse_numbers, plain, refuse_repeats
from varqtl.readers.files import examples
from varqtl.readers.genes import extents_of
from varqtl.readers.genome import Extents, build_of_file
from varqtl.readers.tables import Table, open_table

_PLACE = ["chromosome", "tss", "span"]


@dataclass(frozen=True)
class Phenotypes:
    """`values` has a row per gene, and a column for each sample of each group in turn."""

    name: str
    build: str | None
    notes: list[str]
    genes: pd.DataFrame
    samples: dict[str, list[str]]  # by group, both sorted
    values: FloatArray  # NaN for missing
    extents: Extents
    lacking: dict[str, pd.Index]  # by group, the genes that only other files have


def read_phenotypes(*paths: str | Path) -> Phenotypes:
    """Read one file as the group `all`, or several as groups that are named for them."""
    if len(paths) == 1:
        return _read_file(paths[0])
    files = {group: _read_file(path) for group, path in sorted(_named(paths).items())}
    rows = pd.concat(each.genes.assign(file=each.name) for each in files.values())
    places = rows.drop_duplicates(["gene_id", *_PLACE])
    if (moved := places[places["gene_id"].duplicated(keep=False)]).size:
        first, second, *_ = moved[moved["gene_id"] == moved["gene_id"].iloc[0]].itertuples()
        raise InputError(
            f"{second.file}: {second.gene_id} is at {second.chromosome}:{second.tss}, but at "
            f"{first.chromosome}:{first.tss} in {first.file}. Make all files from one annotation, "
            "with the same leading columns."
        )
    genes = places.drop(columns="file").reset_index(drop=True)
    ids, own = pd.Index(genes["gene_id"]), files.values()
    if len(ids) == len(rows):
        raise InputError(
            f"{files[min(files)].name}: none of its phenotypes is in another file. Several files "
            "are groups, such as tissues, with the same gene ids. Join files of different "
            "chromosomes into one."
        )
    return Phenotypes(
        ", ".join(each.name for each in own),
        next((each.build for each in own if each.build), None),
        list(dict.fromkeys(note for each in own for note in each.notes)),
        genes,
        {group: each.samples["all"] for group, each in files.items()},
        np.hstack([pd.DataFrame(each.values, each.genes["gene_id"]).reindex(ids) for each in own]),
        extents_of(genes),
        {group: ids.difference(each.genes["gene_id"]) for group, each in files.items()},
    )


def _named(paths: Sequence[str | Path]) -> dict[str, str | Path]:
    """Name each file without the endings that all share, or else by its folder."""
    plain = [re.sub(r"(\.(bed|tsv|txt|csv))?(\.b?gz)?$", "", Path(path).name) for path in paths]
    pieces = [name.split(".") for name in plain]
    while min(map(len, pieces)) > 1 and len({each[-1] for each in pieces}) == 1:
        pieces = [each[:-1] for each in pieces]
    for names in (map(".".join, pieces), (Path(path).absolute().parent.name for path in paths)):
        if len(named := dict(zip(names, paths, strict=True))) == len(paths):
            return named
    twice = paths[int(pd.Index(plain).duplicated().argmax())]
    raise InputError(
        f"{twice}: another file of --phenotypes has the same name, which names its group. Give "
        "each file once, under a name of its own."
    )


def _read_file(path: str | Path) -> Phenotypes:
    table = open_table(path)
    name = str(table.path)
    roles = _leading_columns(table)
    samples = table.header[len(roles) :]
    refuse_repeats(samples, name, "samples", "Keep one column for each sample.")
    intervals, values = [], []
    for batch in table.batches():
        intervals.append(batch.iloc[:, : len(roles)].set_axis(roles, axis=1).copy())
        values.append(parse_numbers(batch.iloc[:, len(roles) :], name))
    genes = find_tss(pd.concat(intervals), name, zero_based=True, spans=True)
    if genes["gene_id"].isna().any():
        raise InputError(f"{name}: line {genes['gene_id'].isna().idxmax()} has no id. Add one.")
    refuse_repeats(genes["gene_id"], name, "phenotype ids", "Keep one row for each phenotype.")
    build = build_of_file(table.path, table.preamble)
    genes = genes.reset_index(drop=True)
    notes = []
    if n_intervals := (genes["span"] > 0).sum():
        notes.append(
            f"{n_intervals:,} phenotypes are intervals without a strand. Their windows reach out "
            "from both ends, and tss_distance is from their start."
        )
    ordered, groups = np.vstack(values)[:, np.argsort(samples)], {"all": sorted(samples)}
    return Phenotypes(name, build, notes, genes, groups, ordered, extents_of(genes), {})


def _leading_columns(table: Table) -> list[str]:
    header = table.header
    _, first = next(table.rows(), (0, None))
    if first is None:
        raise InputError(f"{table.path}: has a header but no phenotypes. Export it again.")
    roles = ["chromosome", "start", "end", "gene_id"]
    if len(header) > 5 and (plain(header[5]) == "strand" or first[5].strip() in ("+", "-")):
        roles += ["group", "strand"]
    elif len(header) > 4 and plain(header[4]) == "strand":
        roles += ["strand"]
    if len(header) <= len(roles) or header[1].isdigit() or not first[1].strip()[:1].isdigit():
        raise InputError(
            f"{table.path}: is not a phenotype BED file; its header begins {examples(header, 5)}. "
            "Give a header, the columns chromosome, start, end and id, then a column per sample."
        )
    return roles
