"""Fine-map a scan's hits, and write their credible sets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from varqtl.analyses.finemap.hits import Hit, Hits
from varqtl.analyses.finemap.spec import (
    CREDIBLE_SETS,
    FINEMAPPED,
    PIPS,
    SHARED_WITH_MEAN,
    FinemapOptions,
)
from varqtl.analyses.finemap.stats import FineMap, fine_map
from varqtl.analyses.joint.spec import JOINT
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.steps import Facts, Workspace
from varqtl.results import Results
from varqtl.scan.walk import small_windows
from varqtl.stats.colocalisation import LIKELY
from varqtl.stats.traits.kinds import DISPERSION, MEAN
from varqtl.wording import counted

_SHARED = SHARED_WITH_MEAN.name


def run(options: FinemapOptions, work: Workspace) -> Facts:
    hits, tasks = Hits.of(Results(work.folder))
    pips, sets, done = work.parts(PIPS), work.scratch("sets"), work.scratch("done")
    n_hits = sum(len(rows) for _, rows in tasks)
    work.executor.complete(
        _PartMapper(hits, pips, sets, done),
        tasks,
        lambda task: done.part(task[0]),
        f"Fine-mapping {counted(n_hits, 'hit')}",
        n_hits // len(tasks) if tasks and small_windows(hits.scan) else 0,
    )
    tables.finish_parts(PIPS, pips)
    found = [tables.read_parts(FINEMAPPED, done), tables.read_parts(CREDIBLE_SETS, sets)]
    for table, rows in zip((FINEMAPPED, CREDIBLE_SETS), found, strict=True):
        work.write(table, rows)
    facts = _facts(*map(tables.to_frame, found))
    if work.folder.finished(JOINT.name):
        facts["joint"] = JOINT.part("sets", "write_sets")(work)
    return facts


@dataclass(frozen=True)
class _PartMapper:
    hits: Hits
    pips: Parts
    sets: Parts
    done: Parts

    def __call__(self, task: tuple[int, pd.DataFrame]) -> None:
        """Write a part's PIPs and sets, and then its hits, as the mark that it is done."""
        part, outcomes, sets = task[0], [], [CREDIBLE_SETS.schema.empty_table()]
        with tables.parquet_writer(PIPS, self.pips.part(part)) as write:
            for hits in self.hits.walk(*task):
                found = [fine_map(hit.given, hit.window) for hit in hits]
                main = {
                    hit.key["trait"]: each
                    for hit, each in zip(hits, found, strict=True)
                    if hit.key["context"] is None
                }
                for hit, each in zip(hits, found, strict=True):
                    write(rows := _variant_rows(hit, each))
                    sets.append(_set_rows(rows, each))
                    outcomes.append(hit.key | _outcome(each))
                    if each is main.get(DISPERSION.name) and MEAN.name in main:
                        outcomes[-1][_SHARED] = each.shares_with(main[MEAN.name])
        tables.write_parquet(pa.concat_tables(sets), self.sets.part(part))
        tables.write_parquet(tables.from_rows(FINEMAPPED, outcomes), self.done.part(part))


def _variant_rows(hit: Hit, found: FineMap) -> pa.Table:
    n, variants = len(found.rows), hit.stretch.variants.take(found.rows)
    columns = {name: pa.repeat(pa.scalar(value, pa.string()), n) for name, value in hit.key.items()}
    columns |= dict(zip(variants.column_names, variants.columns, strict=True)) | found.statistics
    offsets = np.arange(n + 1, dtype=np.int32) * len(found.sets)
    columns["log_bfs"] = pa.ListArray.from_arrays(offsets, found.log_bfs.T.ravel())
    return tables.build(PIPS, columns)


def _set_rows(variants: pa.Table, found: FineMap) -> pa.Table:
    sizes = np.array([len(each.members) for each in found.sets], int)
    members = np.concatenate([sizes[:0], *(each.members for each in found.sets)])
    rows = variants.drop_columns("log_bfs").take(members)
    own = {
        "credible_set": np.repeat(np.arange(len(sizes)) + 1, sizes),
        "set_size": np.repeat(sizes, sizes),
        "purity": np.repeat([each.purity for each in found.sets], sizes),
    }
    return tables.build(
        CREDIBLE_SETS, dict(zip(rows.column_names, rows.columns, strict=True)) | own
    )


def _outcome(found: FineMap) -> dict[str, Any]:
    return {
        "status": "mapped" if found.sets else "dropped" if found.n_dropped else "diffuse",
        "n_sets": len(found.sets),
        "n_dropped": found.n_dropped,
        "converged": found.converged,
    }


def _facts(hits: pd.DataFrame, sets: pd.DataFrame) -> dict[str, Any]:
    kinds = []
    for (trait, context), own in hits.groupby(["trait", hits["context"].fillna("")]):
        rows = sets[(sets["trait"] == trait) & (sets["context"].fillna("") == context)]
        sizes = rows.drop_duplicates(["group", "gene_id", "level", "credible_set"])["set_size"]
        kinds.append(
            {
                "trait": trait,
                "context": context or None,
                "hits": len(own),
                "mapped": int((own["n_sets"] > 0).sum()),
                "sets": len(sizes),
                "median_size": float(sizes.median()) if len(sizes) else None,
                "single": int((sizes == 1).sum()),
            }
        )
    shared = hits[_SHARED]
    with_mean = {
        "share_its_variant": shared > LIKELY,
        "have_their_own": shared < 1 - LIKELY,
        "unclear": shared.between(1 - LIKELY, LIKELY),
    }
    return {
        "hits": kinds,
        "dropped_sets": int(hits["n_dropped"].sum()),
        "unconverged": int((~hits["converged"]).sum()),
        "with_mean": {name: int(own.sum()) for name, own in with_mean.items()},
    }
