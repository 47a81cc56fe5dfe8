"""Counts as a delimited table, with genes in rows and cells in columns."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from varqtl.errors import InputError
from varqtl.readers.annotation import SYMBOL_COLUMNS
from varqtl.readers.columns import first_column, parse_numbers, plain
from varqtl.readers.counts.blocks import Pool, fault_of, gene_table, in_memory, not_counts
from varqtl.readers.files import examples
from varqtl.readers.genes import count_ensembl
from varqtl.readers.tables import open_table


def from_table(path: Path) -> Pool:
    table = open_table(path)
    if count_ensembl(table.header) > len(table.header) / 2:
        raise InputError(
            f"{path}: has genes in its columns ({examples(table.header[1:])}). Transpose it, so "
            "that genes are rows and cells are columns."
        )
    n_labels = 2 if first_column(table.header[1:2], [*SYMBOL_COLUMNS, "name"]) else 1
    labels, blocks, notes = [], [], []
    for batch in table.batches():
        if (totals := batch.iloc[:, 0].map(plain).isin(["total", "sum", "grandtotal"])).any():
            batch = batch[~totals]
            notes = [f"The row of totals in {path} is left out."]
        values = parse_numbers(
            batch.iloc[:, n_labels:], f"{path} (read as counts of genes × cells)", whole=True
        )
        if (lacking := np.isnan(values).any(axis=1)).any():
            line = batch.index[lacking.argmax()]
            raise InputError(f"{path}: line {line} has an empty or NaN count. Give every count.")
        if fault := fault_of(values):
            raise not_counts(str(path), fault)
        labels.append(batch.iloc[:, :n_labels].to_numpy(object, copy=True))
        blocks.append(sparse.csr_array(values.astype(np.int32)))
    if not blocks:
        raise InputError(f"{path}: has a header but no genes. Export the table again.")
    cells = pd.DataFrame(index=table.header[n_labels:])
    genes = gene_table(*np.vstack(labels).T)
    return Pool(str(path), [path], cells, genes, in_memory(sparse.vstack(blocks, "csr").T), notes)
