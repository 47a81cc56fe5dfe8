"""What the summary and the methods say of the fine-mapping."""

from collections.abc import Iterator

from varqtl.stats.permutation.scan import MAX_SIGNALS
from varqtl.wording import Record, aligned, counted, paragraph, tally


def summary(step: Record) -> Iterator[str]:
    hits = step["hits"]
    yield (
        f"Fine-mapped {counted(sum(each['hits'] for each in hits), 'hit')} at a false discovery "
        f"rate of {step['options']['fdr']:g}, by SuSiE."
    )
    names = {"hits": "hits", "mapped": "with a set", "sets": "95% sets"}
    names |= {"median_size": "median size", "single": "of one variant"}
    if hits:
        rows = [
            [each["trait"] + (f" × {each['context']}" if each["context"] else "")]
            + ["-" if each[name] is None else f"{each[name]:,g}" for name in names]
            for each in hits
        ]
        yield from aligned(["trait", *names.values()], rows)
    yield from paragraph(_remarks(step))


def _remarks(step: Record) -> Iterator[str]:
    if signals := sum(each["signals"] for each in step.get("joint", ())):
        sets = sum(each["sets"] for each in step["joint"])
        yield f"With the groups together, {sets:,} of {counted(signals, 'signal')} have a set."
    if step["dropped_sets"]:
        yield (
            f"Dropped {counted(step['dropped_sets'], 'set')} that ambient RNA, doublets or a few "
            "extreme donors could have made."
        )
    if step["unconverged"]:
        yield f"The fit did not settle for {counted(step['unconverged'], 'hit')}."
    if shared := tally(step["with_mean"]):
        yield f"Dispersion hits whose mean has a set too: {shared}."


def methods(step: Record) -> Iterator[str]:
    yield (
        "QTLs were fine-mapped by SuSiE (Wang et al. 2020, J R Stat Soc B 82:1273) with up to "
        f"{MAX_SIGNALS} signals, on the whitened and adjusted dosages and traits of the scan. A "
        "95% credible set was kept if its variants had |r| ≥ 0.5, and its lead had p ≤ 0.01 in the "
        "scan's test given the other leads."
    )
    if step.get("joint"):
        yield "Joint signals got 95% credible sets from their Bayes factors in all groups at once."
    if any(step["with_mean"].values()):
        yield (
            "Signals of a gene's mean and dispersion were colocalised from their Bayes factors "
            "(Wallace 2021, PLoS Genet 17:e1009440)."
        )
