"""Nominal statistics as indexed text, with the eQTL Catalogue's columns and what coloc needs.

They lack `r2` and `median_tpm`, which varqtl does not know. `variant` is `chr1_123_A_G`, `type` is
`SNP`, `INDEL` or `OTHER` (such as `AC>GT` or `<DEL>`), and `rsid` is the id from your genotypes. No
value is missing, and no site comes twice for a gene. The index is `.tbi`, or `.csi` for positions
past 2²⁹.
"""

import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from itertools import takewhile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from varqtl.analyses.cis.spec import NOMINAL
from varqtl.exports.destination import Destination, indexed_text, with_prefix
from varqtl.folder.atomic import part_name
from varqtl.results import Results

HEADER = [
    "molecular_trait_id",
    "chromosome",
    "position",
    "ref",
    "alt",
    "variant",
    "ma_samples",
    "maf",
    "pvalue",
    "beta",
    "se",
    "type",
    "ac",
    "an",
    "molecular_trait_object_id",
    "gene_id",
    "rsid",
    "neg_log_pvalue",
    "n",
    "sd_y",
]
_SITE = ["position", "ref", "alt", "gene_id"]


def tested_rows(results: Results, groups: Sequence[str], traits: Sequence[str]) -> pd.DataFrame:
    qtls = results.qtls
    return qtls[
        (qtls["status"] == "tested") & qtls["group"].isin(groups) & qtls["trait"].isin(traits)
    ]


def nominal_part(
    results: Results, part: int, groups: Sequence[str], traits: Sequence[str]
) -> pd.DataFrame:
    rows = pq.ParquetFile(results.file(NOMINAL) / part_name(part)).read().to_pandas()
    return rows[rows["group"].isin(groups) & rows["trait"].isin(traits)]


def export_summary_statistics(
    results: Results,
    stems: dict[str, str],
    traits: Sequence[str],
    chr_prefix: bool,
    destination: Destination,
) -> None:
    tested = tested_rows(results, list(stems), traits)
    spreads = {
        key: rows.set_index("gene_id")["sd_y"] for key, rows in tested.groupby(["group", "trait"])
    }
    paths = {
        (g, t): destination.new(f"{stems[g]}.{t}.sumstats.tsv.gz", "sumstats", g, t)
        for g, t in spreads
    }
    repeats: Counter[tuple[str, str]] = Counter()
    with ExitStack() as stack:
        index = {"seq_col": 1, "start_col": 2, "end_col": 2, "line_skip": 1}
        writers = {
            key: stack.enter_context(indexed_text(path, HEADER, **index))
            for key, path in paths.items()
        }
        for chunk in _in_genome_order(results, list(stems), traits):
            for key, rows in chunk.groupby(["group", "trait"]):
                distinct = rows.sort_values(_SITE, kind="stable").drop_duplicates(_SITE)
                repeats[key] += len(rows) - len(distinct)
                writers[key](_catalogue_rows(distinct, spreads[key], chr_prefix))
    for key, count in (+repeats).items():
        destination.note(
            paths[key], f"{count:,} rows that repeat a site and its alleles are left out."
        )


def _in_genome_order(
    results: Results, groups: list[str], traits: Sequence[str]
) -> Iterator[pd.DataFrame]:
    """Yield the nominal rows in chunks that, unlike the parts, do not overlap."""
    parts, window = results.scan.parts, results.scan.plan["window"]
    held: list[pd.DataFrame] = []
    for index, genes in enumerate(parts):
        rows = pd.concat([*held, nominal_part(results, index, groups, traits)])
        following = parts[index + 1][0] if index + 1 < len(parts) else None
        reach = np.inf
        if following is not None and following.chromosome == genes[0].chromosome:
            reach = following.tss - window
        held = [rows[rows["position"] >= reach]]
        yield rows[rows["position"] < reach]


@lru_cache(maxsize=4096)
def variant_type(ref: str, alt: str) -> str:
    """Return SNP, INDEL or OTHER, by what is left once the bases at both ends are matched."""
    ref, alt = ref.upper(), alt.upper()
    if not set(ref + alt) <= set("ACGTN"):
        return "OTHER"
    if len(ref) == len(alt):
        return "SNP" if sum(map(operator.ne, ref, alt)) == 1 else "OTHER"
    short, long = sorted((ref, alt), key=len)
    shared = sum(takewhile(bool, map(operator.eq, short, long)))
    return "INDEL" if long.endswith(short[shared:]) else "OTHER"


def _catalogue_rows(rows: pd.DataFrame, spreads: pd.Series, chr_prefix: bool) -> pa.Table:
    site = rows["chromosome"].str.cat(rows[_SITE[:3]].astype(str), sep="_")
    rows = rows.assign(
        molecular_trait_id=rows["gene_id"],
        molecular_trait_object_id=rows["gene_id"],
        chromosome=with_prefix(rows["chromosome"]) if chr_prefix else rows["chromosome"],
        variant="chr" + site,
        rsid=rows["variant"],
        maf=np.minimum(rows["af"], 1 - rows["af"]),
        type=list(map(variant_type, rows["ref"].tolist(), rows["alt"].tolist())),
        ac=np.rint(2 * rows["n"] * rows["af"]).astype(int),
        an=2 * rows["n"],
        sd_y=rows["gene_id"].map(spreads),
    )
    return pa.Table.from_pandas(rows[HEADER], preserve_index=False)
