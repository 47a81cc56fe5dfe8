"""What the summary and the methods say of a comparison."""

from collections.abc import Iterator

from varqtl.analyses.compare.spec import COMPARISON
from varqtl.scan.summaries import (
    covariate_names,
    dropped_donors,
    foreign_methods,
    foreign_summary,
    untested,
)
from varqtl.wording import Record, aligned, joined, notes, paragraph


def account(step: Record) -> Iterator[str]:
    yield f"Compared each {step['condition']} with {step['reference']}."
    yield from notes(step)
    yield from dropped_donors(step["dropped"]["donors"])
    yield from untested(step, COMPARISON.file)
    yield from paragraph([*foreign_summary(step), *_leaks(step)])


def _leaks(step: Record) -> Iterator[str]:
    allowed = step["contamination"] if step["edition"] > 2 else {"share": 0}
    if allowed["share"] and not allowed["one_group"] and "mean" in step["options"]["traits"]:
        yield "Differences in mean were counted only beyond what other groups' RNA could bring."


def summary(step: Record) -> Iterator[str]:
    yield (
        f"Differences at a false discovery rate of {step['options']['fdr']:g}, of the genes tested:"
    )
    traits = list(dict.fromkeys(each["trait"] for each in step["hits"]))
    rows: dict[tuple[str, str], list[str]] = {}
    for each in step["hits"]:
        key = (each["group"], each["level"])
        rows.setdefault(key, list(key)).append(f"{each['hits']:,} of {each['tested']:,}")
    yield from aligned(["group", "level", *traits], list(rows.values()))


def methods(step: Record) -> Iterator[str]:
    options = step["options"]
    pools = sorted({each["replicates"] for each in step["comparisons"]} - {None})
    replicates = f"the levels of {joined(pools)}" if pools else "donors"
    if pools and any(not e["replicates"] and not e["status"] for e in step["comparisons"]):
        replicates += ", or donors where those did not go with the condition,"
    yield (
        f"Each donor was fitted apart in each level of {step['condition']}. The latent "
        f"{joined(options['traits'])} in each level, estimated by weighted moments, "
        f"{'were' if len(options['traits']) > 1 else 'was'} compared with {step['reference']} by "
        f"weighted least squares, with {replicates} as replicates."
    )
    if any(each["scale"] for each in step["comparisons"]):
        yield (
            "Where enough genes were measured, each donor's size factors in each condition were "
            "scaled by Tukey's biweight of the genes' log ratios."
        )
    if list(options["traits"]) != ["mean"]:
        yield "For variance and dispersion, conditions were subsampled to like numbers of cells."
    yield from foreign_methods(step)
    if step["edition"] > 2 and step["contamination"]["share"]:
        yield "The conditions were allowed to differ in their shares of ambient RNA and doublets."
    yield from _leaks(step)
    if any(each["paired_donors"] for each in step["comparisons"]):
        yield "Donors seen in both conditions were paired."
    yield "Residual variances were moderated across genes, where enough genes were tested."
    if "mean" in options["traits"] and step["edition"] > 1:
        yield "Differences in ln mean above 0.5 were sized around each condition's own average."
    if named := covariate_names(step):
        paired = [
            each["paired_donors"] == each["reference_donors"] == each["level_donors"]
            for each in step["comparisons"]
            if each["status"] is None
        ]
        if all(paired):
            yield "All donors were paired, so no donor covariates were used."
        else:
            where = ", except where all donors were paired" if any(paired) else ""
            yield f"Tests were adjusted for {joined(named)}{where}."
    yield (
        f"Differences were called at a false discovery rate of {100 * options['fdr']:g}% "
        "(Benjamini-Hochberg, within each group, trait and level)."
    )
