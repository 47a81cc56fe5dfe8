"""What the summary and the methods say of the trans scan."""

from collections import Counter
from collections.abc import Iterator

from varqtl.stats.trans import DISTANCE
from varqtl.wording import Record, counted, notes, tally

_FAR = f"on other chromosomes or over {DISTANCE // 10**6} Mb from the TSS"


def account(step: Record) -> Iterator[str]:
    lost = tally(step["dropped_variants"] or {})
    yield (
        f"Tested {counted(step['variants'], 'variant')} in trans ({_FAR}), "
        f"{'with' if step['options']['trans_pcs'] else 'without'} expression components, and kept "
        f"the loci with p ≤ {step['threshold']:.2g}.{f' Left out: {lost}.' if lost else ''}"
    )
    yield from notes(step)


def summary(step: Record) -> Iterator[str]:
    hits = Counter[str]()
    for each in step["scans"]:
        hits[each["trait"]] += each["hits"]
    found = ", ".join(f"{n:,} for {trait}" for trait, n in hits.items()) or "none"
    yield f"Trans hits at a false discovery rate of {step['options']['fdr']:g}: {found}."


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
