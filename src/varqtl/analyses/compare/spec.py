"""The step `compare`."""

from collections.abc import Iterator

from varqtl.folder.analysis import FLOAT, GENE, GROUP, INT, SYMBOL, TEXT, TRAIT, Column, Table
from varqtl.options import CompareOptions
from varqtl.results.steps.contamination import foreign_methods, foreign_summary
from varqtl.results.steps.kind import (
    Record,
    StepKind,
    covariate_names,
    dropped_donors,
    notes,
    untested,
)
from varqtl.wording import aligned, joined

COMPARISON = Table(
    "comparison.tsv",
    "group, gene, trait and condition other than the reference",
    (
        GROUP,
        GENE,
        SYMBOL,
        TRAIT,
        Column("level", TEXT, "The condition that is compared with the reference."),
        Column("status", TEXT, "`tested`, or the reason why not."),
        Column("n", INT, "The donors used."),
        Column("beta", FLOAT, "The level minus the reference, in the units of a QTL's `beta`."),
        Column("se", FLOAT, "The standard error of `beta`."),
        Column("pvalue", FLOAT, "The two-sided p-value."),
        Column("qvalue", FLOAT, "Benjamini-Hochberg, within the group, trait and level."),
    ),
)


def _summary(step: Record) -> Iterator[str]:
    yield f"Compared each {step['condition']} with {step['reference']}."
    yield from notes(step)
    yield from dropped_donors(step["dropped"]["donors"])
    yield from untested(step, COMPARISON.file)
    yield from foreign_summary(step)
    yield ""
    yield (
        f"Differences at a false discovery rate of {step['options']['fdr']:g}, of the genes tested:"
    )
    traits = list(dict.fromkeys(each["trait"] for each in step["hits"]))
    rows: dict[tuple[str, str], list[str]] = {}
    for each in step["hits"]:
        key = (each["group"], each["level"])
        rows.setdefault(key, list(key)).append(f"{each['hits']:,} of {each['tested']:,}")
    yield from aligned(["group", "level", *traits], list(rows.values()))


def _methods(step: Record) -> Iterator[str]:
    options = step["options"]
    yield (
        f"Each donor was fitted apart in each level of {step['condition']}. The latent "
        f"{joined(options['traits'])} in each level, estimated by weighted moments, "
        f"{'were' if len(options['traits']) > 1 else 'was'} compared with {step['reference']} by "
        "weighted least squares, with donors as replicates."
    )
    if list(options["traits"]) != ["mean"]:
        yield "For variance and dispersion, conditions were subsampled to like numbers of cells."
    yield from foreign_methods(step)
    if any(each["paired_donors"] for each in step["comparisons"]):
        yield "Donors seen in both conditions were paired."
    yield "Residual variances were moderated across genes, where enough genes were tested."
    if "mean" in options["traits"] and step.get("edition", 1) > 1:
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


COMPARE = StepKind(
    "compare",
    CompareOptions,
    (COMPARISON,),
    ("comparison",),
    _summary,
    _methods,
    ("fit",),
    edition=2,
)
