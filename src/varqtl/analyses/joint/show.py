"""What the summary and the methods say of the groups together."""

from collections.abc import Iterator

from varqtl.analyses.joint.stats.calls import ABSENT_FROM, LABEL_FROM
from varqtl.wording import Record, aligned, counted, joined


def summary(step: Record) -> Iterator[str]:
    if not step["traits"]:
        yield "No gene was tested, so there is nothing to take together."
        return
    groups = counted(len({each["group"] for each in step["groups"]}), "group")
    yield (
        f"Genes with a QTL in any of {groups}, at a study-wide false discovery rate of "
        f"{step['options']['fdr']:g}:"
    )
    header = [
        "trait",
        "genes",
        "in all groups",
        "in some",
        "in one",
        "undecided",
        "several signals",
    ]
    rows = [
        [each["trait"], f"{each['hits']:,} of {each['tested']:,}"]
        + [f"{n:,}" for n in (*each["sharing"].values(), each["several_signals"])]
        for each in step["traits"]
    ]
    yield from aligned(header, rows)
    yield from (f"  {sentence}" for sentence in caution(step))


def caution(step: Record) -> Iterator[str]:
    if few := [each["trait"] for each in step["traits"] if not each["learned"]]:
        yield (
            f"For {joined(few)}, too few genes have a clear QTL to learn how the groups share "
            "effects, so a cautious prior was used."
        )


def methods(step: Record) -> Iterator[str]:
    yield (
        "The groups were then analysed together, in a Bayesian model of each variant's z scores "
        "that allows for the donors that they share. A signal had one causal variant, and acted in "
        "all groups, in a branch of a tree of the groups, or in a scattered set of them; further "
        "signals were found by conditioning. The weights of these patterns and of the effects' "
        "sizes were estimated from all genes, for each trait."
    )
    yield from caution(step)
    yield (
        "Genes were called at a study-wide false discovery rate of "
        f"{100 * step['options']['fdr']:g}%, and their effects in each group at that false sign "
        f"rate. An effect was called absent at a posterior probability of {ABSENT_FROM:.0%}, and a "
        f"signal's sharing was named at {LABEL_FROM:.0%}."
    )
