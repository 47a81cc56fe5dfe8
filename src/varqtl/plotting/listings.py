"""The rows that the report lists in its sections, and the choice of the hits that get plots."""

from dataclasses import dataclass

import pandas as pd
import pyarrow.dataset as ds

from varqtl.analyses.cis.spec import QTLS, SIGNALS
from varqtl.analyses.compare.spec import COMPARISON
from varqtl.folder.columns import Table
from varqtl.plotting.sources import read
from varqtl.plotting.style import TRAIT_COLOURS
from varqtl.results import Results

# Each trait has its own share, so that the many mean hits do not crowd out the few of dispersion.
MAX_ROWS_PER_TRAIT = 2500
NEAREST, PAGES = 10, 2

# A narrow window shows the first four columns.
LEAD = ["symbol", "variant", "beta", "pvalue"]
GENE = ["trait", "group"]
SITE = ["se", "af", "n", "chromosome", "position", "ref", "alt", "gene_id"]
_COLUMNS = {
    QTLS.name: [*LEAD, "qvalue", *GENE, "driver", *SITE],
    COMPARISON.name: ["symbol", "level", "beta", "pvalue", "qvalue", *GENE, "se", "n", "gene_id"],
}


@dataclass(frozen=True)
class Listing:
    """Some rows of a table, of `total` that qualify, and the columns to show."""

    rows: pd.DataFrame
    names: list[str]
    table: Table
    total: int


def listing(
    rows: pd.DataFrame, names: list[str], table: Table, most: int = MAX_ROWS_PER_TRAIT
) -> Listing:
    """List the first `most` rows of each trait."""
    early = (rows.groupby("trait", dropna=False) if "trait" in rows else rows).head(most)
    return Listing(early, names, table, len(rows))


def in_order(rows: pd.DataFrame, strength: list[str]) -> pd.DataFrame:
    """Sort rows by trait, dispersion first, and within a trait the strongest first."""
    turn = rows["trait"].map({trait: turn for turn, trait in enumerate(TRAIT_COLOURS)})
    return rows.assign(turn=turn).sort_values(["turn", *strength], ignore_index=True)


def find_hits(results: Results, table: Table) -> pd.DataFrame:
    """Return the QTLs or the differences that pass the false discovery rate."""
    return in_order(hits := results.passing(table), [p for p in ("p_beta", "pvalue") if p in hits])


def top_hits(hits: pd.DataFrame) -> pd.DataFrame:
    """Return the hits that get plots. Traits take turns, but variance only repeats the others."""
    own = hits.drop_duplicates(["trait", "gene_id"])
    own = own.assign(last=own["trait"] == "variance", place=own.groupby("trait").cumcount())
    return own.sort_values(["last", "place", "turn"]).drop_duplicates("gene_id").head(PAGES)


def hit_listing(hits: pd.DataFrame, table: Table) -> Listing:
    return listing(hits, _COLUMNS[table.name], table)


def nearest_listing(results: Results, table: Table) -> Listing:
    """List the smallest p-values of a table without hits."""
    strength = "p_beta" if table.name == QTLS.name else "pvalue"
    pvalues = read(results.file(table), [strength], ds.field(strength).is_valid())[strength]
    rows = results.table(table, ds.field(strength) <= float(pvalues.nsmallest(NEAREST).max()))
    names = _COLUMNS[table.name]
    return listing(rows.nsmallest(NEAREST, strength), [*names[:4], strength, *names[4:]], table)


def signal_listing(results: Results) -> Listing:
    """List the signals beyond each hit's first."""
    rows = read(results.file(SIGNALS), None, ds.field("rank") > 1)
    return listing(in_order(rows, ["p_beta"]), [*LEAD, "p_beta", "rank", *GENE, *SITE], SIGNALS)
