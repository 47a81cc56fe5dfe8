"""What the summary and the methods say of the negative control."""

from collections.abc import Iterator

from varqtl.scan.summaries import percent
from varqtl.stats.traits.thinning import CONTROL_EFFECT
from varqtl.wording import Record, aligned, counted


def summary(step: Record) -> Iterator[str]:
    yield "Negative control: the share of dispersion tests with p ≤ 0.05, ideally 5% or less."
    methods = list(dict.fromkeys(each["method"] for each in step["rates"]))
    rows: dict[str, list[str]] = {}
    for each in step["rates"]:
        rate = (
            f"{each['false_positive_rate']:.1%} of {each['n_tests']:,}"
            if each["n_tests"]
            else "no tests"
        )
        rows.setdefault(each["group"], [each["group"]]).append(rate)
    yield from aligned(["group", *methods], list(rows.values()))
    if shares := step["contamination"]:
        yield f"  Each gene was given a mean effect, and {_planted(shares)}."
        if shares["allowed"] < shares["planted"]:
            yield (
                f"  The test allowed for {percent(shares['allowed'])} of ambient RNA and "
                "doublets, so `weighted` may fail. That matters for droplets, and not for plates."
            )
    yield from (f"  {sentence}" for sentence in joint_rates(step))


def joint_rates(step: Record) -> Iterator[str]:
    for each in step.get("joint", ()):
        hits, false = each["real_hits"], min(each["expected_false"], each["real_hits"])
        implied = f" That implies about {false:,.0f} false genes among the real {hits:,}." * bool(
            hits
        )
        yield (
            f"With the groups together, {each['called']:,} of "
            f"{counted(each['n_tests'], 'shuffled gene')} would be called for {each['trait']} at "
            f"a false discovery rate of 5%.{implied}"
        )


def _planted(shares: Record) -> str:
    most = shares["planted"]
    return f"either {percent(most)} of ambient RNA or {percent(most / 2)} of doublets"


def methods(step: Record) -> Iterator[str]:
    shares = step["contamination"]
    mixed = f"the cells were mixed with {_planted(shares)}, " if shares else ""
    yield (
        "As a negative control, genotypes were shuffled among donors "
        f"({counted(step['options']['shuffles'], 'shuffle')} per gene), each molecule was kept "
        f"with probability exp(−{-CONTROL_EFFECT:g} × dosage) of one variant, {mixed}and "
        "dispersion was scanned again."
    )
    if step.get("joint"):
        yield "The joint step was repeated under its prior, with one shuffle for all groups."
