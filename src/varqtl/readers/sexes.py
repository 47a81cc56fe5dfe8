"""The donors' sex, wherever an input states it. It serves only to check their cells."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from varqtl.arrays import FloatArray
from varqtl.readers.columns import as_ids
from varqtl.readers.genotypes import Genotypes
from varqtl.readers.genotypes.ploidy import sex_column


def stated_sexes(
    samples: Mapping[str, str], genotypes: Genotypes, tables: Iterable[pd.DataFrame]
) -> dict[str, FloatArray]:
    """Return, by source, 0, 1 or NaN for each donor of `samples`. Tables are indexed by donor."""
    found = {}
    if sexes := genotypes.parts[0].sexes:
        found["the list of samples"] = _two_codes(pd.Series(sexes)[list(samples.values())])
    for table in tables:
        if column := sex_column(table):
            found[f"the column {column}"] = _two_codes(table[column].reindex(list(samples)))
    return found


def _two_codes(values: pd.Series) -> FloatArray:
    """Number the two commonest labels. Any other, such as PLINK's 0, is unknown."""
    labels = as_ids(values)
    common = labels[labels != ""].value_counts().index[:2]
    return np.where(labels.isin(common), common.get_indexer(labels), np.nan)
