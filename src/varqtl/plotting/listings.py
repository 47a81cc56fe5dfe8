"""The tables that can be sorted and searched, and the choice of the hits that get a page."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from varqtl.analyses.cis.spec import QTLS, SIGNALS
from varqtl.analyses.compare.spec import COMPARISON
from varqtl.folder import columns
from varqtl.plotting.sources import differences, leads, read
from varqtl.plotting.style import TRAIT_COLOURS
from varqtl.results import Results

# These keep the file under 10 MB. Each trait has its own share, so that the many mean hits do not
# crowd out the few of dispersion.
MAX_ROWS_PER_TRAIT = 2500
MAX_TEXT = 80
NEAREST = 10
PAGES = {"dispersion": 2, "mean": 1, "variance": 1, "phenotype": 4}
# A run with this many hits took long enough for three times the pages to cost little beside it.
MANY_HITS = 100

_HEADINGS = {
    "symbol": "gene",
    "gene_id": "gene id",
    "chromosome": "chr",
    "af": "ALT freq.",
    "pvalue": "p",
    "qvalue": "q",
    "gene_chromosome": "gene chr",
    "credible_set": "set",
    "set_size": "variants",
}
# A narrow window shows the first four columns.
LEAD = ["symbol", "variant", "beta", "pvalue"]
GENE = ["trait", "group"]
SITE = ["se", "af", "n", "chromosome", "position", "ref", "alt", "gene_id"]
_HIT = [*LEAD, "qvalue", *GENE, "driver", *SITE]
_BATCH = 100_000


@dataclass(frozen=True)
class Listing:
    """Some rows of `file`, of `total` that qualify."""

    data: dict[str, Any]
    total: int
    file: str

    @property
    def shown(self) -> int:
        return len(self.data["rows"])


def find_hits(results: Results) -> pd.DataFrame:
    """Return the hits, dispersion first, and within a trait the strongest first."""
    hits = results.passing(QTLS)
    return in_order(hits, ["p_beta", "pvalue"])


def find_differences(results: Results) -> pd.DataFrame:
    """Return the differences between conditions that pass the false discovery rate."""
    passed = ds.field("qvalue") <= results.folder.require("compare")["options"]["fdr"]
    return in_order(differences(results, passed), ["pvalue"])


def in_order(rows: pd.DataFrame, strength: list[str]) -> pd.DataFrame:
    turn = rows["trait"].map({trait: turn for turn, trait in enumerate(TRAIT_COLOURS)})
    return rows.assign(turn=turn).sort_values(["turn", *strength], ignore_index=True)


def top_hits(hits: pd.DataFrame) -> pd.DataFrame:
    """Return the hits that get a page: the best of each trait, in genes not yet shown if any."""
    chosen = hits.iloc[:0]
    for trait, quota in PAGES.items():
        own = hits[hits["trait"] == trait].drop_duplicates("gene_id")
        fresh = own[~own["gene_id"].isin(chosen["gene_id"])]
        best = fresh.head(quota * (3 if len(hits) >= MANY_HITS else 1))
        chosen = hits.loc[[*chosen.index, *(best.index if len(best) else own.index[:1])]]
    return chosen


def hit_listing(hits: pd.DataFrame, pages: pd.DataFrame) -> Listing:
    return listing(hits, _HIT, QTLS, pages)


def nearest_listing(results: Results) -> Listing:
    """List the smallest p-values of a scan without hits."""
    cutoff = leads(results, ["p_beta"])["p_beta"].nsmallest(NEAREST).max()
    rows = leads(results, [*_HIT, "p_beta"], where=ds.field("p_beta") <= float(cutoff))
    names = [*LEAD, "p_beta", "qvalue", *GENE, *SITE]
    return listing(rows.sort_values("p_beta").head(NEAREST), names, QTLS)


def signal_listing(results: Results) -> Listing:
    """List the signals beyond each hit's first."""
    rows = read(results.file(SIGNALS), None, ds.field("rank") > 1)
    names = [*LEAD, "p_beta", "rank", *GENE, *SITE]
    return listing(in_order(rows, ["p_beta"]), names, SIGNALS)


def difference_listing(rows: pd.DataFrame, pages: pd.DataFrame) -> Listing:
    names = ["symbol", "level", "beta", "pvalue", "qvalue", *GENE, "se", "n", "gene_id"]
    return listing(rows, names, COMPARISON, pages)


def gene_listing(file: Path, table: columns.Table, strength: str) -> Listing:
    """List every gene with its best result or, if it has none, with its first status."""
    wanted = ["symbol", "status", "variant", "level", "beta", "pvalue", "qvalue", *GENE, "gene_id"]
    names = [name for name in wanted if name in table.schema.names]
    best = pd.DataFrame()
    for batch in pq.ParquetFile(file).iter_batches(_BATCH, columns=[*{*names, strength}]):
        best = pd.concat([best, batch.to_pandas()]) if len(best) else batch.to_pandas()
        best = best.sort_values(strength, kind="stable").drop_duplicates("gene_id")
    best.loc[best[strength].isna(), [n for n in (*GENE, "level") if n in names]] = None
    best["status"] = best["status"].str.replace("_", " ")
    return listing(best.reset_index(drop=True), names, table, most=len(best))


def listing(
    rows: pd.DataFrame,
    names: list[str],
    table: columns.Table,
    pages: pd.DataFrame | None = None,
    most: int | None = None,
) -> Listing:
    """List the first `most` rows of each trait, and those that have `pages`."""
    linked = rows.index[:0] if pages is None else pages.index
    early = rows.groupby("trait", dropna=False).cumcount() < (most or MAX_ROWS_PER_TRAIT)
    kept = rows.loc[early | rows.index.isin(linked), [name for name in names if name in rows]]
    kept = kept.assign(symbol=kept["symbol"].where(kept["symbol"].notna(), kept["gene_id"]))
    kept["gene_id"] = kept["gene_id"].mask(kept["symbol"] == kept["gene_id"])
    kept = kept.dropna(axis="columns", how="all")
    if "group" in kept and (kept["group"].dropna() == "all").all():
        kept = kept.drop(columns="group")
    declared = {column.name: column for column in table.columns}
    kept = kept.astype({name: "Int64" for name in kept if declared[name].type == columns.INT})
    kinds = {columns.TEXT: "text", columns.INT: "whole", columns.FLOAT: "number"}
    data = {
        "columns": [
            {
                "name": name,
                "heading": _HEADINGS.get(name, name),
                "kind": kinds[declared[name].type],
                "meaning": declared[name].meaning.replace("`", ""),
            }
            for name in kept
        ],
        "rows": [[_cell(value) for value in row] for row in kept.astype(object).to_numpy()],
        "pages": {kept.index.get_loc(row): f"page-{row}" for row in linked},
    }
    return Listing(data, len(rows), table.file)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return value if len(value) <= MAX_TEXT else value[: MAX_TEXT - 1] + "…"
    if pd.isna(value):
        return None
    return value if isinstance(value, int) else float(f"{value:.4g}")
