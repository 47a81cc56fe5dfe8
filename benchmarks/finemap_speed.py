"""Fine-map the real eQTLs of GEUVADIS, beside susieR on the same whitened data, on one core.

varqtl's time is that of the whole step, with reading, whitening and writing. susieR's is that of
`susie` alone. Set VARQTL_RSCRIPT to an Rscript that has susieR.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import varqtl
from varqtl.analyses.finemap.hits import Hits
from varqtl.analyses.finemap.stats import Whitened

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))
from verification import peers  # noqa: E402

DATA = Path(os.environ.get("VARQTL_DATA", ROOT.parent / "shared" / "data")) / "geuvadis_chr22"


def row(window, region, out):
    results = varqtl.map(
        phenotypes=DATA / "genes.50percent.chr22.bed.gz",
        genotypes=DATA / "genotypes.chr22.vcf.gz",
        covariates=DATA / "genes.covariates.pc50.txt.gz",
        window=window,
        region=region,
        permutations=100,
        no_report=True,
        out=out,
    )
    start = time.process_time()
    varqtl.map(results, finemap=True, threads=1)
    ours = time.process_time() - start
    hits, tasks = Hits.of(results)
    every = [hit for task in tasks for own in hits.walk(*task) for hit in own]
    cells = [f"{window // 1000:,} kb", len(every), f"{results.hits['n_variants'].mean():,.0f}"]
    cells += [results.finemapped["n_sets"].sum(), f"{1000 * ours / len(every):.1f}"]
    if not peers.RSCRIPT:
        return [*cells, "-", "-", "-"]
    seen = (Whitened.of(hit.given([]), hit.window) for hit in every)
    pips, seconds = peers.susie_in_r([(w.units[w.patterns], w.residuals, w.n) for w in seen])
    gap = np.abs(np.concatenate(pips) - results.pips()["pip"]).max()
    return [*cells, f"{1000 * seconds.mean():,.0f}", f"{seconds.sum() / ours:.0f}", f"{gap:.1g}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only show that the script still runs")
    cases = [(100_000, "22:1-24000000"), (1_000_000, "22:42000000-42400000")]
    print("| window | hits | variants a hit | sets | varqtl, ms a hit | susieR | ratio | PIP gap |")
    print("| --- " * 8 + "|")
    for case in [(10_000, "22:24000000-25000000")] if parser.parse_args().tiny else cases:
        with tempfile.TemporaryDirectory() as folder:
            print("|", " | ".join(map(str, row(*case, folder))), "|", flush=True)
