"""Effects and standard errors by group, as the strong and the random sets that mashr takes."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from varqtl.exports.destination import Destination
from varqtl.exports.summary_statistics import nominal_part, tested_rows
from varqtl.folder.tables import write_tsv
from varqtl.results import Results
from varqtl.seeds import generator

# The random set holds about this many tests of each trait.
RANDOM_TESTS = 20_000
_TEST = ["gene_id", "variant"]


def export_mashr(
    results: Results, groups: Sequence[str], traits: Sequence[str], destination: Destination
) -> None:
    tested = tested_rows(results, groups, traits)
    if tested.empty:
        return
    strongest = tested.sort_values("neg_log_pvalue", ascending=False, kind="stable")
    strongest = strongest.drop_duplicates(["trait", "gene_id"])[["trait", *_TEST]]
    per_gene = -(-RANDOM_TESTS // tested["gene_id"].nunique())
    seed = results.folder.require("map")["seed"] or 0
    found: dict[str, list[pd.DataFrame]] = {"strong": [], "random": []}
    for index in range(len(results.scan.parts)):
        rows = nominal_part(results, index, groups, traits)[
            ["group", "trait", *_TEST, "beta", "se"]
        ]
        found["strong"].append(rows.merge(strongest))
        for gene, own in rows.groupby("gene_id"):
            drawn = generator(seed, gene, "mashr").permutation(sorted(set(own["variant"])))[
                :per_gene
            ]
            found["random"].append(own[own["variant"].isin(drawn)])
    for name, frames in found.items():
        for trait, rows in pd.concat(frames).groupby("trait"):
            for quantity in ("beta", "se"):
                wide = rows.pivot(index=_TEST, columns="group", values=quantity)
                tests = pa.array([f"{gene}:{variant}" for gene, variant in wide.index])
                table = pa.Table.from_arrays(
                    [tests, *(pa.array(wide[g]) for g in wide)], ["test", *wide]
                )
                write_tsv(
                    table,
                    destination.new(f"mashr.{trait}.{name}.{quantity}.tsv", "mashr", trait=trait),
                )
