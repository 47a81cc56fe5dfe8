"""Set the credible sets of one part of a scan against each GWAS."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from varqtl import interrupts
from varqtl.analyses.coloc.sets import SIGNAL_KEY
from varqtl.analyses.coloc.spec import COLOC, JOINT_COLOC
from varqtl.analyses.coloc.stats import Associations, Cohort, Lacking, Locus, Verdict, standardised
from varqtl.analyses.finemap.spec import EFFECT, HIT, HIT_KEY
from varqtl.arrays import FloatArray, IntArray
from varqtl.calls import as_dosages
from varqtl.folder import tables
from varqtl.folder.atomic import Parts, part_name
from varqtl.readers.gwas import SITE
from varqtl.scan.genotypes import Stretch
from varqtl.scan.opened import Scan

# A GWAS's peak this close to a variant may be what it shows, though it lies outside the window.
_BEYOND, _LINKED = 50_000, 0.2
_OF_A_GWAS = ["gwas_beta", "gwas_se", "n", "frequency"]
_OF_A_HIT = [column.name for column in HIT]
_OF_A_VARIANT = ["variant", *SITE, *(column.name for column in EFFECT)]

# A joint signal has a ln BF of −∞ at the other signals' variants, which were tested all the same.
_EXCLUDED = -1e4

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Gwas:
    name: str
    files: list[Path]
    others: list[Path]
    prior_sd: float
    fst: float | None

    def near(self, variants: pd.DataFrame) -> tuple[Columns, Columns]:
        """Return it at some variants of a chromosome, and all its rows around them with their z."""
        positions = variants["position"]
        where = pc.field("chromosome") == variants["chromosome"].iloc[0]
        where &= pc.field("position") >= positions.min() - 10 * _BEYOND
        where &= pc.field("position") <= positions.max() + 10 * _BEYOND

        def rows(files: list[Path]) -> list[pd.DataFrame]:
            found = (pq.read_table(each, filters=where, use_threads=False) for each in files)
            return [each.to_pandas() for each in found if len(each)]

        none = variants[SITE][:0].assign(**dict.fromkeys(_OF_A_GWAS, np.nan))
        own = pd.concat([none, *rows(self.files)]).drop_duplicates(SITE)
        at = variants[SITE].merge(own, how="left")
        own = own.assign(z=(own["gwas_beta"] / own["gwas_se"]).abs())
        own = own.merge(variants[SITE].reset_index(names="row").drop_duplicates(SITE), how="left")
        around = pd.concat([own, *rows(self.others)]).fillna({"row": -1})
        return _columns(at[_OF_A_GWAS]), _columns(around[["position", "row", "z", "frequency"]])


def mapped_windows(file: Path, columns: list[str] | None = None) -> pd.DataFrame:
    """Return the variants of the hits that have a signal, from one part of the PIPs."""
    rows = pq.ParquetFile(file).read(columns and [*columns, "log_bfs"], use_threads=False)
    rows = rows.filter(pc.greater(pc.list_value_length(rows["log_bfs"]), 0))
    return rows.select(columns or rows.column_names).to_pandas()


@dataclass(frozen=True)
class PartJudge:
    scan: Scan
    pips: list[Path]  # the groups' own, and any joint ones
    studies: list[Gwas]
    p12: float
    own: Parts
    joint: Parts

    def __call__(self, task: tuple[int, pd.DataFrame]) -> None:
        """Take a part and its joint signals. The groups' own verdicts mark it as done."""
        rows = list(self._rows(*task))
        for table, out in ((JOINT_COLOC, self.joint), (COLOC, self.own)):
            own = [row for row in rows if ("signal" in row) == (table is JOINT_COLOC)]
            tables.write_parquet(tables.from_rows(table, own), out.part(task[0]))

    def _rows(self, part: int, joint: pd.DataFrame) -> Iterator[dict[str, Any]]:
        files = (each / part_name(part, ".parquet") for each in self.pips)
        windows = pd.concat((mapped_windows(f) for f in files if f.exists()), ignore_index=True)
        windows = windows.reindex(columns=[*_OF_A_HIT, *_OF_A_VARIANT, "log_bfs"])
        signals = {tuple(row[k] for k in SIGNAL_KEY): row for row in joint.to_dict("records")}
        genes = self.scan.genes_of(part, windows)
        wider = (g._replace(tss=g.tss - _BEYOND, span=g.span + 2 * _BEYOND) for g in genes)
        stretch, columns = self.scan.stretch(list(wider)), _columns(windows)
        variants = stretch.variants.to_pandas()
        places = pd.Index(variants["variant"]).get_indexer(windows["variant"])
        hits = sorted(windows.groupby(HIT_KEY, dropna=False).indices.values(), key=min)
        ids, near = variants["variant"].to_numpy(), [each.near(variants) for each in self.studies]
        for gene in genes:
            own = [hit for hit in hits if columns["gene_id"][hit[0]] == gene.gene_id]
            rows = np.unique(places[np.concatenate(own)])
            cohort, window = (
                standardised(as_dosages(stretch.values[rows])),
                self.scan.plan["window"],
            )
            bounds = gene.tss - window, gene.tss + gene.span + window
            sets = [each for hit in own for each in _sets(columns, hit, signals)]
            for study, (at, around) in zip(self.studies, near, strict=True):
                interrupts.check()
                gwas = Associations(*(at[name][rows] for name in _OF_A_GWAS))
                lacking = _lacking(around, stretch, rows, cohort, bounds)
                locus = Locus.of(cohort, gwas, lacking, study.prior_sd, study.fst)
                for labels, hit, log_bfs in sets:
                    inside = rows.searchsorted(places[hit])
                    found = locus.judge(_spread(log_bfs, inside, len(rows)), self.p12)
                    row = labels | _describe(found, locus, gwas, ids[rows])
                    row |= {"gwas": study.name, "beta": None}
                    if found.signal:
                        best = hit[inside.searchsorted(found.best)]
                        row |= {name: columns[name][best] for name in _OF_A_VARIANT}
                    if found.signal and "lead" in labels:
                        lead = cohort.units[np.argmax(ids[rows] == labels["lead"])]
                        row["beta"] = labels["beta"] * np.sign(lead @ cohort.units[found.best])
                    yield row


