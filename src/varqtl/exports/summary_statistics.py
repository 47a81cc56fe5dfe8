"""Nominal statistics as indexed text, with the eQTL Catalogue's columns and what coloc needs.

They lack `r2` and `median_tpm`, which varqtl does not know. `variant` is `chr1_123_A_G`, `type` is
`SNP`, `INDEL` or `OTHER` (such as `AC>GT` or `<DEL>`), and `rsid` is the id from your genotypes. No
value is missing, and no site comes twice for a gene. The index is `.tbi`, or `.csi` for positions
past 2²⁹.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from varqtl.analyses.cis.spec import NOMINAL
from varqtl.analyses.contexts.spec import CONTEXTS
from varqtl.exports.destination import Destination, file_stems, indexed_text, with_prefix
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
_FAMILY, _INTERACTIONS = ["group", "trait"], "interaction_sumstats"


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
    """Write a file for each group and trait, and then for each context and level of those."""
    groups, files = list(stems), dict[Any, tuple[Path, pd.Series]]()
    for (group, trait), rows in tested_rows(results, groups, traits).groupby(_FAMILY):
        path = destination.new(f"{stems[group]}.{trait}.sumstats.tsv.gz", "sumstats", group, trait)
        files[group, trait] = path, rows.set_index("gene_id")["sd_y"]
    read = partial(nominal_part, results, groups=groups, traits=traits)
    _write(files, _FAMILY, _in_genome_order(results, read), chr_prefix, destination)
    if not results.folder.finished(CONTEXTS.name):
        return
    tested = results.interactions.query("status == 'tested' & group in @groups & trait in @traits")
    contexts = file_stems(tested["context"].unique())
    for context, own in tested.fillna({"level": ""}).groupby("context"):
        files, levels = {}, file_stems([each for each in own["level"].unique() if each])
        for (group, trait, level), rows in own.groupby([*_FAMILY, "level"]):
            name = ".".join(
                filter(None, (stems[group], trait, contexts[context], levels.get(level)))
            )
            other = rows["reference"].fillna("the others").iloc[0]
            note = f"Genotype × {context}, {f'{level} against {other}' if level else 'per SD'}."
            path = destination.new(
                f"{name}.{_INTERACTIONS}.tsv.gz", _INTERACTIONS, group, trait, note
            )
            files[group, trait, level] = path, rows.set_index("gene_id")["sd_y"]
        chunks = _in_genome_order(results, partial(_interaction_part, results, context))
        _write(files, [*_FAMILY, "level"], chunks, chr_prefix, destination)


def _interaction_part(results: Results, context: str, part: int) -> pd.DataFrame:
    genes = [gene.gene_id for gene in results.scan.parts[part]]
    return results.interaction_nominal(context, gene=genes).fillna({"level": ""})


def _write(
    files: dict[Any, tuple[Path, pd.Series]],
    keys: list[str],
    chunks: Iterator[pd.DataFrame],
    chr_prefix: bool,
    destination: Destination,
) -> None:
    """Sort the chunks' rows into `files`, which gives each key's path and its genes' `sd_y`."""
    repeats: Counter[Any] = Counter()
    with ExitStack() as stack:
        index = {"seq_col": 1, "start_col": 2, "end_col": 2, "line_skip": 1}
        writers = {
            key: stack.enter_context(indexed_text(path, HEADER, **index))
            for key, (path, _) in files.items()
        }
        for chunk in chunks:
            for key, rows in chunk.groupby(keys):
                if key in files:
                    distinct = rows.sort_values(_SITE, kind="stable").drop_duplicates(_SITE)
                    repeats[key] += len(rows) - len(distinct)
                    writers[key](_catalogue_rows(distinct, files[key][1], chr_prefix))
    for key, count in (+repeats).items():
        destination.note(
            files[key][0], f"{count:,} rows that repeat a site and its alleles are left out."
        )


def _in_genome_order(
    results: Results, read: Callable[[int], pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    """Yield the parts' rows in chunks that, unlike the parts, do not overlap."""
    parts, window = results.scan.parts, results.scan.plan["window"]
    held: list[pd.DataFrame] = []
    for index, genes in enumerate(parts):
        rows = pd.concat([*held, read(index)])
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
