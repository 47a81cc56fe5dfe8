"""Bulk phenotypes in BED, with tensorQTL's four leading columns or QTLtools' six."""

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


@dataclass(frozen=True)
class Phenotypes:
    """`values` has shape (genes, samples), with NaN for missing."""

    name: str
    build: str | None
    notes: list[str]
    genes: pd.DataFrame
    samples: list[str]
    values: FloatArray
    extents: Extents


def read_phenotypes(path: str | Path) -> Phenotypes:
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
    return Phenotypes(name, build, notes, genes, samples, np.vstack(values), extents_of(genes))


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