def _sets(
    columns: Columns, hit: IntArray, signals: dict[tuple, Any]
) -> Iterator[tuple[dict[str, Any], IntArray, FloatArray]]:
    """Yield the labels, rows and ln BF of each set of a hit. A joint one has no group."""
    labels = {name: columns[name][hit[0]] for name in _OF_A_HIT}
    for number, log_bfs in enumerate(np.stack(list(columns["log_bfs"][hit])).T, 1):
        if pd.notna(labels["group"]):
            yield labels | {"credible_set": number}, hit, log_bfs
        elif signal := signals.get((labels["gene_id"], labels["trait"], number)):
            yield signal, hit, np.maximum(log_bfs, _EXCLUDED)


def _columns(frame: pd.DataFrame) -> Columns:
    return {str(name): values.to_numpy() for name, values in frame.items()}


def _spread(values: FloatArray, places: IntArray, size: int) -> FloatArray:
    spread = np.full(size, np.nan)
    spread[places] = values
    return spread


def _lacking(
    around: Columns, stretch: Stretch, rows: IntArray, cohort: Cohort, bounds: tuple[int, int]
) -> Lacking:
    """Take a GWAS's rows `around` a window, whose tested variants are `rows` of the stretch."""
    at, z = around["position"], around["z"]
    outside = np.maximum(bounds[0] - at, at - bounds[1])
    inside = (outside <= 0) & ~np.isin(around["row"], rows)
    peaks = (outside > 0) & (outside <= _BEYOND) & (z > 4)
    linked = np.abs(stretch.positions[rows, None] - at[peaks]) <= _BEYOND
    # Where the genotypes have such a peak, their LD with it is known.
    if (known := around["row"][peaks] >= 0).any():
        own = as_dosages(stretch.values[around["row"][peaks][known].astype(int)])
        linked[:, known] = (cohort.units @ standardised(own).units.T) ** 2 > _LINKED
    beyond = np.where(linked, z[peaks], 0).max(axis=1, initial=0)
    return Lacking(z[inside], around["frequency"][inside], beyond)


def _describe(found: Verdict, locus: Locus, gwas: Associations, ids: np.ndarray) -> dict[str, Any]:
    row = {name: getattr(found, name) for name in ("status", "n_variants", "overlap", "tagged")}
    if found.hypotheses is None or found.signal is None:
        return row
    row |= {f"pp_h{number}": each for number, each in enumerate(found.hypotheses)}
    return row | {
        "gwas_beta": gwas.beta[found.best],
        "gwas_se": gwas.se[found.best],
        "gwas_signals": max(locus.n_signals, found.rank * (found.rank > 1)),
        "gwas_signal": found.rank,
        "gwas_lead": ids[found.signal.lead],
        "gwas_conditional_beta": found.signal.beta[found.best],
    }
