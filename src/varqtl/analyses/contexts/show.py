"""What the summary and the methods say of the interactions."""

from collections import Counter
from collections.abc import Iterator

from varqtl.analyses.contexts.spec import (
    CELL_CATEGORY,
    CELL_NUMBER,
    DESCRIPTIONS,
    DONOR_CATEGORY,
    DONOR_NUMBER,
    GROUPS,
    NUMBERS,
)
from varqtl.wording import Record, aligned, counted, joined, span, tally

_RESPONSE = "The trait was each donor's {}, and was scanned as the others were."
_PRODUCT = (
    "The tested term was dosage × {0}, given {0}, the variant's own effect and the genotype of "
    "the gene's lead variant."
)
_METHODS = {
    CELL_NUMBER: _RESPONSE.format("slope of ln mean on {}, beyond a curve that all donors share"),
    CELL_CATEGORY: _RESPONSE.format("proportional difference between levels of {}"),
    GROUPS: _RESPONSE.format("proportional difference between levels of {}"),
    DONOR_NUMBER: _PRODUCT,
    DONOR_CATEGORY: _PRODUCT,
}


def account(step: Record) -> Iterator[str]:
    for context in step["contexts"]:
        name = context["name"]
        sentences = [f"Context {name} is {DESCRIPTIONS[context['kind']]}.", meaning(context)]
        sentences += context["notes"]
        counts = sum(map(Counter, context["untested"].values()), Counter[str]())
        if lost := tally({why: n for why, n in counts.items() if why != "not_selected"}):
            sentences.append(f"Tests not made: {lost}.")
        if context["collinear"]:
            sentences.append(
                f"In {counted(context['collinear'], 'test')} the variant has no interaction to "
                "test, as where one side has a single genotype."
            )
        yield " ".join(sentences)


def summary(step: Record) -> Iterator[str]:
    yield (
        f"Interactions at a false discovery rate of {step['options']['fdr']:g}, of the tests in "
        "all groups and levels:"
    )
    traits = list(dict.fromkeys(t for context in step["contexts"] for t in context["traits"]))
    rows = [
        [each["name"], span([c["donors"] for c in each["contrasts"] if not c["status"]] or [0])]
        + [_found(each, trait) for trait in traits]
        for each in step["contexts"]
    ]
    yield from aligned(["context", "donors", *traits], rows)


def meaning(context: Record) -> str:
    if context["kind"] in NUMBERS:
        sds = sorted({each["sd"] for each in context["contrasts"] if each["sd"]})
        size = f"{sds[0]:.3g}" + (f" to {sds[-1]:.3g}, by group" if len(sds) > 1 else "")
        return f"Effects are per SD ({size})."
    reference = context["contrasts"][0]["reference"]
    if reference is not None:
        return f"The reference level is {reference}."
    return f"Each of its {counted(len(context['levels']), 'level')} is set against the others."


def _found(context: Record, trait: str) -> str:
    hits, tested = (
        sum(each[key].get(trait, 0) for each in context["contrasts"]) for key in ("hits", "tested")
    )
    return f"{hits:,} of {tested:,}" if trait in context["traits"] else "-"


def methods(step: Record) -> Iterator[str]:
    for context in step["contexts"]:
        yield (
            f"Interactions of genotype with {context['name']} were tested for "
            f"{joined(context['traits'])}. {_METHODS[context['kind']].format(context['name'])}"
        )
