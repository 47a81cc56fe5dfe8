"""What the summary and the methods say of the abundances."""

from collections import Counter
from collections.abc import Iterator

from varqtl.wording import Record, counted, joined, notes, tally


def account(step: Record) -> Iterator[str]:
    conditions = step["conditions"]
    within = f", within each level of {joined(step['within'])}" if step["within"] else ""
    yield (
        f"Tested {counted(step['variants'], 'variant')} against the abundance of each "
        f"{step['types']}{within}, and kept the loci with p ≤ {step['threshold']:.2g}."
    )
    yield from notes(step)
    if taken := dict.fromkeys(name for each in conditions for name in each["confounders"]):
        yield f"  Abundance is adjusted for {joined(taken)}."
    left_out = {
        "Groups": Counter(step["untested"].values()),
        "Donors": Counter(why for each in conditions for why in each["dropped"].values()),
        "Variants": step["dropped_variants"],
    }
    yield from (f"  {what} left out: {tally(own)}" for what, own in left_out.items() if own)


def summary(step: Record) -> Iterator[str]:
    hits = step["hits"]
    where = ", ".join(f"{n:,} in {group}" for group, n in hits.items())
    yield (
        f"{counted(sum(hits.values()), 'abundance QTL')} at a false discovery rate of "
        f"{step['options']['fdr']:g}{f': {where}' if hits else ''}."
    )
    yield from (f"  {line}" for line in doubts(step))


def doubts(step: Record) -> Iterator[str]:
    if markers := step["markers"]:
        yield (
            f"For {len(markers):,}, an eQTL of a marker gene could have moved the cells' labels: "
            f"{joined(dict.fromkeys(markers))}."
        )
    if step["rivals"]:
        yield f"For {step['rivals']:,}, an opposite change of another group would fit too."
    if step["mirrors"]:
        yield f"Left out {counted(step['mirrors'], 'effect')} that only mirrored another group's."


def methods(step: Record) -> Iterator[str]:
    within = f" in the same level of {joined(step['within'])}" if step["within"] else ""
    yield (
        f"Abundance QTLs were sought among {counted(step['variants'], 'variant')}. The trait was "
        "the logarithm of a donor's cells in a group, relative to a weighted average of the other "
        f"groups{within}, and had the weights, covariates and kinship of the scan's test. At each "
        "locus, groups that the lead variant also changed were taken out of that average. Loci "
        f"were called at a false discovery rate of {100 * step['options']['fdr']:g}% "
        "(Benjamini-Hochberg, counting every pair of variant and group as a test)."
    )
