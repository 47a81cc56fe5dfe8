"""Fine-map a scan's hits, and write their credible sets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from varqtl.analyses.cis.spec import KEY, QTLS, SHARED_WITH_MEAN
from varqtl.analyses.finemap.hits import Hit, Hits
from varqtl.analyses.finemap.spec import CREDIBLE_SETS, FINEMAP, FINEMAPPED, FOLDER, PIPS
from varqtl.analyses.finemap.stats import FineMap, fine_map
from varqtl.folder import tables
from varqtl.folder.atomic import Parts
from varqtl.folder.executors import Executor
from varqtl.folder.folder import Folder
from varqtl.options import FinemapOptions
from varqtl.results.entries import differences, new_entry
from varqtl.results.opened import Results
from varqtl.scan.walk import small_windows
from varqtl.stats.colocalisation import LIKELY
from varqtl.stats.traits.kinds import DISPERSION, MEAN
from varqtl.wording import counted

_SHARED = SHARED_WITH_MEAN.name


def finemap_step(folder: Folder, executor: Executor) -> None:
    """Fine-map the hits that the folder has now, in place of any others."""
    with folder.locked():
        results = Results(folder)
        options = FinemapOptions(folder.require("map")["options"]["fdr"])
        hits, tasks = Hits.of(results)
        keys = " ".join(each.path.name for each in hits.contexts.values())
        old, inputs = folder.entry(FINEMAP.name), {"contexts": {"paths": [], "digest": keys}}
        outdated = bool(old and differences(FINEMAP, old, new_entry(FINEMAP, options, inputs)))
        with folder.step(FINEMAP, options, inputs, outdated) as step:
            if not step.finished:
                pips = Parts(folder.path / PIPS.file).start()
                sets, done = (Parts(step.work / name).start() for name in ("sets", "done"))
                executor.run(
                    _PartMapper(hits, pips, sets, done),
                    [task for task in tasks if not done.part(task[0]).exists()],
                    f"Fine-mapping {counted(sum(len(rows) for _, rows in tasks), 'hit')}",
                    small_windows(hits.scan) // 4,
                )
                if not tasks:
                    tables.write_parquet(PIPS.schema.empty_table(), pips.part(0))
                pips.finish()
                for table, parts in ((FINEMAPPED, done), (CREDIBLE_SETS, sets)):
                    rows = tables.read_parts(table, parts)
                    tables.write_both(table, rows, folder.path, folder.path / FOLDER)
                frames = (tables.read_own(t, folder.path / FOLDER) for t in FINEMAP.tables[:2])
                step.finish(**_facts(*frames))
        _answer(results)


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


def _answer(results: Results) -> None:
    """Put `pp_shared_with_mean` in the QTL table, unless it is there."""
    qtls, mapped = results.qtls, results.finemapped
    shared = qtls[KEY].merge(mapped[mapped["context"].isna()], on=KEY, how="left")[_SHARED]
    if not shared.equals(qtls.get(_SHARED)):
        rows = tables.build(QTLS, qtls.assign(**{_SHARED: shared}))
        tables.write_both(QTLS, rows, results.path, results.scan.path)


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
