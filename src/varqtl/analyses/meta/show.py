"""What the summary and the methods say of a meta-analysis."""

from collections.abc import Iterator

from varqtl.analyses.meta.spec import FEWEST_CARRIERS
from varqtl.scan.summaries import untested
from varqtl.wording import Record, aligned, counted, joined, paragraph, span

LIMITS = (
    "Without genotypes there is no fine-mapping, colocalisation, second signal, proxy or negative "
    "control, and no check of cell states. Run those in each cohort."
)
_MOST_GROUPS = 6


def _cohorts(step: Record) -> str:
    return joined(f"{each['name']} ({each['donors']:,})" for each in step["cohorts"])


def account(step: Record) -> Iterator[str]:
    yield f"Combined {step['donors']:,} donors of {len(step['cohorts'])} cohorts: {_cohorts(step)}."
    yield from paragraph([*remarks(step), *step["notes"]])
    yield from untested(step, "qtls.tsv")
    yield from paragraph([LIMITS])


def remarks(step: Record) -> Iterator[str]:
    yield f"A cohort counts for the variants that {FEWEST_CARRIERS} or more of its donors carry."
    if step["standardised"]:
        yield "The files differ in their units, so effects are in SDs of each cohort's values."
    if lone := [each["name"] for each in step["groups"] if each["cohorts"] == 1]:
        yield f"Only one cohort has {joined(lone)}. If others call it otherwise, give --groups."


def summary(step: Record) -> Iterator[str]:
    groups, traits = step["groups"], step["traits"]
    found = {(each["group"], each["trait"]): each for each in step["hits"]}
    yield f"Hits at a false discovery rate of {step['options']['fdr']:g}, of the genes tested:"
    if len(groups) > _MOST_GROUPS:
        shown = {f"each of {len(groups)}": groups}
    else:
        shown = {each["name"]: [each] for each in groups}
    rows = [
        [name, *(span([each[key] for each in own]) for key in ("cohorts", "donors"))]
        + [
            " of ".join(span([found[g["name"], trait][k] for g in own]) for k in ("hits", "tested"))
            for trait in traits
        ]
        for name, own in shown.items()
    ]
    yield from aligned(["group", "cohorts", "donors", *traits], rows)
    yield from paragraph(agreement(step))


def agreement(step: Record) -> Iterator[str]:
    if hits := sum(each["hits"] for each in step["hits"]):
        yield (
            f"The cohorts' effects differ in {step['heterogeneous']:,} of the "
            f"{counted(hits, 'hit')} (`p_heterogeneity`, at the same false discovery rate)."
        )
    if step["in_one_cohort"]:
        yield f"For {step['in_one_cohort']:,}, only one cohort has the lead variant."


def methods(step: Record) -> Iterator[str]:
    yield (
        f"Cis scans of {counted(step['donors'], 'donor')} in the cohorts {_cohorts(step)} were "
        "combined in a fixed-effect meta-analysis. Effects were weighted by their inverse "
        f"variances{', in standard deviations of the phenotype' * step['standardised']}, p-values "
        "came from the summed scores, and heterogeneity was tested by Cochran's Q."
    )
    if any(each["contamination"] for each in step["cohorts"]):
        yield (
            "The effects that ambient RNA and doublets could cause in each cohort were pooled as "
            "bounds, and only an effect beyond them was counted."
        )
    yield (
        "Each gene's variants were combined by a Cauchy test with weights that favour the TSS (Liu "
        f"and Xie 2020), and hits were called at a false discovery rate of "
        f"{100 * step['options']['fdr']:g}% within each group and trait."
    )
