"""Compare the test of an interaction with glmmTMB's negative binomial model with random slopes.

Both test the planted variant in the same cells, and glmmTMB has the model that made them. Times
are of the processor. glmmTMB's is that of its fitting call. varqtl's is all that `--context` adds
to a scan, permutations included, over the variants that it tested.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import varqtl

sys.path.insert(0, str(Path(__file__).parents[1]))
from verification.cohorts import fitted
from verification.context_cohorts import CONDITION, NUMBER, context_cohort
from verification.context_power import trial
from verification.findings import Settings

EFFECTS = {NUMBER: 0.08, CONDITION: 0.17}


def with_varqtl(cells, cohort, planted, kind):
    with fitted(cohort, Settings(False, 1, Path(), Path()), cells, model="nb") as study:
        options = {"traits": "mean"}
        study.scan(**options, context=kind, gene_list=list(cells.var_names[:1]))  # This compiles.
        results = study.scan(**options)
        start, genes = time.process_time(), cohort.genes.drop(columns="tss")
        nominal = varqtl.map(results, genes=genes, context=kind, threads=1).interaction_nominal()
        seconds = (time.process_time() - start) / len(nominal)
    rows = nominal.set_index("variant").loc[planted]
    return (rows["beta"] / rows["se"]).to_numpy(), rows["pvalue"].to_numpy(), seconds


def with_glmmtmb(cells, cohort, planted, kind):
    dosages = cohort.dosages[pd.Index(cohort.variants["variant"]).get_indexer(planted)]
    donors, context = cells.obs["donor"].cat.codes.to_numpy(), cells.obs[kind]
    context = (context if kind == NUMBER else context.cat.codes).to_numpy(float)
    shared = {"donor": donors, "size": cells.obs["total_molecules"].to_numpy()}
    shared["context"] = context - context.mean()
    genes = [
        pd.DataFrame(shared | {"gene": gene, "count": counts, "dosage": dosages[gene, donors]})
        for gene, counts in enumerate(cells.X[:, : len(planted)].T.toarray())
    ]
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder) / "in.csv", Path(folder) / "out.csv"
        pd.concat(genes).to_csv(source, index=False)
        subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), source, target], check=True)
        fits = pd.read_csv(target)
    return fits["z"].to_numpy(), fits["seconds"].mean()


def has_glmmtmb():
    words = ["Rscript", "-e", "stopifnot(nzchar(system.file(package = 'glmmTMB')))"]
    return shutil.which("Rscript") and not subprocess.run(words, capture_output=True).returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--genes", type=int, default=100, help="for glmmTMB, at 7 s each")
    parser.add_argument("--tiny", action="store_true", help="only show that the script works")
    options = parser.parse_args()
    sizes = {"donors": 100, "cells": (50, 50), "genes": max(options.genes, 250)}
    if options.tiny:
        sizes, options.genes = {"donors": 24, "cells": (20, 20), "genes": 4}, 1
    print("| context | tool | genes | mean z | p ≤ 0.05 | ms a variant | × varqtl |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
    for kind, effect in list(EFFECTS.items())[: 1 if options.tiny else None]:
        cells, cohort, planted = context_cohort(trial(kind, interaction=effect, **sizes))
        study = (cells, cohort, planted[: options.genes], kind)
        z, pvalues, ours = with_varqtl(*study)
        tools = {"varqtl": (z, pvalues <= 0.05, ours)}
        if has_glmmtmb():
            z, seconds = with_glmmtmb(*study)
            tools["glmmTMB"] = (z, np.abs(z) >= 1.96, seconds)
        # A gene whose fit fails counts for neither tool.
        both = np.isfinite(z)
        for tool, (z, found, seconds) in tools.items():
            print(
                f"| {kind} | {tool} | {both.sum()} | {z[both].mean():.2f} "
                f"| {found[both].mean():.0%} | {1000 * seconds:,.2f} | {seconds / ours:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
