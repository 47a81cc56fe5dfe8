"""Run the trans scan's tasks, and write its loci with their q-values."""

import json
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from varqtl.analyses.trans.spec import LOCI, TransOptions
from varqtl.folder import tables
from varqtl.folder.columns import KEY
from varqtl.folder.steps import Facts, Workspace
from varqtl.readers.genotypes.blocks import EVERYWHERE
from varqtl.scan.genome import Nulls, PieceScanner, plan_chunks
from varqtl.scan.opened import Scan
from varqtl.scan.recall import inputs_of
from varqtl.stats import trans


def run(options: TransOptions, work: Workspace) -> Facts:
    facts = work.revised or _scan(options, work)
    loci = pd.read_parquet(work.directory / LOCI.twin)
    hits = loci[loci["qvalue"] <= options.fdr].value_counts(["group", "trait"])
    scans = [e | {"hits": int(hits.get((e["group"], e["trait"]), 0))} for e in facts["scans"]]
    return facts | {"scans": scans}


def _scan(options: TransOptions, work: Workspace) -> Facts:
    scan, inputs, parts = Scan.of(work.folder), inputs_of("map", work), work.scratch("pieces")
    work.unread[:] = [inputs.fingerprints["genotypes"]]
    # The genome's variants are counted only as they are read, but are no fewer than the windows'.
    threshold = trans.threshold_for(work.folder.require("map")["used"]["variants"])
    nulls, chunks = Nulls(scan, options.trans_pcs, threshold), plan_chunks(scan, parts.path)
    work.executor.complete(nulls.write, chunks, lambda c: c.path, "Preparing the genes for trans")
    pieces = inputs.genotypes.pieces(EVERYWHERE) if chunks else []
    tasks = [(piece, parts.part(index, ".json")) for index, piece in enumerate(pieces)]
    scanner = PieceScanner(nulls, list(inputs.samples.values()), chunks, LOCI)
    work.executor.complete(scanner, tasks, lambda task: task[1], "Scanning in trans")
    variants: dict[str, Counter[str]] = defaultdict(Counter)
    pairs: Counter[tuple[str, str]] = Counter()
    for _, path in tasks:
        for group, counts in json.loads(path.read_text(encoding="utf-8")).items():
            variants[group].update(counts.get("variants"))
            pairs.update({(group, trait): n for trait, n in counts.get("pairs", {}).items()})
    found = [pq.ParquetFile(path.with_suffix(".parquet")).read() for _, path in tasks]
    loci = _loci(pa.concat_tables([LOCI.schema.empty_table(), *found]).to_pandas(), pairs)
    work.write(LOCI, tables.build(LOCI, loci))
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
