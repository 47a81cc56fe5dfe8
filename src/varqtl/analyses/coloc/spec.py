"""The step `coloc`."""

from collections.abc import Iterator

from varqtl.analyses.finemap.spec import EFFECT, HIT, SET
from varqtl.folder.analysis import FLOAT, INT, TEXT, VARIANT, Column, Table
from varqtl.options import ColocOptions
from varqtl.results.steps.kind import Record, StepKind, notes, tally
from varqtl.stats.colocalisation import LIKELY, PRIOR_ONE
from varqtl.wording import counted, joined

FOLDER = "coloc"
_HYPOTHESES = (
    "neither has a causal variant among the shared ones",
    "only the QTL has one",
    "only the GWAS has one",
    "each has its own causal variant",
    "they have one causal variant",
)
COLOC = Table(
    "coloc.tsv",
    "credible set and GWAS (`varqtl coloc`), with the variant that they most likely share",
    (
        *HIT,
        SET,
        Column("gwas", TEXT, "The GWAS file's name, without its suffixes."),
        Column("status", TEXT, "`tested`, or `low_overlap` if `overlap` is under a half."),
        Column("n_variants", INT, "The window's variants that the GWAS has too."),
        Column("overlap", FLOAT, "The share of the signal's probability that lies in them."),
        *(
            Column(f"pp_h{number}", FLOAT, f"The posterior probability that {meaning}.")
            for number, meaning in enumerate(_HYPOTHESES)
        ),
        *VARIANT,
        *EFFECT,
        Column("gwas_beta", FLOAT, "The GWAS's effect per copy of ALT; ln of an odds ratio."),
        Column("gwas_se", FLOAT, "Its standard error."),
    ),
)


def _summary(step: Record) -> Iterator[str]:
    yield "Colocalised the credible sets, assuming at most one GWAS signal in a gene's window."
    for study in step["studies"]:
        yield (
            f"  {study['name']}: of {counted(study['rows'], 'row')}, {study['matched']:,} match "
            f"one of the {counted(study['sites'], 'variant')} around the hits."
        )
        if study["left_out"]:
            yield f"    Rows left out at those positions: {tally(study['left_out'])}"
        if study["matched"]:
            yield f"    The prior SD of an effect is {study['prior_sd']:.3g}, {study['prior']}."
        yield (
            f"    Of {counted(study['sets'], 'set')}, at a probability over {LIKELY}: "
            + (tally(study["verdicts"]) or "none")
        )
    yield from notes(step)


def _methods(step: Record) -> Iterator[str]:
    yield (
        f"Each credible set's Bayes factors were colocalised with "
        f"{joined(study['name'] for study in step['studies'])} (Wallace 2021, PLoS Genet "
        f"17:e1009440; p1 = p2 = {PRIOR_ONE:g}, p12 = {step['options']['p12']:g}), with "
        "approximate Bayes factors for the GWAS, which assume one causal variant per window."
    )


# It outlives a new fine-mapping of the same scan, and is then made again.
COLOCALISE = StepKind(
    "coloc",
    ColocOptions,
    (COLOC,),
    (FOLDER,),
    _summary,
    _methods,
    ("map",),
    inner=("gwas-*.parquet",),
)
