"""What the summary and the methods say of the negative control."""

from collections.abc import Iterator

from varqtl.scan.summaries import percent
from varqtl.stats.traits.thinning import CONTROL_EFFECT
from varqtl.wording import Record, aligned, counted, joined, paragraph


def summary(step: Record) -> Iterator[str]:
    yield "Negative control: the share of dispersion tests with p ≤ 0.05, ideally 5% or less."
    cells = {}
    for method in dict.fromkeys(each["method"] for each in step["rates"]):
        own = [each for each in step["rates"] if each["method"] == method and each["n_tests"]]
        tests = sum(each["n_tests"] for each in own)
        false = sum(each["false_positive_rate"] * each["n_tests"] for each in own)
        cells[method] = [f"{false / tests:.1%} of {tests:,}" if tests else "no tests"]
        if len({each["group"] for each in step["rates"]}) > 1:
            worst = max((each["false_positive_rate"] for each in own), default=None)
            cells[method].append("-" if worst is None else f"{worst:.1%}")
    names = ["all groups", "the worst group"]
    rows = list(zip(names, *cells.values(), strict=False))
    yield from aligned(["", *cells], rows)
    if shares := step["contamination"]:
        yield f"  Each gene was given a mean effect, and {_planted(shares)}."
        if shares["allowed"] < shares["planted"]:
            yield (
                f"  The test allowed for {percent(shares['allowed'])} of ambient RNA and "
                "doublets, so `weighted` may fail. That matters for droplets, and not for plates."
            )
    yield from paragraph(joint_rates(step))


def joint_rates(step: Record) -> Iterator[str]:
    if not (traits := step.get("joint")):
        return
    called = joined(f"{e['called']:,} of {e['n_tests']:,} for {e['trait']}" for e in traits)
    yield f"With the groups together, the shuffled genes called at a rate of 5% are {called}."
    if real := sum(each["real_hits"] for each in traits):
        false = sum(min(each["expected_false"], each["real_hits"]) for each in traits)
        yield f"That implies about {false:,.0f} false calls among the real {real:,}."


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
