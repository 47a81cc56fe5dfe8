"""What the summary and the methods say of the trans scan."""

from collections.abc import Iterator

from varqtl.stats.trans import DISTANCE
from varqtl.wording import Record, aligned, counted, notes, tally

_FAR = f"on other chromosomes or over {DISTANCE // 10**6} Mb from the TSS"


def summary(step: Record) -> Iterator[str]:
    options, scans = step["options"], step["scans"]
    yield (
        f"Tested {counted(step['variants'], 'variant')} in trans ({_FAR}), "
        f"{'with' if options['trans_pcs'] else 'without'} expression components, and kept the loci "
        f"with p ≤ {step['threshold']:.2g}."
    )
    yield from notes(step)
    if step["dropped_variants"]:
        yield f"  Variants left out: {tally(step['dropped_variants'])}"
    yield f"Trans hits at a false discovery rate of {options['fdr']:g}:"
    names = ("genes", "pairs", "hits")
    rows = [[each["group"], each["trait"], *(f"{each[n]:,}" for n in names)] for each in scans]
    yield from aligned(["group", "trait", "genes", "pairs tested", "loci"], rows)


def methods(step: Record) -> Iterator[str]:
    options = step["options"]
    yield (
        f"Trans QTLs were sought among {counted(step['variants'], 'variant')}, {_FAR}, with the "
        f"same test, {'with' if options['trans_pcs'] else 'but without any'} principal components "
        "of the trait. Each locus took the largest p-value of that test, of a saddlepoint "
        "approximation to the residuals' distribution, and of the test given the gene's cis QTL. "
        f"Loci were called at a false discovery rate of {100 * options['fdr']:g}% "
        "(Benjamini-Hochberg, counting every pair of variant and gene as a test)."
    )
