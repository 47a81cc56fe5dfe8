"""Read the table that --pairs names."""

from pathlib import Path

import pandas as pd

from varqtl.errors import InputError
from varqtl.readers.columns import as_ids
from varqtl.readers.files import examples
from varqtl.readers.genes import unversioned
from varqtl.readers.tables import open_table

_NAMES = ["gene_id", "partner_id"]


def read_pairs(source: str | Path | pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    """Return each pair's `gene_id` and `partner_id`. A name that the study lacks stays as it is.

    The pairs are in the first two columns that hold other genes, by id or by symbol.
    """
    ids = genes["gene_id"].astype(object)
    forms = pd.concat([ids, unversioned(ids), genes["symbol"].dropna()]).astype(object)
    meanings = pd.Series(ids[forms.index].to_numpy(), forms.to_numpy())
    known = meanings[~meanings.index.duplicated()]

    def found(names: pd.Series) -> pd.Series:
        return names.map(known).combine_first(unversioned(names).astype(object).map(known))

    if isinstance(source, pd.DataFrame):
        name, frame = "The data frame of pairs", source
    else:
        name, table = str(source), open_table(source)
        if found(pd.Series(table.header, dtype=object)).notna().any():
            table = table.without_header([str(number) for number in range(len(table.header))])
        frame = table.frame()
    if set(_NAMES) <= set(frame.columns):
        frame = frame[_NAMES]
    chosen: list[pd.Series] = []
    for _, column in frame.items():
        names = pd.Series(as_ids(column), dtype=object)
        own = found(names)
        if len(chosen) < 2 and own.notna().any() and all((own == c).mean() < 0.5 for c in chosen):
            _refuse_shared_symbols(names[~names.isin(ids)], meanings, name)
            chosen.append(own.combine_first(names))
    if len(chosen) < 2:
        raise InputError(
            f"{name}: has no two columns of this study's genes, which begin {examples(ids)}. Its "
            f"first row is {examples(frame.iloc[0] if len(frame) else [])}. Give --pairs a table "
            "with one pair on each row, by id or by symbol."
        )
    pairs = pd.DataFrame(dict(zip(_NAMES, chosen, strict=True)))
    wrong = (pairs["gene_id"] == pairs["partner_id"]) | (pairs.fillna("") == "").any(axis=1)
    if wrong.any():
        raise InputError(
            f"{name}: the row {examples(frame.iloc[wrong.argmax()])} does not have two different "
            "genes. Remove it; a gene's covariance with itself is its dispersion."
        )
    return pairs.drop_duplicates(ignore_index=True)


def _refuse_shared_symbols(names: pd.Series, meanings: pd.Series, source: str) -> None:
    counts = meanings[meanings.index.isin(names)].groupby(level=0).nunique()
    if len(shared := counts.index[counts > 1]):
        raise InputError(
            f"{source}: {shared[0]} is the symbol of several genes "
            f"({examples(meanings[shared[0]].unique())}). Give the id of the one that you mean."
        )
