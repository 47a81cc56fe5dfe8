"""What the summary and the methods say of the interactions."""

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
from varqtl.wording import Record, aligned, counted, joined, tally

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


def summary(step: Record) -> Iterator[str]:
    rows = []
    for context in step["contexts"]:
        yield f"Context {context['name']} is {DESCRIPTIONS[context['kind']]}. {meaning(context)}"
        yield from (f"  {note}" for note in context["notes"])
        for trait, statuses in context["untested"].items():
            yield f"  Not tested for {trait}: {tally(statuses)}"
        if context["collinear"]:
            yield (
                f"  In {counted(context['collinear'], 'test')} the variant has no interaction to "
                "test, as where one side has a single genotype."
            )
        rows += [(context["name"], each) for each in context["contrasts"]]
    yield ""
    yield (
        f"Interactions at a false discovery rate of {step['options']['fdr']:g}, of the genes "
        "tested:"
    )
    traits = list(dict.fromkeys(t for context in step["contexts"] for t in context["traits"]))
    cells = [
        [name, each["level"] or "-", each["group"], f"{each['donors']:,}"]
        + [_found(each, trait) for trait in traits]
        for name, each in rows
    ]
    yield from aligned(["context", "level", "group", "donors", *traits], cells)


def meaning(context: Record) -> str:
    if context["kind"] in NUMBERS:
        sds = sorted({each["sd"] for each in context["contrasts"] if each["sd"]})
        size = f"{sds[0]:.3g}" + (f" to {sds[-1]:.3g}, by group" if len(sds) > 1 else "")
        return f"Effects are per SD ({size})."
    reference = context["contrasts"][0]["reference"]
    if reference is not None:
        return f"The reference level is {reference}."
    return f"Each of its {counted(len(context['levels']), 'level')} is set against the others."


def _found(contrast: Record, trait: str) -> str:
    if trait not in contrast["hits"]:
        return "-"
    if contrast["status"]:
        return str(contrast["status"]).replace("_", " ")
    return f"{contrast['hits'][trait]:,} of {contrast['tested'][trait]:,}"


def methods(step: Record) -> Iterator[str]:
    for context in step["contexts"]:
        yield (
            f"Interactions of genotype with {context['name']} were tested for "
            f"{joined(context['traits'])}. {_METHODS[context['kind']].format(context['name'])}"
        )
