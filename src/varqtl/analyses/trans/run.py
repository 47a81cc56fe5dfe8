"""Run the trans scan's tasks, and write its loci with their q-values."""

from collections import Counter

import pandas as pd

from varqtl.analyses.trans.spec import LOCI, TransOptions
from varqtl.folder import tables
from varqtl.folder.atomic import read_array
from varqtl.folder.steps import Facts, Workspace
from varqtl.scan.genome import TransTests, plan_chunks, scan_genome, threshold_of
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
    scan, inputs = Scan.of(work.folder), inputs_of("map", work)
    work.unread[:] = [inputs.fingerprints["genotypes"]]
    tests = TransTests(scan, threshold_of(work.folder), options.trans_pcs)
    chunks = plan_chunks(scan, work.scratch("genes").path)
    loci, pairs, facts = scan_genome(tests, chunks, LOCI, inputs, work)
    for key, own in loci.groupby(["group", "trait"])["p_robust"]:
        loci.loc[own.index, "qvalue"] = trans.locus_qvalues(own.to_numpy(), pairs[key])
    loci = loci.sort_values(["qvalue", "neg_log_pvalue"], ascending=[True, False], kind="stable")
    work.write(LOCI, tables.build(LOCI, loci))
    genes: Counter[tuple[str, str]] = Counter()
    for chunk in chunks:
        genes[chunk.group, chunk.trait] += int(read_array(chunk.path)[0].any(axis=1).sum())
    return facts | {
        "scans": [
            {"group": group, "trait": trait, "genes": n, "pairs": pairs[group, trait]}
            for (group, trait), n in genes.items()
        ],
        "notes": []
        if pairs.total()
        else ["No variant is in trans to any gene. Give more of the genome."],
    }
