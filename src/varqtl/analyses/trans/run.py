"""Run the trans scan's tasks, and write its loci with their q-values."""

import json
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from varqtl.analyses.cis.spec import KEY
from varqtl.analyses.trans.spec import FOLDER, LOCI, TRANS
from varqtl.folder import tables
from varqtl.folder.executors import Executor
from varqtl.folder.folder import Folder, Step
from varqtl.options import TransOptions
from varqtl.readers.genotypes.blocks import EVERYWHERE
from varqtl.results.opened import Results
from varqtl.scan.genome import Nulls, PieceScanner, Task, plan_chunks
from varqtl.scan.inputs import ScanInputs
from varqtl.stats import trans

_FACTS = ("threshold", "variants", "dropped_variants", "scans", "notes")


def trans_step(
    inputs: ScanInputs, options: TransOptions, folder: Folder, executor: Executor
) -> None:
    with folder.step(TRANS, options, {"genotypes": inputs.fingerprints["genotypes"]}) as step:
        if step.finished:
            return
        entry = folder.entry(TRANS.name) or {}
        if "scans" in entry:  # Only the count of hits can differ.
            facts = {name: entry[name] for name in _FACTS}
        else:
            step.unread.append(inputs.fingerprints["genotypes"])
            facts = _scan(inputs, options, step, executor)
        loci = tables.read_own(LOCI, folder.path / FOLDER)
        hits = loci[loci["qvalue"] <= options.fdr].value_counts(["group", "trait"])
        for each in facts["scans"]:
            each["hits"] = int(hits.get((each["group"], each["trait"]), 0))
        step.finish(**facts)


def _scan(
    inputs: ScanInputs, options: TransOptions, step: Step, executor: Executor
) -> dict[str, Any]:
    results = Results(step.folder)
    scan = results.scan
    # The genome's variants are counted only as they are read, but are no fewer than the windows'.
    threshold = trans.threshold_for(step.folder.require("map")["used"]["variants"])
    nulls, chunks = (
        Nulls(scan, options.trans_pcs, threshold),
        plan_chunks(scan, results.qtls, step.work),
    )
    step.work.mkdir(exist_ok=True)
    missing = [chunk for chunk in chunks if not chunk.path.exists()]
    executor.run(nulls.write, missing, "Preparing the genes for trans")

    pieces = inputs.genotypes.pieces(EVERYWHERE)
    tasks = [
        Task(piece, own, step.work / f"counts-{number:03d}-{index:05d}.json")
        for number, group in enumerate(scan.groups)
        if (own := [chunk for chunk in chunks if chunk.group == group.name])
        for index, piece in enumerate(pieces)
    ]
    scanner = PieceScanner(nulls, list(inputs.samples.values()))
    executor.run(scanner, [task for task in tasks if not task.path.exists()], "Scanning in trans")

    variants: dict[str, Counter[str]] = defaultdict(Counter)
    pairs: Counter[tuple[str, str]] = Counter()
    for task in tasks:
        counts, group = json.loads(task.path.read_text(encoding="utf-8")), task.chunks[0].group
        variants[group].update(counts["variants"])
        pairs.update({(group, trait): n for trait, n in counts["pairs"].items()})
    found = [pq.ParquetFile(task.path.with_suffix(".parquet")).read() for task in tasks]
    loci = _loci(pa.concat_tables([LOCI.schema.empty_table(), *found]).to_pandas(), pairs)
    tables.write_both(LOCI, tables.build(LOCI, loci), results.path, results.path / FOLDER)

    genes: Counter[tuple[str, str]] = Counter()
    for chunk in chunks:
        genes[chunk.group, chunk.trait] += int(np.load(chunk.path)[0].any(axis=1).sum())
    most = max(variants.values(), key=lambda counts: counts["usable"], default=Counter())
    return {
        "threshold": threshold,
        "variants": most.pop("usable", 0),
        "dropped_variants": dict(+most),
        "scans": [
            {"group": group, "trait": trait, "genes": n, "pairs": pairs[group, trait]}
            for (group, trait), n in genes.items()
        ],
        "notes": []
        if pairs.total()
        else ["No variant is in trans to any gene. Give more of the genome."],
    }


def _loci(rows: pd.DataFrame, pairs: Counter[tuple[str, str]]) -> pd.DataFrame:
    """Join the loci that blocks found apart, and give each its q-value."""
    rows = rows.sort_values([*KEY, "chromosome", "position", "ref", "alt"], ignore_index=True)
    strengths, positions = rows["neg_log_pvalue"].to_numpy(), rows["position"].to_numpy()
    kept = [
        own[lead]
        for own in rows.groupby([*KEY, "chromosome"]).indices.values()
        for lead in trans.leads(strengths[own], positions[own])
    ]
    rows = rows.iloc[sorted(kept)].copy()
    for key, own in rows.groupby(["group", "trait"])["p_robust"]:
        rows.loc[own.index, "qvalue"] = trans.locus_qvalues(own.to_numpy(), pairs[key])
    return rows.sort_values(["qvalue", "neg_log_pvalue"], ascending=[True, False], kind="stable")
