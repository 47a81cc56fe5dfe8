"""The step `contexts`, which `map` and `run` take when they are given --context."""

from collections.abc import Iterator

from varqtl.analyses.cis.spec import ANSWERS, NOMINAL, QTLS
from varqtl.folder.analysis import FLOAT, GROUP, TEXT, Column, Table
from varqtl.options import ContextOptions
from varqtl.results.steps.kind import Record, StepKind, tally
from varqtl.wording import aligned, counted, joined

FOLDER = "contexts"
ROWS = "interactions.parquet"
KEY = ["context", "level", "group", "gene_id", "trait"]
CELL_NUMBER, CELL_CATEGORY, DONOR_NUMBER, DONOR_CATEGORY, GROUPS = KINDS = (
    "cell_number",
    "cell_category",
    "donor_number",
    "donor_category",
    "groups",
)
OF_DONORS, NUMBERS = (DONOR_NUMBER, DONOR_CATEGORY), (CELL_NUMBER, DONOR_NUMBER)
DESCRIPTIONS = {
    CELL_NUMBER: "a number that varies within donors",
    CELL_CATEGORY: "a category within donors",
    DONOR_NUMBER: "a number that describes donors",
    DONOR_CATEGORY: "a category of donors",
    GROUPS: "the column that makes the groups",
}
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

CONTEXT = (
    Column("context", TEXT, "The name given to `--context`."),
    Column("level", TEXT, "The level that is set against the reference; null for a number."),
)
_OWN = {
    "group": Column(
        "group", TEXT, f"{GROUP.meaning} For a context that makes groups, the level's."
    ),
    "beta": Column(
        "beta",
        FLOAT,
        "The change in the effect per copy of ALT, per SD of a number or from the reference to "
        "`level`: in ln mean, or in dispersion over its average there.",
    ),
    "qvalue": Column(
        "qvalue", FLOAT, "Benjamini-Hochberg on `p_beta`, within group, trait, context and level."
    ),
}
INTERACTIONS = Table(
    "interactions.tsv",
    "context, level, group, gene and trait (`--context`), with the interaction's lead variant",
    (
        *CONTEXT,
        Column(
            "reference", TEXT, "The reference level; null if it is all the others, or a number."
        ),
        *(_OWN.get(each.name, each) for each in QTLS.columns if each not in ANSWERS),
        *(Column(each.name, each.type, "Null: it belongs to main effects.") for each in ANSWERS),
    ),
)
INTERACTION_NOMINAL = Table(
    "interaction_nominal.parquet",
    "context, level, group, gene, trait and variant",
    (*CONTEXT, *(_OWN.get(each.name, each) for each in NOMINAL.columns)),
)


def _summary(step: Record) -> Iterator[str]:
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


def _methods(step: Record) -> Iterator[str]:
    for context in step["contexts"]:
        yield (
            f"Interactions of genotype with {context['name']} were tested for "
            f"{joined(context['traits'])}. {_METHODS[context['kind']].format(context['name'])}"
        )


_TABLES = (INTERACTIONS, INTERACTION_NOMINAL)
CONTEXTS = StepKind(
    "contexts",
    ContextOptions,
    _TABLES,
    (FOLDER,),
    _summary,
    _methods,
    ("map",),
    inner=("values.npy", "covariates-####.npz"),
)
