"""Account for every variant that was read and every gene, from the tables that list them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from varqtl.folder.columns import VARIANT

_SITE = [column.name for column in VARIANT]
_THRESHOLDS = {
    "below_maf": "a minor allele frequency under {maf:g}",
    "failed_filter": "a FILTER other than PASS",
    "one_genotype": "one genotype in all donors",
    "mostly_missing": "over half of the calls missing",
    "below_min_r2": "an imputation r² under {min_r2:g}",
}


def reason_of(name: str, options: Mapping[str, Any]) -> str:
    """Put a reason for dropping a variant into words, with its threshold."""
    return _THRESHOLDS.get(name, name.replace("_", " ")).format_map(options)


def variant_account(dropped: Path, n_kept: int, groups: Sequence[str]) -> dict[str, Any]:
    """Count the rows of the dropped variants, given how many variants some scanned group kept.

    A group tests the variants that were `read`, less those left out `everywhere` and its own.
    `listed` are those that any group left out.
    """
    everywhere: Counter[str] = Counter()
    own: dict[str, Counter[str]] = defaultdict(Counter)
    collinear = kept_by_none = in_some = 0
    for file in sorted(dropped.glob("part-*")):
        table = pq.ParquetFile(file).read()
        # Most files name no group, and pandas would take longer over each than its decoding took.
        if table["group"].null_count == len(table):
            everywhere.update(table["reason"].to_pylist())
            continue
        rows = table.to_pandas(strings_to_categorical=True)
        of_gene, of_group = rows["gene_id"].notna(), rows["group"].notna()
        collinear += int(of_gene.sum())
        everywhere.update(rows.loc[~of_group & ~of_gene, "reason"])
        rows = rows[of_group & ~of_gene]
        for (group, reason), n in rows.groupby(["group", "reason"], observed=True).size().items():
            own[group][reason] += n
        # Groups can all drop a variant, each for its own reason.
        sizes = rows.groupby(_SITE, observed=True, dropna=False).size()
        in_some += len(sizes)
        kept_by_none += int((sizes // max(len(groups), 1)).sum())
    return {
        "read": n_kept + everywhere.total() + kept_by_none,
        "everywhere": dict(everywhere.most_common()),
        "groups": {group: dict(own[group].most_common()) for group in groups},
        "listed": everywhere.total() + in_some,
        "collinear": collinear,
    }


def gene_account(table: Path) -> dict[str, dict[str, int]]:
    """Count each trait's genes by status. A gene is `tested` if any group tested it."""
    names = ["trait", "gene_id", "status"]
    rows = pq.read_table(table, columns=names, read_dictionary=names).to_pandas()
    tally = rows.groupby(names, observed=True).size().rename("n").reset_index()
    # Else it has the status that most groups gave it.
    tally = tally.assign(tested=tally["status"] == "tested").sort_values(["tested", "n"])
    genes = tally.drop_duplicates(names[:2], keep="last").astype({"status": object})
    return {
        trait: genes.loc[genes["trait"] == trait, "status"].value_counts().to_dict()
        for trait in pd.unique(rows["trait"])
    }
